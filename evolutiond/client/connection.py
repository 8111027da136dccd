"""Requests to one daemon, with its answers turned into records and its refusals into exceptions."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from evolutiond.client.archives import unpack
from evolutiond.client.errors import ApiError, Unreachable
from evolutiond.core.errors import TaskError
from evolutiond.protocol import MAX_PAGE, MIB, BlobName, Page, Problem

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class Connection:
    def __init__(self, url: str, token: str, timeout: float) -> None:
        self.url = url.rstrip("/")
        try:
            loopback = httpx.URL(url).host in ("localhost", "127.0.0.1", "::1")
        except httpx.InvalidURL as error:
            raise Unreachable(f"{url!r} is not a URL: {error}") from None
        if not (token.isascii() and token.isprintable()):
            raise TaskError("the token may hold only printable ASCII characters")
        self._http = httpx.Client(
            base_url=f"{self.url}/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(timeout, connect=10),
            verify=not (loopback and url.startswith("http://")),  # Certificates are slow to load, and of no use then.
            trust_env=not loopback,  # A proxy could not reach a local daemon, and must not see its token.
        )

    def close(self) -> None:
        self._http.close()

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self._reaching():
            return _check(self._http.request(method, path, **options))

    def call(self, answer: type[M], method: str, path: str, **options: Any) -> M:
        return answer.model_validate_json(self.send(method, path, **options).content)

    def items(self, path: str, page_type: type[Page[T]], after: str | None = None, **filters: Any) -> Iterator[T]:
        while True:
            query = {"limit": MAX_PAGE, **filters} | ({} if after is None else {"after": after})
            page = self.call(page_type, "GET", path, params=query)
            yield from page.items
            if (after := page.next) is None:
                return

    def download(self, path: str, file: IO[bytes], **options: Any) -> None:
        with self.stream(path, {}, **options) as response:
            for chunk in response.iter_bytes():
                file.write(chunk)

    def export(self, path: str, folder: Path | str, *, force: bool) -> list[Path]:
        """Unpacks the zip that the route answers with, which may be larger than memory should hold."""
        with tempfile.SpooledTemporaryFile(16 * MIB) as archive:
            self.download(path, archive)
            return unpack(archive, Path(folder), force=force)

    def put_blob(self, data: bytes) -> str:
        return self.call(BlobName, "PUT", "/blobs", content=data).blob

    @contextmanager
    def stream(self, path: str, headers: Mapping[str, str], **options: Any) -> Iterator[httpx.Response]:
        with self._reaching(), self._http.stream("GET", path, headers=headers, **options) as response:
            yield _check(response)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            raise Unreachable(f"the daemon at {self.url} does not answer: {error or type(error).__name__}") from error


def path_of(collection: str, name: str, route: str = "") -> str:
    """The server decodes a path before it routes it, so no quoting keeps a `/` inside a name."""
    if not name or "/" in name:
        raise TaskError(f"{name[:200]!r} cannot be a name or an id: it is empty or has a /")
    quoted = quote(name, safe="", errors="replace").replace(".", "%2E")
    return f"{collection}/{quoted}" + (f"/{route}" if route else "")


def _check(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    try:
        problem = Problem.model_validate_json(response.read())
    except ValidationError:  # From a proxy, or from a server that is not evolutiond.
        detail = f"{response.url} answered {response.status_code} {response.reason_phrase}"
        problem = Problem(title=response.reason_phrase, status=response.status_code, detail=detail)
    raise ApiError(problem)
