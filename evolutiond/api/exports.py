"""An experiment's telemetry as a file, streamed a page at a time."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from evolutiond.api.requests import Daemon
from evolutiond.core.exports import Format, Table
from evolutiond.core.records import Generation, Genome, Record
from evolutiond.protocol import MAX_PAGE, Event, Page
from evolutiond.store.store import Store

router = APIRouter(prefix="/experiments/{experiment_id}", tags=["results"])

MAX_SPREAD_COLUMNS = 200
_NAMED_NUMBERS = ("usage", "fitness_terms", "metrics")
_RECORDS: dict[Table, type[Record]] = {"genomes": Genome, "generations": Generation, "events": Event}
_MEDIA_TYPES: dict[Format, str] = {"csv": "text/csv", "jsonl": "application/jsonl"}
# A spreadsheet that expects another separator starts a cell after it too, quoted or not.
_BEFORE_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[ "\0]*[-=+@\uff0d\uff1d\uff0b\uff20])|^(?=\s)')
_HARMLESS = re.compile(r"[\w{\[][^;\t\r\n]*")
"""Nearly every cell, and many times quicker to tell."""


@router.get(
    "/telemetry/{table}",
    response_class=StreamingResponse,
    responses={200: {"content": {each: {"schema": {"type": "string"}} for each in _MEDIA_TYPES.values()}}},
)
def export_telemetry(
    service: Daemon, experiment_id: str, table: Table, file_format: Annotated[Format, Query(alias="format")] = "csv"
) -> StreamingResponse:
    """Every row so far. In CSV, text that a spreadsheet would take for a formula gets a `'` in front."""
    service.store.experiments.get(experiment_id)
    chunks = telemetry_file(service.store, experiment_id, table, file_format)
    headers = {"Content-Disposition": f'attachment; filename="{table}-{experiment_id}.{file_format}"'}
    return StreamingResponse(chunks, media_type=_MEDIA_TYPES[file_format], headers=headers)


def telemetry_file(store: Store, experiment_id: str, table: Table, file_format: Format) -> Iterator[bytes]:
    pages = _pages(store, experiment_id, table)
    return _csv(pages, list(_RECORDS[table].model_fields)) if file_format == "csv" else _json_lines(pages)


def defused(text: str) -> str:
    return text if _HARMLESS.fullmatch(text) else _BEFORE_FORMULA.sub("'", text)


def _pages(store: Store, experiment_id: str, table: Table) -> Iterator[Sequence[Record]]:
    read: Callable[[str, int | None, int], Page[Any]] = getattr(store.telemetry, table)
    after = None
    while True:
        page = read(experiment_id, after, MAX_PAGE)
        yield page.items
        if page.next is None:
            store.experiments.get(experiment_id)  # If it was deleted meanwhile, the download must not seem whole.
            return
        after = int(page.next)


def _json_lines(pages: Iterator[Sequence[Record]]) -> Iterator[bytes]:
    for records in pages:  # ASCII, because some readers also end a line at U+2028.
        yield b"".join(to_json(record, inf_nan_mode="null", ensure_ascii=True) + b"\n" for record in records)


def _csv(pages: Iterator[Sequence[Record]], fields: list[str]) -> Iterator[bytes]:
    """The named numbers of the first page get a column each. Their field has them all, as JSON."""
    spread: list[tuple[str, str]] | None = None
    for page in pages:
        records = [record.model_dump() for record in page]
        rows: list[list[Any]] = []
        if spread is None:
            found = ((field, name) for field in _NAMED_NUMBERS for each in records for name in each.get(field) or ())
            spread = list(dict.fromkeys(found))[:MAX_SPREAD_COLUMNS]
            rows.append([*fields, *map(".".join, spread)])
        for record in records:
            numbers = [(record[field] or {}).get(name) for field, name in spread]
            rows.append([*record.values(), *numbers])
        text = io.StringIO()
        csv.writer(text).writerows(map(_cell, row) for row in rows)
        yield text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        value = to_json(value, inf_nan_mode="null").decode()
    return defused(value) if isinstance(value, str) else value
