"""The commands for sleep cycles and their schedules."""

from typing import TYPE_CHECKING, Annotated

import typer

from evolutiond.cli import completion
from evolutiond.cli.arguments import budget_of, find_id, seconds_of, span_of
from evolutiond.cli.manage import connect
from evolutiond.cli.options import AsJson, DataDir, Exit

if TYPE_CHECKING:
    from evolutiond.client import Client
    from evolutiond.core.cycles import Cycle

cycle = typer.Typer(name="cycle", help="Look at sleep cycles, or cancel one.")
schedule = typer.Typer(name="schedule", help="Have the daemon start sleep cycles by itself.")

CycleId = Annotated[
    str, typer.Argument(metavar="ID", help="A sleep cycle's id, or the start of it.", autocompletion=completion.cycles)
]
CycleOrNewest = Annotated[
    str | None, typer.Argument(metavar="ID", help="Default: the newest.", autocompletion=completion.cycles)
]
Name = Annotated[str, typer.Argument(metavar="NAME", help="A schedule's name.", autocompletion=completion.schedules)]
Modules = Annotated[
    list[str] | None,
    typer.Argument(metavar="MODULE", help="Default: every active module.", autocompletion=completion.modules),
]
Limits = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="budget.KEY=VALUE", help="A limit for the whole cycle, such as budget.seconds=3600."),
]


def sleep(
    modules: Modules = None,
    limits: Limits = None,
    wait: Annotated[bool, typer.Option(help="Wait for the end. Ctrl-C leaves the cycle running.")] = True,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Run a sleep cycle now: evolve each module, and consolidate what it has learnt."""
    from evolutiond.cli.output import note

    budget = budget_of(limits)
    with connect(data_dir) as client:
        found = client.cycles.start(modules or None, budget)
        if wait:
            note(f"Started sleep cycle {found.id}")
            found = client.cycles.wait(found.id) if as_json else _follow(client, found)
    _print_cycle(found, as_json)
    raise typer.Exit(Exit.FAILED if found.state in ("failed", "cancelled") else Exit.OK)


@cycle.command("ls")
def list_cycles(data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """List the sleep cycles."""
    from evolutiond.cli.listings import print_cycles
    from evolutiond.cli.output import print_json

    with connect(data_dir) as client:
        (print_json if as_json else print_cycles)(list(client.cycles))


@cycle.command()
def show(given: CycleOrNewest = None, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Print what a sleep cycle did for each module."""
    from evolutiond.core.errors import TaskError

    with connect(data_dir) as client:
        found = client.cycles.newest() if given is None else client.cycles.get(_find(client, given))
    if found is None:
        raise TaskError("there has been no sleep cycle; `evolutiond schedule ls` shows when the next is due")
    _print_cycle(found, as_json)


@cycle.command()
def cancel(given: CycleId, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """End a sleep cycle. What its run has found so far is kept."""
    with connect(data_dir) as client:
        _print_cycle(client.cycles.wait(client.cycles.cancel(_find(client, given)).id), as_json)


@schedule.command("set")
def set_schedule(
    name: Name,
    modules: Modules = None,
    cron: Annotated[str | None, typer.Option(metavar="LINE", help='Five fields, such as "0 3 * * mon-fri".')] = None,
    every: Annotated[str | None, typer.Option(metavar="SPAN", help="An interval, such as 30m or 6h.")] = None,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The zone of --cron, such as Europe/Paris.")] = "UTC",
    limits: Limits = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Add a schedule, or replace the one of this name."""
    from evolutiond.cli.listings import print_schedules
    from evolutiond.cli.output import print_json
    from evolutiond.core.cycles import YEAR_SECONDS
    from evolutiond.core.errors import TaskError

    if (cron is None) == (every is None):
        raise TaskError("give either --cron or --every")
    if cron and modules and len(cron.split()) == 1 and not cron.strip().startswith("@"):
        raise TaskError(f'--cron got only {cron[:80]!r}; put the whole line in quotes, as in --cron "0 3 * * *"')
    seconds, budget = None if every is None else seconds_of(every), budget_of(limits)
    if seconds is not None and not 1 <= seconds <= YEAR_SECONDS:
        raise TaskError(f"--every must be from 1s to {span_of(YEAR_SECONDS)}")
    with connect(data_dir) as client:
        stored = client.schedules.put(
            name, cron=cron, every_seconds=seconds, timezone=timezone, modules=modules or None, budget=budget
        )
    if as_json:
        print_json(stored)
    else:
        print_schedules([stored])


@schedule.command("ls")
def list_schedules(data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """List the schedules, and when each is next due."""
    from evolutiond.cli.listings import print_schedules
    from evolutiond.cli.output import print_json

    with connect(data_dir) as client:
        (print_json if as_json else print_schedules)(list(client.schedules))


@schedule.command("rm")
def delete_schedule(name: Name, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Delete a schedule."""
    from evolutiond.cli.output import print_deleted

    with connect(data_dir) as client:
        client.schedules.delete(name)
    print_deleted("name", name, as_json)


def _follow(client: "Client", found: "Cycle") -> "Cycle":
    """Says when each run begins."""
    from contextlib import suppress

    from evolutiond.cli.output import note

    announced: set[str | None] = {None}
    while found.finished_at is None:
        with suppress(TimeoutError):
            client.cycles.wait(found.id, timeout=1)
        found = client.cycles.get(found.id)
        for run in found.runs:
            if run.state == "running" and run.experiment not in announced:
                announced.add(run.experiment)
                note(f"Evolving {run.module}; `evolutiond watch {run.experiment}` shows its progress")
    return found


def _find(client: "Client", given: str) -> str:
    return find_id("sleep cycle", given, (each.id for each in client.cycles))


def _print_cycle(found: "Cycle", as_json: bool) -> None:
    from evolutiond.cli.listings import print_cycle
    from evolutiond.cli.output import print_json

    (print_json if as_json else print_cycle)(found)
