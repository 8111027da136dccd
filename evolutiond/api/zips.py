"""A genome's files as a zip."""

import tempfile
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import Protocol

from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from evolutiond.store.space import noticing_a_full_disk
from evolutiond.store.store import Store
from evolutiond.store.zipping import zipped

ZIP = "application/zip"


class HasFiles(Protocol):
    @property
    def files(self) -> Mapping[str, str]: ...

    @property
    def blobs(self) -> Mapping[str, str]: ...


def zip_response(store: Store, read: Callable[[], HasFiles], name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.zip"'}
    with store.collector.pinned():
        genome = read()
        if not genome.blobs:
            return Response(b"".join(zipped(genome.files)), media_type=ZIP, headers=headers)
        chunks = _with_blobs(store, genome)
        next(chunks)
    return _Download(chunks, headers)


class _Download(StreamingResponse):
    """If the caller hangs up, Starlette leaves its generator open, and so the links to the blobs."""

    def __init__(self, chunks: Generator[bytes, None, None], headers: Mapping[str, str]) -> None:
        super().__init__(chunks, media_type=ZIP, headers=headers)
        self._chunks = chunks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await run_in_threadpool(self._chunks.close)


def _with_blobs(store: Store, genome: HasFiles) -> Generator[bytes, None, None]:
    """Its first step links the blobs, so that a slow download needs no pin."""
    with noticing_a_full_disk(store.transfers), tempfile.TemporaryDirectory(dir=store.transfers) as folder:
        for blob in set(genome.blobs.values()):
            store.blobs.touch(blob)  # With the pin, this keeps it even if a new champion is crowned now.
            Path(folder, blob).hardlink_to(store.blobs.path(blob))
        yield b""
        yield from zipped({**genome.files, **{path: Path(folder, blob) for path, blob in genome.blobs.items()}})
