"""The commands for modules and their strategies."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evolutiond.cli import versions
from evolutiond.cli.arguments import find_id
from evolutiond.cli.manage import connect
from evolutiond.cli.options import AsJson, Assignments, DataDir, Force, Module, Out, OwnPaths, Task

if TYPE_CHECKING:
    from evolutiond.client import TaskFolder
    from evolutiond.core import modules

module = typer.Typer(name="module", help="Manage modules: tasks that live on between experiments.")
strategy = typer.Typer(name="strategy", help="List, add to, export and import what a module has learnt.")

File = Annotated[Path, typer.Argument(metavar="FILE", help="Strategies, as a .zip or a .json file.")]


@module.command()
def add(task: Task, data_dir: DataDir = None, assignments: Assignments = None, as_json: AsJson = False) -> None:
    """Make a module of a task. It takes the task's name; --set name=NAME gives another."""
    with connect(data_dir) as client:
        _print_module(client.modules.create(_read(task, assignments)), as_json)


@module.command()
def update(
    name: Module, task: Task, data_dir: DataDir = None, assignments: Assignments = None, as_json: AsJson = False
) -> None:
    """Replace a module's task, keeping what it has learnt."""
    from evolutiond.cli.output import note

    with connect(data_dir) as client:
        before = client.modules.get(name).task_digest
        updated = client.modules.update(name, _read(task, assignments))
    _print_module(updated, as_json)
    if updated.task_digest != before:
        note(f"Nothing has been scored on this task yet; `evolutiond sleep {name}` tries it now.")


@module.command("ls")
def list_modules(data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """List the modules."""
    from evolutiond.cli.listings import print_modules
    from evolutiond.cli.output import print_json

    with connect(data_dir) as client:
        (print_json if as_json else print_modules)(list(client.modules))


@module.command()
def show(name: Module, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Print a module, with its error signatures."""
    with connect(data_dir) as client:
        _print_module(client.modules.get(name), as_json)


@module.command()
def activate(name: Module, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Let sleep cycles evolve a module again."""
    with connect(data_dir) as client:
        _print_module(client.modules.activate(name), as_json)


@module.command()
def deactivate(name: Module, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Have sleep cycles pass over a module."""
    with connect(data_dir) as client:
        _print_module(client.modules.deactivate(name), as_json)


@module.command("export")
def export_champion(
    name: Module,
    out: Out = None,
    version: Annotated[int | None, typer.Option(min=1, help="Write this version, as applications get it.")] = None,
    force: Force = False,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Write the files of a module's champion, by default to MODULE-champion."""
    from evolutiond.cli.output import note, note_written, print_json

    with connect(data_dir) as client:
        if version:
            written = client.modules.export_version(name, version, out or f"{name}-{version}", force=force)
        else:
            if waiting := client.modules.get(name).waiting:
                note(
                    f"version {waiting} has passed its trial; `evolutiond module promote {name}` makes it the champion"
                )
            written = client.modules.export(name, out or f"{name}-champion", force=force)
    (print_json if as_json else note_written)(written)


@module.command("rm")
def delete_module(name: Module, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Delete a module, with its champion and strategies. Its experiments stay."""
    from evolutiond.cli.output import print_deleted

    with connect(data_dir) as client:
        client.modules.delete(name)
    print_deleted("name", name, as_json)


for command in (
    versions.versions,
    versions.promote,
    versions.reject,
    versions.retry,
    versions.rollback,
    versions.forget_inputs,
):
    module.command()(command)


@strategy.command("ls")
def list_strategies(name: Module, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """List a module's strategies, with their lessons."""
    from evolutiond.cli.listings import print_strategies
    from evolutiond.cli.output import print_json

    with connect(data_dir) as client:
        (print_json if as_json else print_strategies)(list(client.modules.strategies(name)))


@strategy.command("add")
def add_strategy(name: Module, paths: OwnPaths, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Hand a module your own version of its files. The next run scores it, and starts from it."""
    from evolutiond.cli.output import print_json, say
    from evolutiond.client.candidates import read_candidate

    with connect(data_dir) as client:
        files = read_candidate(paths, client.modules.champion(name).files)
        taken = client.modules.add_strategy(name, files)
    if as_json:
        print_json(taken)
    elif taken.added:
        say(f"Strategy {taken.added[0]} has your {', '.join(files)}; `evolutiond sleep {name}` scores it now.")
    else:
        say(f"The module has these files already, as strategy {taken.known[0]}.")


@strategy.command("export")
def export_strategies(
    name: Module, file: File, force: Force = False, data_dir: DataDir = None, as_json: AsJson = False
) -> None:
    """Write a module's strategies to a file, for another daemon."""
    from evolutiond.cli.output import count_strategies, print_json, say

    with connect(data_dir) as client:
        count = len(client.modules.export_strategies(name, file, force=force).strategies)
    if as_json:
        print_json({"file": file, "strategies": count})
    else:
        say(f"{count_strategies(count)} written to {file}")


@strategy.command("import")
def import_strategies(name: Module, file: File, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Add the strategies in a file to a module. Its next run starts from as many as fit its population."""
    from evolutiond.cli.output import count_strategies, print_json, say

    with connect(data_dir) as client:
        imported = client.modules.import_strategies(name, file)
    if as_json:
        print_json(imported)
    else:
        say(f"{count_strategies(len(imported.added))} added, {len(imported.known)} already known")


@strategy.command("rm")
def delete_strategy(
    name: Module,
    given: Annotated[str, typer.Argument(metavar="STRATEGY", help="A strategy's id, or the start of it.")],
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Delete a strategy that is not the champion."""
    from evolutiond.cli.output import print_deleted

    with connect(data_dir) as client:
        strategy_id = find_id("strategy", given, (each.id for each in client.modules.strategies(name)))
        client.modules.delete_strategy(name, strategy_id)
    print_deleted("id", strategy_id, as_json)


def _read(task: Path, assignments: list[str] | None) -> "TaskFolder":
    from evolutiond.cli.output import note_sent
    from evolutiond.client.tasks import parse_assignment, read_task

    task_folder = read_task(task, dict(map(parse_assignment, assignments or ())))
    note_sent(task_folder)
    return task_folder


def _print_module(found: "modules.Module", as_json: bool) -> None:
    from evolutiond.cli.listings import print_module
    from evolutiond.cli.output import print_json

    (print_json if as_json else print_module)(found)
