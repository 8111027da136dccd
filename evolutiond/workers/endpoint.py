"""One OpenAI-compatible endpoint: its requests, its limit on calls at once, and what each failure leads to."""

import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import httpx
import tenacity

from evolutiond.core.errors import Cancelled, TaskError, Unavailable
from evolutiond.core.jobs import Reply
from evolutiond.core.records import Json
from evolutiond.core.settings import EndpointSettings
from evolutiond.workers.completions import OVERLONG, Failure, read_reply
from evolutiond.workers.http import CANCEL_CHECK_SECONDS, Http

_ATTEMPTS = 4
_BACK_OFF = tenacity.wait_exponential(multiplier=0.25) + tenacity.wait_random(0, 0.1)
_LONGEST_WAIT_SECONDS = 30
"""A longer Retry-After pauses the experiment, so that the operator sees why nothing happens."""
_OUTAGE_RETRY_SECONDS = (2, 60)
_QUOTA_RETRY_SECONDS = 900
_MESSAGE_CHARACTERS = 600
_SHORTEST_SECRET = 8
"""Local servers take placeholders such as `none`, and hiding those would garble ordinary text."""
_HOTTEST = 1.0
"""Some endpoints refuse a higher temperature."""
_TOO_LONG = re.compile(r"context[ _](length|size|window)|prompt is too long|input token count", re.IGNORECASE)
_MOST_OVERLONG_IN_A_ROW = 10
"""And one more for each call at once, since refusals overtake replies. A prompt's tokens are only estimated."""
_UNREACHABLE, _NO_ANSWER = 503, 0


class Endpoint:
    def __init__(self, name: str, settings: EndpointSettings, http: Http, count_call: Callable[[str], None]) -> None:
        self._name = name
        self._settings = settings
        self._http = http
        self._count_call = count_call
        self._slots = threading.Semaphore(settings.concurrency)
        self._probe = threading.Semaphore()
        self._not_before = 0.0
        self._outage: Unavailable | None = None
        self._outage_began = 0.0
        self._overlong_in_a_row = 0

    def chat(self, messages: Sequence[Json], seed: int | None, cancelled: threading.Event, heat: float = 1.0) -> Reply:
        request = self._request(messages, seed, heat)
        with _holding(self._slots, cancelled):
            if outage := self._outage:
                # One call probes for all, or a long outage would use up the daily cap.
                with _holding(self._probe, cancelled):
                    if self._outage is outage:
                        return self._call(request, cancelled, attempts=1)
                    if latest := self._outage:
                        raise Unavailable(str(latest), latest.retry_seconds)
            return self._call(request, cancelled, _ATTEMPTS)

    def _request(self, messages: Sequence[Json], seed: int | None, heat: float) -> Json:
        request = {**self._settings.parameters, "model": self._settings.model, "messages": list(messages)}
        if request.get("stream"):
            raise TaskError(f"parameters of LLM endpoint {self._name!r} must not set stream: replies are read whole")
        if self._settings.send_seed and seed is not None:
            request["seed"] = seed % 2**31
        # Some endpoints refuse any temperature, so only one that the operator has set is raised.
        if isinstance(temperature := request.get("temperature"), int | float) and heat != 1:
            request["temperature"] = max(temperature, round(min(temperature * heat, _HOTTEST), 3))
        return request

    def _call(self, request: Json, cancelled: threading.Event, attempts: int) -> Reply:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_worth_repeating),
            stop=tenacity.stop_after_attempt(attempts),
            wait=_BACK_OFF,
            sleep=lambda seconds: _sleep(seconds, cancelled),
            reraise=True,
        )
        try:
            reply = retrying(self._attempt, request, cancelled)
        except Failure as failure:
            most = _MOST_OVERLONG_IN_A_ROW + self._settings.concurrency
            if not _is_overlong(failure) or self._overlong_in_a_row >= most:
                self._overlong_in_a_row = 0
                raise self._consequence(failure) from None
            reply = OVERLONG
        self._outage = None
        self._overlong_in_a_row = self._overlong_in_a_row + 1 if reply is OVERLONG else 0
        return replace(reply, content=self._without_secrets(reply.content))

    def _attempt(self, request: Json, cancelled: threading.Event) -> Reply:
        settings = self._settings
        url, headers = self._url, self._headers()
        body = json.dumps(request)
        _sleep(self._not_before - time.monotonic(), cancelled)
        self._count_call(self._name)
        try:
            response = self._http.post(url, headers, body.encode(), settings.timeout_seconds, cancelled)
            return read_reply(response, request["messages"], settings)
        except TimeoutError:
            raise Failure(f"no reply within {settings.timeout_seconds:g} s (timeout_seconds)", _NO_ANSWER) from None
        except httpx.ConnectTimeout:
            raise Failure("the connection timed out", _NO_ANSWER) from None
        except httpx.HTTPError as error:
            raise Failure(_root_cause(error), _UNREACHABLE) from None
        except Failure as failure:
            if failure.retry_after and _worth_repeating(failure):  # It holds for the other calls too.
                self._not_before = max(self._not_before, time.monotonic() + failure.retry_after)
            raise

    @cached_property
    def _url(self) -> httpx.URL:
        try:
            base = httpx.URL((self._settings.base_url or "").strip())
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or (base.port or 0) > 65535:
            raise TaskError(f"base_url of LLM endpoint {self._name!r} must be a URL such as http://localhost:8080/v1")
        if base.userinfo:  # httpx would log it.
            raise TaskError(f"base_url of LLM endpoint {self._name!r} must not hold a password; use api_key_env")
        return base.copy_with(path=base.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")

    def _headers(self) -> dict[str, str]:
        settings = self._settings
        headers = {"Content-Type": "application/json"}
        if settings.species_mask:
            if not re.fullmatch(r"[!-~]+( [!-~]+)*", settings.species_mask):
                raise TaskError(f"species_mask of LLM endpoint {self._name!r} must be printable ASCII on one line")
            headers |= {"X-Species-Mask": settings.species_mask, "X-Expert-Percent": str(settings.expert_percent)}
        if variable := settings.api_key_env:
            if not re.fullmatch(r"[!-~]+", self._key()):
                # Anything that does not look like a variable's name may be the key itself, pasted by mistake.
                named = variable if re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable) else "that api_key_env names"
                raise Unavailable(
                    f"LLM endpoint {self._name!r} has no key: the daemon's environment variable {named} "
                    "is unset, empty or not a single word."
                )
            headers["Authorization"] = f"Bearer {self._key()}"
        return headers

    def _key(self) -> str:
        return os.environ.get(self._settings.api_key_env or "", "").strip()

    def _without_secrets(self, text: str) -> str:
        key = self._key()
        return text.replace(key, "[key]") if len(key) >= _SHORTEST_SECRET else text

    def _consequence(self, failure: Failure) -> Exception:
        words = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", self._without_secrets(str(failure)))
        said = words[:_MESSAGE_CHARACTERS].strip()
        who = f"LLM endpoint {self._name!r} at {self._url.copy_with(query=None)}"
        if _is_outage(failure):
            if not self._outage:
                self._outage_began = time.monotonic()
            shortest, longest = _OUTAGE_RETRY_SECONDS
            retry = min(max((time.monotonic() - self._outage_began) / 4, shortest), longest)
            self._outage = outage = Unavailable(f"{who} is unavailable: {said}", max(retry, failure.retry_after or 0))
            return outage
        self._outage = None
        if failure.status in (401, 403):
            return Unavailable(f"{who} refused the key (api_key_env): {said}")
        if failure.status == 402:
            return Unavailable(f"{who} has no quota left: {said}", failure.retry_after or _QUOTA_RETRY_SECONDS)
        if _is_overlong(failure):
            said += f" (context_size is {self._settings.context_size}: lower it, restart the daemon and resume)"
        return TaskError(f"{who} refused the request for model {self._settings.model!r}: {said}")


def _is_outage(failure: Failure) -> bool:
    return failure.status in (_NO_ANSWER, 408, 409, 425, 429) or failure.status >= 500


def _is_overlong(failure: Failure) -> bool:
    return failure.status == 413 or (failure.status in (400, 422) and bool(_TOO_LONG.search(str(failure))))


def _worth_repeating(error: BaseException) -> bool:
    if not isinstance(error, Failure) or error.status == _NO_ANSWER:
        return False
    return _is_outage(error) and (error.retry_after or 0) <= _LONGEST_WAIT_SECONDS


def _root_cause(error: BaseException) -> str:
    """httpx says only that all connection attempts failed."""
    root = error
    while cause := root.exceptions[0] if isinstance(root, BaseExceptionGroup) else root.__cause__ or root.__context__:
        root = cause
    if isinstance(root, ConnectionError) and root.errno:
        return os.strerror(root.errno)
    return str(error) or str(root) or type(error).__name__


def _sleep(seconds: float, cancelled: threading.Event) -> None:
    if cancelled.wait(max(seconds, 0)):
        raise Cancelled


@contextmanager
def _holding(semaphore: threading.Semaphore, cancelled: threading.Event) -> Iterator[None]:
    while not semaphore.acquire(timeout=CANCEL_CHECK_SECONDS):
        _sleep(0, cancelled)
    try:
        yield
    finally:
        semaphore.release()
