"""HTTP requests that a cancelled job can abandon at once.

httpx's asynchronous client can be cancelled, but takes three times the CPU. So each request blocks a thread of its
own, which lasts as long as the connection's client, and to abandon it is to shut its socket down.
"""

import re
import socket
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from queue import Empty, SimpleQueue
from ssl import SSLContext
from typing import Any

import httpx

from evolutiond.core.errors import Cancelled, TaskError

CANCEL_CHECK_SECONDS = 0.05
_CONNECT_SECONDS = 5
_RESPONSE_MB = 16
_KEEPALIVE_SECONDS = 60
"""Gateways forget a connection that is silent for a few minutes, as one is while a model thinks."""
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0")


@dataclass(frozen=True)
class Response:
    status: int
    headers: httpx.Headers
    body: bytes


class Http:
    """Redirects are not followed, so a key goes only where the operator sent it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: defaultdict[httpx.URL, list[_Line]] = defaultdict(list)

    def post(
        self, url: httpx.URL, headers: Mapping[str, str], body: bytes, timeout: float, cancelled: threading.Event
    ) -> Response:
        """Raises `TimeoutError` after `timeout` in all, however slowly the reply trickles in."""
        with self._lock:
            line = self._idle[url].pop() if self._idle[url] else _Line(url, self._client(url))
        deadline = time.monotonic() + timeout
        line.requests.put((headers, body))
        while (outcome := line.outcome(CANCEL_CHECK_SECONDS)) is None:
            if cancelled.is_set() or time.monotonic() > deadline:
                line.close()
                raise Cancelled if cancelled.is_set() else TimeoutError
        with self._lock:
            self._idle[url].append(line)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def close(self) -> None:
        with self._lock:
            for lines in self._idle.values():
                while lines:
                    lines.pop().close()

    def _client(self, url: httpx.URL) -> httpx.Client:
        timeout = httpx.Timeout(None, connect=_CONNECT_SECONDS)
        try:
            # A proxy would take a loopback address for its own.
            return httpx.Client(verify=self._tls, timeout=timeout, trust_env=not _LOOPBACK.fullmatch(url.host))
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            raise TaskError(f"The daemon's proxy or SSL_CERT_* variables cannot be used: {error}") from None

    @cached_property
    def _tls(self) -> SSLContext:
        return httpx.create_ssl_context()


class _Line:
    """A client for one URL and one request at a time, so that its latest socket is the request's."""

    def __init__(self, url: httpx.URL, client: httpx.Client) -> None:
        self.requests: SimpleQueue[tuple[Mapping[str, str], bytes] | None] = SimpleQueue()
        self._outcomes: SimpleQueue[Response | Exception] = SimpleQueue()
        self._url = url
        self._client = client
        self._socket: socket.socket | None = None
        self._closed = False
        threading.Thread(target=self._serve, name="llm-call", daemon=True).start()

    def outcome(self, timeout: float) -> Response | Exception | None:
        with suppress(Empty):
            return self._outcomes.get(timeout=timeout)
        return None

    def close(self) -> None:
        self._closed = True
        self.requests.put(None)
        if self._socket:
            with suppress(OSError):
                # An SSLSocket's own method would take its TLS state from under the thread that is reading.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _serve(self) -> None:
        with self._client:
            while request := self.requests.get():
                try:
                    self._outcomes.put(self._post(*request))
                except Exception as error:
                    self._outcomes.put(error)

    def _post(self, headers: Mapping[str, str], body: bytes) -> Response:
        received, trace = bytearray(), {"trace": self._step}
        with self._client.stream("POST", self._url, headers=headers, content=body, extensions=trace) as got:
            for chunk in got.iter_bytes():
                received += chunk
                if len(received) > _RESPONSE_MB << 20:
                    raise httpx.DecodingError(f"the reply is larger than {_RESPONSE_MB} MB")
        return Response(got.status_code, got.headers, bytes(received))

    def _step(self, name: str, info: Mapping[str, Any]) -> None:
        if name.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = connection = info["return_value"].get_extra_info("socket")
            # httpx takes socket options only with a transport, and then ignores the proxy variables.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if sys.platform == "linux":
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
            if self._closed:  # While it was connecting.
                self.close()
