"""Backup and restore, while the daemon runs."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from evolutiond.api.guard import Keys
from evolutiond.api.openapi import BINARY, binary_response, request_body
from evolutiond.api.requests import Daemon
from evolutiond.api.roles import operator_only
from evolutiond.api.zips import ZIP
from evolutiond.daemon.service import Service
from evolutiond.store import backups
from evolutiond.store.space import noticing_a_full_disk

router = APIRouter(tags=["system"])


def _workspace(service: Daemon) -> Iterator[Path]:
    """It lasts until the answer has been sent."""
    with noticing_a_full_disk(service.store.folder), tempfile.TemporaryDirectory(dir=service.store.transfers) as name:
        yield Path(name)


Workspace = Annotated[Path, Depends(_workspace)]


@router.get("/backup", response_class=StreamingResponse, responses=binary_response(ZIP))
@operator_only
def get_backup(service: Daemon, workspace: Workspace) -> StreamingResponse:
    """One moment of the whole store, blobs included. Experiments go on meanwhile."""
    headers = {"Content-Disposition": 'attachment; filename="evolutiond-backup.zip"', "Cache-Control": "no-store"}
    return StreamingResponse(backups.gather(service.store, workspace), media_type=ZIP, headers=headers)


@router.post("/restore", status_code=204, openapi_extra=request_body(BINARY, ZIP))
async def restore(
    service: Daemon,
    keyring: Keys,
    request: Request,
    workspace: Workspace,
    replace: Annotated[bool, Query(description="Allows the loss of all that the store holds.")] = False,
) -> None:
    """Makes the store what it was at the backup. The experiments that were running then go on."""
    if not replace:
        await run_in_threadpool(backups.require_unused, service.store)
    await _receive(service, request, workspace / "backup.zip")
    await run_in_threadpool(_restore, service, workspace / "backup.zip", replace)
    await run_in_threadpool(service.store.database.patiently, keyring.reload, service.stopping.is_set)


async def _receive(service: Service, request: Request, path: Path) -> None:
    """The only limit on the body is the free space."""
    if not service.store.space.holds(int(request.headers.get("content-length", 0))):
        raise HTTPException(413, "the backup is larger than the limit, which is the free space of the store's disk")
    with path.open("wb") as file:
        try:
            async for chunk in request.stream():
                service.store.space.require()
                await run_in_threadpool(file.write, chunk)
        except ClientDisconnect:
            raise HTTPException(400, "the body was cut off") from None


def _restore(service: Service, backup: Path, replace: bool) -> None:
    with backups.unpacked(service.store, backup) as rows, service.modules.remembering, service.suspended():
        backups.restore(service.store, rows, replace=replace)
    service.store.collector.try_to_sweep()
