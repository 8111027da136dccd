"""What routes take from a request: the service, paging and bodies.

Bodies are read here, not by FastAPI, which would read and parse one of any size before looking at the token.
"""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, HTTPException, Query, Request
from starlette.requests import ClientDisconnect

from evolutiond.api.bounded_json import parse_object
from evolutiond.core.records import Json
from evolutiond.daemon.keeper import Keeper
from evolutiond.daemon.service import Service
from evolutiond.documents import stated_size
from evolutiond.protocol import MAX_BLOB_BYTES, MAX_BODY_BYTES, MAX_PAGE

MAX_ID = 2**31 - 1
MAX_JSON_VALUES = 100_000
MAX_BULK_JSON_VALUES = 2_000_000
MAX_SMALL_BODY_BYTES = 4096


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _keeper(request: Request) -> Keeper:
    keeper: Keeper = request.app.state.keeper
    return keeper


@dataclass(frozen=True)
class _Paging:
    after: int | None
    limit: int


async def _paging(
    after: Annotated[int | None, Query(ge=-1, le=MAX_ID, description="The `next` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
) -> _Paging:
    return _Paging(after, limit)


async def _read_body(request: Request, limit: int) -> list[bytes]:
    _check_size(int(request.headers.get("content-length", 0)), limit)
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            chunks.append(chunk)
            size += len(chunk)
            _check_size(size, limit)
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut off") from None
    return chunks


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"the body is larger than this route's limit of {stated_size(limit)}")


async def _blob_chunks(request: Request) -> list[bytes]:
    return await _read_body(request, MAX_BLOB_BYTES)


async def _json_chunks(request: Request) -> list[bytes]:
    return await _read_body(request, MAX_BODY_BYTES)


def _json_object(chunks: Annotated[list[bytes], Depends(_json_chunks)]) -> Json:
    return parse_object(b"".join(chunks), MAX_JSON_VALUES)


def _bulk_json_object(chunks: Annotated[list[bytes], Depends(_json_chunks)]) -> Json:
    return parse_object(b"".join(chunks), MAX_BULK_JSON_VALUES)


async def _small_json_object(request: Request) -> Json:
    return parse_object(b"".join(await _read_body(request, MAX_SMALL_BODY_BYTES)), MAX_JSON_VALUES)


Daemon = Annotated[Service, Depends(_service)]
Housekeeping = Annotated[Keeper, Depends(_keeper)]
Paging = Annotated[_Paging, Depends(_paging)]
IdempotencyKey = Annotated[str | None, Header(alias="Idempotency-Key", min_length=1, max_length=255)]
BlobChunks = Annotated[list[bytes], Depends(_blob_chunks)]
JsonObject = Annotated[Json, Depends(_json_object)]
SmallJsonObject = Annotated[Json, Depends(_small_json_object)]
"""For a route that needs no token."""
BulkJsonObject = Annotated[Json, Depends(_bulk_json_object)]
"""For vectors. Its model's lists need `fail_fast`: pydantic keeps hundreds of bytes for each wrong value."""
