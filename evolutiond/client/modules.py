"""The routes of modules as typed calls: `client.modules`."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from evolutiond.client.bundles import read_bundle, write_bundle
from evolutiond.client.connection import Connection, path_of
from evolutiond.client.tasks import TaskFolder
from evolutiond.core.errors import TaskError
from evolutiond.core.modules import Bundle, Imported, Module, Strategy
from evolutiond.core.records import Json
from evolutiond.core.versions import HealthReport, Release, Version
from evolutiond.protocol import Archived, Experiment, Page


class Modules:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __iter__(self) -> Iterator[Module]:
        return self._connection.items("/modules", Page[Module])

    def create(self, task: TaskFolder | Json) -> Module:
        """The task's `name` names the module."""
        return self._connection.call(Module, "POST", "/modules", json=self._document(task))

    def update(self, name: str, task: TaskFolder | Json) -> Module:
        return self._connection.call(Module, "PUT", _path(name), json=self._document(task))

    def get(self, name: str) -> Module:
        return self._connection.call(Module, "GET", _path(name))

    def activate(self, name: str) -> Module:
        return self._connection.call(Module, "POST", _path(name, "activate"))

    def deactivate(self, name: str) -> Module:
        return self._connection.call(Module, "POST", _path(name, "deactivate"))

    def delete(self, name: str) -> None:
        self._connection.send("DELETE", _path(name))

    def champion(self, name: str) -> Strategy:
        return self._connection.call(Strategy, "GET", _path(name, "champion"))

    def export(self, name: str, folder: Path | str, *, force: bool = False) -> list[Path]:
        """Writes the champion's files. If one is already there, and without `force`, it writes none."""
        return self._connection.export(_path(name, "champion/archive"), folder, force=force)

    def versions(self, name: str) -> Iterator[Version]:
        return self._connection.items(_path(name, "versions"), Page[Version])

    def version(self, name: str, number: int) -> Version:
        return self._connection.call(Version, "GET", _path(name, f"versions/{number:d}"))

    def challengers(self, name: str) -> Iterator[Version]:
        """Those that are on trial, or have passed and wait."""
        return self._connection.items(_path(name, "challengers"), Page[Version])

    def export_version(self, name: str, number: int, folder: Path | str, *, force: bool = False) -> list[Path]:
        """As `export`, with all the files that an application gets."""
        return self._connection.export(_path(name, f"versions/{number:d}/archive"), folder, force=force)

    def promote(self, name: str, number: int | None = None, *, force: bool = False) -> Version:
        """By default the challenger that waits."""
        if (number := number or self.get(name).waiting) is None:
            raise TaskError(f"no challenger of {name!r} has passed and waits; `evolutiond module versions` lists them")
        return self._post(name, f"versions/{number:d}/promote", force=force)

    def reject(self, name: str, number: int, reason: str | None = None) -> Version:
        return self._post(name, f"versions/{number:d}/reject", reason=reason)

    def retry(self, name: str, number: int) -> Version:
        return self._post(name, f"versions/{number:d}/trial")

    def wait(self, name: str, number: int, *, timeout: float | None = None) -> Version:
        """Until its trial has ended, or is paused. Raises TimeoutError."""
        started = time.monotonic()
        while (version := self.version(name, number)).state == "trial" and not self._is_paused(version):
            if timeout is not None and time.monotonic() - started > timeout:
                raise TimeoutError(f"version {number} of {name!r} is still on trial after {timeout:g} s")
            time.sleep(0.2)
        return version

    def rollback(self, name: str, reason: str | None = None, *, version: int | None = None) -> Version:
        """Returns the champion that is restored. With `version`, it is refused if that is no longer the champion."""
        return self._post(name, "rollback", reason=reason, version=version)

    def forget_inputs(self, name: str) -> None:
        self._connection.send("DELETE", _path(name, "inputs"))

    def release(self, name: str) -> Release:
        return self._connection.call(Release, "GET", _path(name, "live"))

    def release_archive(self, name: str, version: int) -> bytes:
        """However impatient the connection, since the daemon packs all the weights before it sends a byte."""
        return self._connection.send(
            "GET", _path(name, "live/archive"), params={"version": version}, timeout=120
        ).content

    def report_health(self, name: str, report: HealthReport) -> None:
        self._connection.send("POST", _path(name, "health"), json=report.model_dump(exclude_defaults=True))

    def strategies(self, name: str) -> Iterator[Strategy]:
        return self._connection.items(_path(name, "strategies"), Page[Strategy])

    def add_strategy(self, name: str, files: Mapping[str, str]) -> Imported:
        """Your own program, as path to text, for the next run. Its other files are the champion's."""
        return self._connection.call(Imported, "POST", _path(name, "strategies"), json={"files": dict(files)})

    def delete_strategy(self, name: str, strategy_id: str) -> None:
        self._connection.send("DELETE", path_of(_path(name, "strategies"), strategy_id))

    def export_strategies(self, name: str, file: Path | str, *, force: bool = False) -> Bundle:
        """Writes them, with their binary files, to one zip; or, to a name that ends in `.json`, as plain JSON."""

        def fetch(blob: str) -> bytes:
            return self._connection.send("GET", _path(name, f"blobs/{blob}")).content

        bundle = self._connection.call(Bundle, "GET", _path(name, "strategies/export"))
        write_bundle(Path(file), bundle, fetch, force=force)
        return bundle

    def import_strategies(self, name: str, file: Path | str) -> Imported:
        self.get(name)  # Before any upload.
        document = read_bundle(Path(file), self._connection.put_blob).model_dump()
        return self._connection.call(Imported, "POST", _path(name, "strategies/import"), json=document)

    def stepping_stones(self, name: str) -> Iterator[Archived]:
        return self._connection.items(_path(name, "stepping-stones"), Page[Archived])

    def innovations(self, name: str) -> Iterator[Archived]:
        return self._connection.items(_path(name, "innovations"), Page[Archived])

    def export_entry(
        self, name: str, archive: str, entry_id: str, folder: Path | str, *, force: bool = False
    ) -> list[Path]:
        """As `export`, for one of the `stepping-stones` or the `innovations`."""
        path = path_of(_path(name, archive), entry_id, "archive")
        return self._connection.export(path, folder, force=force)

    def _is_paused(self, version: Version) -> bool:
        if version.trial is None:
            return False
        trial = self._connection.call(Experiment, "GET", path_of("/experiments", version.trial.experiment))
        return trial.state == "paused"

    def _post(self, name: str, route: str, **fields: object) -> Version:
        given = {key: value for key, value in fields.items() if value is not None}
        return self._connection.call(Version, "POST", _path(name, route), json=given)

    def _document(self, task: TaskFolder | Json) -> Json:
        return task.document(self._connection.put_blob) if isinstance(task, TaskFolder) else task


def _path(name: str, route: str = "") -> str:
    return path_of("/modules", name, route)
