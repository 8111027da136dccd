"""Modules' versions, and the inputs that applications have mirrored."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import sqlalchemy as sa

from evolutiond.core.modules import Module
from evolutiond.core.versions import Contents, Manifest, Release, Signals, Trial, Version, VersionState
from evolutiond.protocol import Page
from evolutiond.store.database import Database
from evolutiond.store.errors import Conflict, NotFound
from evolutiond.store.modules import read_module, read_parts, summarize, write_part
from evolutiond.store.paging import read_page
from evolutiond.store.tables import experiments, module_blobs, module_versions, modules

KEPT_WHOLE = 20
"""Of the challengers that never served, only so many of the newest keep their binary files."""
_MIRRORED = "mirrored"
_column = module_versions.c


class VersionRows:
    def __init__(self, database: Database) -> None:
        self._database = database

    @contextmanager
    def reading(self, name: str) -> Iterator["History"]:
        with self._database.read() as connection:
            yield History(connection, name)

    @contextmanager
    def writing(self, name: str) -> Iterator["History"]:
        """One transaction."""
        with self._database.write() as connection:
            yield History(connection, name)

    def get(self, name: str, number: int) -> Version:
        with self.reading(name) as history:
            return history.get(number)

    def contents(self, name: str, number: int) -> Contents:
        with self.reading(name) as history:
            return history.contents(number)

    def challengers(self, name: str) -> list[Version]:
        with self.reading(name) as history:
            return history.having("trial", "passed")

    def page(self, name: str, after: int | None, limit: int, *, newest: bool = False) -> Page[Version]:
        query = sa.select(_column.number, _column.record).where(_column.module == name)
        with self._database.read() as connection:
            read_module(connection, name)
            return read_page(connection, query, _column.number, after, limit, _version, newest=newest)

    def release(self, name: str) -> Release:
        """Every handle asks for this once a second, so it is one small row."""
        query = sa.select(_column.release).where(_column.state == "champion", _column.module == name)
        with self._database.read() as connection:
            if release := connection.scalar(query):
                return Release.model_validate(release)
            read_module(connection, name)
        raise NotFound(f"module {name!r} has no champion yet")

    def on_trial(self) -> list[tuple[str, Version]]:
        """Of every module."""
        query = sa.select(_column.module, _column.record).where(_column.state == "trial").order_by(_column.number)
        with self._database.read() as connection:
            return [(row["module"], _version(row)) for row in connection.execute(query).mappings()]

    def modules_without(self) -> list[str]:
        with self._database.read() as connection:
            bare = ~sa.exists().where(_column.module == modules.c.name)
            return list(connection.scalars(sa.select(modules.c.name).where(bare)))


class History:
    """One module's versions, within a transaction."""

    def __init__(self, connection: sa.Connection, name: str) -> None:
        self.connection = connection
        self.module: Module = read_module(connection, name)
        self._own = _column.module == name

    def get(self, number: int) -> Version:
        if found := self._where(_column.number == number):
            return found[0]
        raise NotFound(f"module {self.module.name!r} has no version {number}")

    def having(self, *states: VersionState) -> list[Version]:
        """Oldest first. Without a state, all."""
        return self._where(_column.state.in_(states) if states else sa.true())

    def champion(self) -> Version | None:
        return next(iter(self.having("champion")), None)

    def barred(self) -> dict[str, int]:
        """The strategies that no run starts from, each with the version that showed its fault."""
        title = self.module.champion_id
        return {each.strategy: each.number for each in self.having() if each.barred and each.strategy != title}

    def contents(self, number: int) -> Contents:
        self.get(number)
        contents = Contents.model_validate(self._read(number, _column.contents))
        if contents.package.blobs and not self.connection.scalar(
            sa.select(module_blobs.c.blob).where(self._holds(number))
        ):
            raise Conflict(
                f"the files of version {number} are gone: only the newest {KEPT_WHOLE} challengers keep theirs"
            )
        return contents

    def signals(self, number: int) -> Signals:
        return Signals.model_validate(self._read(number, _column.signals) or {})

    def add(self, contents: Contents) -> Version:
        """As a challenger that has yet to be tried."""
        name, strategy, manifest = self.module.name, contents.strategy, Manifest.of(contents.package)
        number = (self.connection.scalar(sa.select(sa.func.max(_column.number)).where(self._own)) or 0) + 1
        release = Release(**dict(manifest), version=number, digest=manifest.hashed())
        version = Version(
            number=number,
            state="trial",
            strategy=strategy.id,
            digest=release.digest,
            score=strategy.score,
            task_digest=strategy.task_digest,
            experiment=strategy.experiment,
            created_at=datetime.now(UTC),
        )
        bodies = {"contents": contents.model_dump(mode="json"), "release": release.model_dump()}
        self.connection.execute(module_versions.insert(), {"module": name, "number": number, **bodies, **_row(version)})
        for blob in {*contents.package.blobs.values(), *strategy.blobs.values()}:
            self.connection.execute(module_blobs.insert(), {"module": name, "holder": _holder(number), "blob": blob})
        never_served = self.having("rejected", "untried", "superseded")
        self.connection.execute(
            module_blobs.delete().where(self._holds(*(v.number for v in never_served[:-KEPT_WHOLE])))
        )
        return version

    def save(self, version: Version, signals: Signals | None = None) -> Version:
        values = _row(version) | ({} if signals is None else {"signals": signals.model_dump(mode="json")})
        self.connection.execute(module_versions.update().where(self._own, _column.number == version.number), values)
        return version

    def mark_trial(self, trial: Trial, *, passed: bool) -> None:
        own = experiments.c.id == trial.experiment
        self.connection.execute(experiments.update().where(own), {"challenger_passed": passed})

    def summarize(self) -> None:
        """Brings the module's own row into line with its versions."""
        champion, waiting = self.champion(), self.having("passed")
        fields: dict[str, object] = {"waiting": waiting[-1].number if waiting else None}
        if champion and (champion.number != self.module.version or self.module.best_score is None):
            fields |= {"version": champion.number, "champion_id": champion.strategy}
            fields |= {"best_score": champion.score, "scored_on": champion.task_digest}
        self.module = summarize(self.connection, self.module.name, fields)

    def mirrored(self) -> list[str]:
        """Calls as JSON, oldest first."""
        lines: list[str] = read_parts(self.connection, self.module.name, [_MIRRORED]).get(_MIRRORED, [])
        return lines

    def mirror(self, lines: list[str]) -> None:
        write_part(self.connection, self.module.name, _MIRRORED, lines, ())
        self.module = summarize(self.connection, self.module.name, {"mirrored_inputs": len(lines)})

    def _where(self, condition: sa.ColumnElement[bool]) -> list[Version]:
        query = sa.select(_column.record).where(self._own, condition).order_by(_column.number)
        return list(map(_version, self.connection.execute(query).mappings()))

    def _read(self, number: int, column: sa.Column[object]) -> object:
        return self.connection.scalar(sa.select(column).where(self._own, _column.number == number))

    def _holds(self, *numbers: int) -> sa.ColumnElement[bool]:
        return (module_blobs.c.module == self.module.name) & module_blobs.c.holder.in_(list(map(_holder, numbers)))


def _holder(number: int) -> str:
    return f"version-{number}"


def _row(version: Version) -> dict[str, object]:
    return {"state": version.state, "record": version.model_dump(mode="json")}


def _version(row: sa.RowMapping) -> Version:
    return Version.model_validate(row["record"])
