"""The daemon's routes as typed calls."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from evolutiond.client.backups import Backups
from evolutiond.client.connection import Connection, path_of
from evolutiond.client.discovery import discover, environment_url
from evolutiond.client.overlay import Overlay, overlay
from evolutiond.client.tasks import TaskFolder, overridden
from evolutiond.client.telemetry import Telemetry
from evolutiond.core.records import Generation, Genome, GenomeDetail, Json
from evolutiond.core.steering import Steering
from evolutiond.data_folder import DataFolder
from evolutiond.protocol import (
    MAX_PAGE,
    Archived,
    Controls,
    Diversity,
    Event,
    Example,
    Experiment,
    Finding,
    Page,
    Report,
)

if TYPE_CHECKING:
    from evolutiond.client.cycles import Cycles, Schedules
    from evolutiond.client.modules import Modules
    from evolutiond.client.tokens import Tokens


class Client:
    """Calls raise ApiError when the daemon refuses, and Unreachable when it does not answer."""

    def __init__(self, url: str, token: str, *, timeout: float = 120) -> None:
        self._connection = Connection(url, token, timeout)
        self.url = self._connection.url
        self.backups = Backups(self._connection)
        self.telemetry = Telemetry(self._connection)

    # These bring dozens of models, which take longer to build than most commands take to run.

    @cached_property
    def modules(self) -> "Modules":
        from evolutiond.client.modules import Modules

        return Modules(self._connection)

    @cached_property
    def cycles(self) -> "Cycles":
        from evolutiond.client.cycles import Cycles

        return Cycles(self._connection)

    @cached_property
    def schedules(self) -> "Schedules":
        from evolutiond.client.cycles import Schedules

        return Schedules(self._connection)

    @cached_property
    def tokens(self) -> "Tokens":
        from evolutiond.client.tokens import Tokens

        return Tokens(self._connection)

    @classmethod
    def connect(cls, data_dir: Path | str | None = None, *, timeout: float = 120) -> Self:
        """To the daemon on `data_dir`; without one, to EVOLUTIOND_URL or the daemon on the default data folder."""
        return cls(*discover(DataFolder(data_dir), None if data_dir else environment_url(), timeout), timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def submit(self, task: TaskFolder | Json, *, idempotency_key: str | None = None) -> Experiment:
        """Takes a task folder from `read_task`, or the document itself."""
        document = task.document(self.put_blob) if isinstance(task, TaskFolder) else task
        return self._connection.call(Experiment, "POST", "/experiments", json=document, headers=_key(idempotency_key))

    def examples(self) -> Iterator[Example]:
        return self._connection.items("/examples", Page[Example])

    def start_example(
        self, name: str, overrides: Mapping[str, Any] | None = None, *, idempotency_key: str | None = None
    ) -> Experiment:
        """`overrides` has dotted keys, such as `budget.evaluations`."""
        path, changes = path_of("/examples", name), overridden({}, overrides or {})
        return self._connection.call(Experiment, "POST", path, json=changes, headers=_key(idempotency_key))

    def put_blob(self, data: bytes) -> str:
        return self._connection.put_blob(data)

    def experiments(self) -> Iterator[Experiment]:
        return self._connection.items("/experiments", Page[Experiment])

    def experiment(self, experiment_id: str) -> Experiment:
        return self._connection.call(Experiment, "GET", _path(experiment_id))

    def pause(self, experiment_id: str) -> Experiment:
        return self._connection.call(Experiment, "POST", _path(experiment_id, "pause"))

    def resume(self, experiment_id: str, budget: Mapping[str, float | None] | None = None) -> Experiment:
        body = {"budget": budget and dict(budget)}
        return self._connection.call(Experiment, "POST", _path(experiment_id, "resume"), json=body)

    def cancel(self, experiment_id: str) -> Experiment:
        return self._connection.call(Experiment, "POST", _path(experiment_id, "cancel"))

    def delete(self, experiment_id: str) -> None:
        self._connection.send("DELETE", _path(experiment_id))

    def hint(self, experiment_id: str, text: str, *, idempotency_key: str | None = None) -> Steering:
        """It stands in the mutator's prompts until the next hint. An empty one withdraws it."""
        path = _path(experiment_id, "hints")
        return self._connection.call(Steering, "POST", path, json={"text": text}, headers=_key(idempotency_key))

    def hand_in(
        self,
        experiment_id: str,
        files: Mapping[str, str],
        *,
        parent: int | None = None,
        idempotency_key: str | None = None,
    ) -> Steering:
        """A candidate: path to text. Its other files are those of `parent`, by default the champion."""
        path, body = _path(experiment_id, "candidates"), {"files": dict(files), "parent": parent}
        return self._connection.call(Steering, "POST", path, json=body, headers=_key(idempotency_key))

    def steering(self, experiment_id: str, after: int = 0) -> Iterator[Steering]:
        """The hints and candidates that the experiment was given, and what became of them."""
        return self._connection.items(_path(experiment_id, "steering"), Page[Steering], str(after))

    def controls(self, experiment_id: str) -> Controls:
        return self._connection.call(Controls, "GET", _path(experiment_id, "controls"))

    def wait(self, experiment_id: str, *, timeout: float | None = None) -> Experiment:
        """Until the experiment has finished, or is paused and will not resume by itself. Raises TimeoutError."""
        started = time.monotonic()
        while (experiment := self.experiment(experiment_id)).state in ("queued", "running") or experiment.retrying:
            if timeout is not None and time.monotonic() - started > timeout:
                raise TimeoutError(f"experiment {experiment_id} is still {experiment.state} after {timeout:g} s")
            time.sleep(0.1)
        return experiment

    def generations(self, experiment_id: str) -> Iterator[Generation]:
        return self._connection.items(_path(experiment_id, "generations"), Page[Generation])

    def overlay(self, experiment_ids: Iterable[str], *, by: str = "evaluations", points: int = 10) -> Overlay:
        """Their best scores at equal spending. `by` is a field of `Usage`."""

        def sampled(experiment_id: str) -> list[Generation]:
            path, query = _path(experiment_id, "generations"), {"sample": MAX_PAGE, "limit": MAX_PAGE}
            return self._connection.call(Page[Generation], "GET", path, params=query).items

        return overlay([(self.experiment(each), sampled(each)) for each in experiment_ids], by, points)

    def genomes(self, experiment_id: str) -> Iterator[Genome]:
        return self._connection.items(_path(experiment_id, "genomes"), Page[Genome])

    def genome(self, experiment_id: str, genome_id: int) -> GenomeDetail:
        return self._connection.call(GenomeDetail, "GET", _path(experiment_id, f"genomes/{genome_id:d}"))

    def events(self, experiment_id: str, after: int = 0, *, types: Iterable[str] = ()) -> Iterator[Event]:
        """The events so far: of these types, or of all."""
        return self._connection.items(_path(experiment_id, "events"), Page[Event], str(after), type=list(types))

    def stream_events(self, experiment_id: str, after: int = 0) -> Iterator[Event]:
        """Events as they happen, until the experiment has finished or the daemon stops."""
        headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
        with self._connection.stream(_path(experiment_id, "events"), headers) as response:
            rest = b""
            for chunk in response.iter_bytes():  # Not iter_lines, which also splits at U+2028 inside the JSON.
                *frames, rest = (rest + chunk).split(b"\n\n")
                for frame in frames:
                    fields = dict(line.split(": ", 1) for line in frame.decode().split("\n"))
                    if "id" in fields:
                        yield Event(id=int(fields["id"]), type=fields["event"], data=json.loads(fields["data"]))

    def champion(self, experiment_id: str) -> GenomeDetail:
        return self._connection.call(GenomeDetail, "GET", _path(experiment_id, "champion"))

    def export(
        self, experiment_id: str, folder: Path | str, *, genome: int | None = None, force: bool = False
    ) -> list[Path]:
        """Writes the champion's files, or a genome's. If one is already there, and without `force`, it writes none."""
        route = "champion/archive" if genome is None else f"genomes/{genome:d}/archive"
        return self._connection.export(_path(experiment_id, route), folder, force=force)

    def report_html(self, experiment_id: str) -> bytes:
        """One self-contained page."""
        return self._connection.send("GET", _path(experiment_id, "report.html")).content

    def report(self, experiment_id: str) -> Report:
        return self._connection.call(Report, "GET", _path(experiment_id, "report"))

    def diversity(self, experiment_id: str) -> Diversity:
        return self._connection.call(Diversity, "GET", _path(experiment_id, "diversity"))

    def stepping_stones(self, experiment_id: str) -> Iterator[Archived]:
        return self._connection.items(_path(experiment_id, "stepping-stones"), Page[Archived])

    def innovations(self, experiment_id: str) -> Iterator[Archived]:
        return self._connection.items(_path(experiment_id, "innovations"), Page[Archived])

    def export_entry(
        self, experiment_id: str, archive: str, entry_id: str, folder: Path | str, *, force: bool = False
    ) -> list[Path]:
        """As `export`, for one of the `stepping-stones` or the `innovations`."""
        path = path_of(_path(experiment_id, archive), entry_id, "archive")
        return self._connection.export(path, folder, force=force)

    def doctor(self) -> list[Finding]:
        """Has the daemon try what it depends on. Each endpoint gets one short call."""
        return self._connection.call(Page[Finding], "POST", "/doctor").items

    def workers(self) -> list[Json]:
        return list(self._connection.items("/workers", Page[Json]))


def _key(idempotency_key: str | None) -> dict[str, str]:
    return {"Idempotency-Key": idempotency_key} if idempotency_key else {}


def _path(experiment_id: str, route: str = "") -> str:
    return path_of("/experiments", experiment_id, route)
