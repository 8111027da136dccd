"""The commands that manage experiments on a running daemon."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from evolutiond.cli.arguments import budget_of, find_id
from evolutiond.cli.options import AsJson, Config, DataDir, Id
from evolutiond.core.errors import TaskError

if TYPE_CHECKING:
    from evolutiond.client import Client
    from evolutiond.protocol import Experiment, Report

_WHOLE_ID = re.compile("[0-9a-f]{12}")
NewLimits = Annotated[
    list[str] | None, typer.Option("--set", metavar="budget.KEY=VALUE", help="Changes a limit; `none` removes it.")
]


def ls(config: Config = None, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """List the experiments."""
    from evolutiond.cli.output import print_experiments, print_json

    with reading(config, data_dir) as client:
        (print_json if as_json else print_experiments)(client.experiments())


def show(name: Id, config: Config = None, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Print an experiment's report."""
    with looking_at(name, config, data_dir) as (client, experiment_id):
        _print_report(client.report(experiment_id), as_json)


def watch(name: Id, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Follow an experiment to its end, and print its report. Ctrl-C leaves it running."""
    from evolutiond.cli.progress import exit_code, follow

    with connect(data_dir) as client:
        report = follow(client, find_experiment(client, name), quiet=as_json)
    _print_report(report, as_json)
    raise typer.Exit(exit_code(report))


def pause(name: Id, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Pause an experiment."""
    with connected(name, data_dir) as (client, experiment_id):
        _print_state(client.pause(experiment_id), as_json)


def resume(name: Id, data_dir: DataDir = None, assignments: NewLimits = None, as_json: AsJson = False) -> None:
    """Resume an experiment. One that has succeeded needs a larger budget."""
    budget = budget_of(assignments)
    with connected(name, data_dir) as (client, experiment_id):
        _print_state(client.resume(experiment_id, budget), as_json)


def cancel(name: Id, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """End an experiment for good, keeping its records."""
    with connected(name, data_dir) as (client, experiment_id):
        _print_state(client.cancel(experiment_id), as_json)


def rm(name: Id, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Delete an experiment, with its records and files."""
    from evolutiond.cli.output import print_deleted

    with connect(data_dir) as client:
        client.delete(experiment_id := find_experiment(client, name, "only"))
    print_deleted("id", experiment_id, as_json)


def connect(data_dir: Path | None) -> "Client":
    from evolutiond.client import Client

    return Client.connect(data_dir)


def reading(config: Path | None, data_dir: Path | None) -> "AbstractContextManager[Client]":
    """As `connect`, but on a data folder that has no daemon, one runs inside this process."""
    from evolutiond.client.discovery import address_once_started, environment_url
    from evolutiond.data_folder import DataFolder

    data = DataFolder(data_dir)
    if (environment_url() and not data_dir) or not data.path.is_dir() or address_once_started(data):
        return connect(data_dir)

    from evolutiond.cli.launcher import choose_config, local_client, require_store
    from evolutiond.cli.output import note

    require_store(config := choose_config(config), data)
    note(f"No daemon is running on {data.path}; reading what it has stored")
    return local_client(config, data)


@contextmanager
def connected(name: str, data_dir: Path | None) -> "Iterator[tuple[Client, str]]":
    """For a command that steers an experiment."""
    with connect(data_dir) as client:
        yield client, find_experiment(client, name, "unfinished")


@contextmanager
def looking_at(name: str, config: Path | None, data_dir: Path | None) -> "Iterator[tuple[Client, str]]":
    """For a command that changes nothing."""
    with reading(config, data_dir) as client:
        yield client, find_experiment(client, name)


def find_experiment(client: "Client", name: str, which: Literal["newest", "unfinished", "only"] = "newest") -> str:
    """A name that several have, as a module's runs do, can stand only for the newest. With `unfinished`, that one alone
    must be unfinished: if it has just ended, `cancel` is not to fall on an older one that was paused.
    """
    from evolutiond.cli.output import listed, note
    from evolutiond.client import ApiError
    from evolutiond.protocol import FINISHED

    if _WHOLE_ID.fullmatch(name):  # Spares reading the whole list.
        with suppress(ApiError):
            return client.experiment(name).id
    known = {each.id: (each.name, each.state) for each in client.experiments()}
    namesakes = [each for each in known if known[each][0] == name]
    if name in known or not namesakes:
        return find_id("experiment", name, known)
    if len(namesakes) == 1:
        return namesakes[0]
    unfinished = [each for each in namesakes if known[each][1] not in FINISHED]
    if which == "only" or (which == "unfinished" and unfinished != namesakes[-1:]):
        latest = listed([f"{each} ({known[each][1]})" for each in reversed(namesakes)])
        raise TaskError(f"{name!r} could be any of these, newest first; give its id: {latest}")
    note(f"Taking {namesakes[-1]}, the newest of {len(namesakes)} experiments named {name!r}")
    return namesakes[-1]


def _print_state(experiment: "Experiment", as_json: bool) -> None:
    from evolutiond.cli.output import print_json, say

    if as_json:
        print_json(experiment)
    else:
        say(f"{experiment.id} {experiment.state}")


def _print_report(report: "Report", as_json: bool) -> None:
    from evolutiond.cli.output import print_json, print_report

    (print_json if as_json else print_report)(report)
