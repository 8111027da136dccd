"""Modules' rows, their tasks' files and their memories. None of it depends on an experiment's being there."""

import time
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from evolutiond.core.heritage import scalars
from evolutiond.core.modules import Memory, Module, Strategy
from evolutiond.core.records import Json
from evolutiond.core.suggest import did_you_mean
from evolutiond.protocol import Page
from evolutiond.store.database import Database, upsert
from evolutiond.store.errors import Conflict, NotFound
from evolutiond.store.paging import read_page
from evolutiond.store.references import claim_uploads
from evolutiond.store.tables import module_blobs, module_parts, module_versions, modules

_SPECIMEN_PARTS = ("strategies", "stones", "innovations")
_FILES = "files"


class ModuleRows:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, spec: Json, files: Mapping[str, str], task_digest: str) -> Module:
        name = spec["name"]
        with self._database.write() as connection:
            if connection.scalar(sa.select(modules.c.name).where(modules.c.name == name)):
                raise Conflict(f"there is already a module {name!r}; update it, or choose another name")
            fresh = {"created_at": time.time(), "active": True, "runs": 0, "summary": {}}
            connection.execute(modules.insert(), {**fresh, "name": name, "spec": spec, "task_digest": task_digest})
            write_part(connection, name, _FILES, files, files.values())
            return read_module(connection, name)

    def replace_task(self, spec: Json, files: Mapping[str, str], task_digest: str) -> Module:
        with self._database.write() as connection:
            module = _update(connection, spec["name"], spec=spec, task_digest=task_digest)
            write_part(connection, module.name, _FILES, files, files.values())
            return module

    def set_active(self, name: str, active: bool) -> Module:
        with self._database.write() as connection:
            return _update(connection, name, active=active)

    def delete(self, name: str) -> None:
        with self._database.write() as connection:
            read_module(connection, name)
            connection.execute(modules.delete().where(modules.c.name == name))

    def get(self, name: str) -> Module:
        with self._database.read() as connection:
            return read_module(connection, name)

    def page(self, after: int | None, limit: int) -> Page[Module]:
        with self._database.read() as connection:
            return read_page(connection, sa.select(modules), modules.c.position, after, limit, _module)

    def activity(self) -> dict[str, bool]:
        """Whether each module is active, oldest first."""
        with self._database.read() as connection:
            rows = connection.execute(sa.select(modules.c.name, modules.c.active).order_by(modules.c.position))
            return {row.name: row.active for row in rows}

    def task(self, name: str) -> tuple[Module, dict[str, str]]:
        with self._database.read() as connection:
            return read_module(connection, name), read_parts(connection, name, [_FILES])[_FILES]

    def memory(self, name: str, parts: Collection[str] = tuple(Memory.model_fields)) -> Memory:
        """Only these parts of it are filled. Each specimen says whether it is stale by now."""
        with self._database.read() as connection:
            module = read_module(connection, name)
            memory = Memory.model_validate(read_parts(connection, name, parts))
            if module.version and "strategies" in parts:
                memory.strategies = _under_champion(connection, module, memory.strategies)
        for keepsake in (*memory.strategies, *memory.stones, *memory.innovations):
            keepsake.stale = keepsake.task_digest != module.task_digest
        return memory

    def write_memory(self, name: str, memory: Memory, parts: Collection[str]) -> None:
        with self._database.write() as connection:
            write_memory(connection, name, memory, parts)

    def holds(self, name: str, blob: str) -> bool:
        query = sa.select(module_blobs.c.blob).where(module_blobs.c.module == name, module_blobs.c.blob == blob)
        with self._database.read() as connection:
            return connection.scalar(query) is not None


def read_module(connection: sa.Connection, name: str) -> Module:
    return _module(_read_row(connection, name))


def write_memory(connection: sa.Connection, name: str, memory: Memory, parts: Collection[str]) -> None:
    """Replaces these parts, and what the module's row says of them."""
    summary = dict(_read_row(connection, name)["summary"])
    for part, body in memory.model_dump(mode="json", include=set(parts)).items():
        blobs = {blob for each in body for blob in each["blobs"].values()} if part in _SPECIMEN_PARTS else set()
        write_part(connection, name, part, body, blobs)
        if part in _SPECIMEN_PARTS:
            summary[part] = len(body)
        if part == "strategies":
            if champion := next((each for each in body if each["id"] == summary.get("champion_id")), None):
                summary |= {"best_score": champion["score"], "scored_on": champion["task_digest"]}
        elif part == "errors":
            summary["errors"] = body
        elif part == "pfv_network":
            summary["pfv"] = scalars(body)
    _update(connection, name, summary=summary)


def summarize(connection: sa.Connection, name: str, fields: Json) -> Module:
    return _update(connection, name, summary=_read_row(connection, name)["summary"] | fields)


def _under_champion(connection: sa.Connection, module: Module, strategies: list[Strategy]) -> list[Strategy]:
    """The versions say who is champion, so that a promotion or a rollback need not wait for a consolidation."""
    champion = next((each for each in strategies if each.id == module.champion_id), None)
    if champion is None:
        own = (module_versions.c.module == module.name) & (module_versions.c.number == module.version)
        contents = connection.execute(sa.select(module_versions.c.contents).where(own)).scalar_one()
        champion = Strategy.model_validate(contents["strategy"])
    others = [each.model_copy(update={"champion": False}) for each in strategies if each.id != champion.id]
    # A start without a score has nothing to tell a run, which begins with it anyway.
    return others if champion.score is None else [champion.model_copy(update={"champion": True}), *others]


def _read_row(connection: sa.Connection, name: str) -> sa.RowMapping:
    row = connection.execute(sa.select(modules).where(modules.c.name == name)).mappings().first()
    if row is None:
        known = connection.scalars(sa.select(modules.c.name)).all()
        raise NotFound(f"there is no module {name[:200]!r}{did_you_mean(name, known)}")
    return row


def _update(connection: sa.Connection, name: str, /, **values: Any) -> Module:
    connection.execute(modules.update().where(modules.c.name == name), values)
    return read_module(connection, name)


def read_parts(connection: sa.Connection, name: str, parts: Collection[str]) -> Json:
    query = sa.select(module_parts).where(module_parts.c.module == name, module_parts.c.name.in_(parts))
    return {row.name: row.body for row in connection.execute(query)}


def write_part(connection: sa.Connection, name: str, part: str, body: Any, blobs: Collection[str]) -> None:
    connection.execute(upsert(module_parts), {"module": name, "name": part, "body": body})
    connection.execute(module_blobs.delete().where(module_blobs.c.module == name, module_blobs.c.holder == part))
    if blobs:
        connection.execute(module_blobs.insert(), [{"module": name, "holder": part, "blob": b} for b in set(blobs)])
        claim_uploads(connection, blobs)


def _module(row: sa.RowMapping) -> Module:
    stale = row["summary"].get("scored_on") not in (None, row["task_digest"])
    return Module.model_validate({**row, **row["summary"], "kind": row["spec"]["kind"], "stale": stale})
