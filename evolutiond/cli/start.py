"""The commands that start from a task folder."""

import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evolutiond.cli import completion
from evolutiond.cli.options import AsJson, Assignments, Config, DataDir, Force, Task
from evolutiond.kinds import PACKAGES, template_folder

if TYPE_CHECKING:
    from evolutiond.client import Client
    from evolutiond.protocol import Experiment


def init(
    kind: Annotated[
        str, typer.Argument(metavar="KIND", help=f"One of: {', '.join(PACKAGES)}.", autocompletion=completion.kinds)
    ],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write.")],
    as_json: AsJson = False,
) -> None:
    """Write a small working task folder to start from."""
    from evolutiond.core.errors import TaskError

    if kind not in PACKAGES:
        raise TaskError(f"{kind!r} is not a kind; the kinds are {', '.join(PACKAGES)}")
    copy_task(template_folder(kind), folder, as_json)


def copy_task(source: Path, folder: Path, as_json: bool) -> None:
    from evolutiond.cli.output import note, note_written, print_json
    from evolutiond.core.errors import TaskError
    from evolutiond.shipped import shipped_files

    targets = {folder / name: path for name, path in shipped_files(source).items()}
    if taken := [target for target in targets if target.exists() or target.is_symlink()]:
        raise TaskError(f"{taken[0]} already exists, so nothing was written")
    for target, path in targets.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    (print_json if as_json else note_written)(list(targets))
    note(f"Next: evolutiond run {shlex.quote(str(folder))} --out champion", None)


def run(
    task: Task,
    config: Config = None,
    data_dir: DataDir = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write the champion's files.")] = None,
    force: Force = False,
    assignments: Assignments = None,
    max_outage: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for an endpoint that is away.")
    ] = 300,
    as_json: AsJson = False,
) -> None:
    """Run one task to its end. After an interruption, the same command resumes it."""
    from evolutiond.cli import output
    from evolutiond.cli.launcher import choose_config, local_client
    from evolutiond.cli.progress import exit_code
    from evolutiond.cli.runs import RESUME_HINT, Run
    from evolutiond.client.tasks import parse_assignment, read_task
    from evolutiond.core.errors import TaskError
    from evolutiond.data_folder import DataFolder

    task_folder = read_task(task, dict(map(parse_assignment, assignments or ())))
    if out is not None and out.exists() and not out.is_dir():
        raise TaskError(f"--out {out} is not a folder")
    if out is not None and out.exists() and any(out.iterdir()) and not force:
        output.note(f"{out} is not empty; without --force, nothing in it will be overwritten.", "yellow")
    output.note_sent(task_folder)
    folder = DataFolder(data_dir)
    with local_client(choose_config(config, task), folder) as client:
        this_run = Run(client, folder, task_folder)
        report = this_run.to_the_end(quiet=as_json, link=not as_json, max_outage=max_outage)
        if as_json:
            output.print_json(report)
            if report.error:
                output.note(report.error, "red")
        else:
            output.print_report(report)
        if report.state == "succeeded" and out is not None:
            try:
                output.note_written(client.export(report.id, out, force=force))
            except TaskError as error:
                raise TaskError(f"{error}\nThe result is kept: run again with --force or another --out.") from None
        elif report.champion_id is not None and not as_json:
            output.note_export(report.id, data_dir)
        if report.state == "paused":
            output.note(f"The experiment is paused. {RESUME_HINT}", "yellow")
        else:
            this_run.forget()
    raise typer.Exit(exit_code(report))


def submit(task: Task, data_dir: DataDir = None, assignments: Assignments = None, as_json: AsJson = False) -> None:
    """Send a task to a running daemon, and print the experiment's id."""
    from evolutiond.cli import output
    from evolutiond.client import Client
    from evolutiond.client.tasks import parse_assignment, read_task

    task_folder = read_task(task, dict(map(parse_assignment, assignments or ())))
    with Client.connect(data_dir) as client:
        output.note_sent(task_folder)
        print_submitted(client, client.submit(task_folder), data_dir, as_json)


def print_submitted(client: "Client", experiment: "Experiment", data_dir: Path | None, as_json: bool) -> None:
    from evolutiond.cli import output
    from evolutiond.data_folder import DataFolder

    if (local := DataFolder(data_dir).address()) and local.embedded and local.url == client.url:
        output.note(
            "This daemon ends with the command that started it; `evolutiond serve` goes on from there.", "yellow"
        )
    if as_json:
        output.print_json(experiment)
    else:
        output.say(experiment.id)
