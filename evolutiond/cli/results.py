"""The commands that take results elsewhere: to a file, to the browser, or beside other experiments'."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from evolutiond.cli import completion
from evolutiond.cli.arguments import target_file
from evolutiond.cli.manage import connect, find_experiment, looking_at, reading
from evolutiond.cli.options import AsJson, Config, DataDir, Force, Id, Out


class Axis(StrEnum):
    EVALUATIONS = "evaluations"
    GENERATIONS = "generations"
    SECONDS = "seconds"
    LLM_CALLS = "llm_calls"
    COST = "cost"


def export(
    name: Id,
    folder: Annotated[Path | None, typer.Argument(metavar="DIR", help="The same as --out.")] = None,
    out: Out = None,
    genome: Annotated[int | None, typer.Option(min=0, metavar="N", help="This genome, and not the champion.")] = None,
    force: Force = False,
    config: Config = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Write the champion's files, or any genome's, to a folder.

    By default the folder is named by the id. This needs no running daemon.
    """
    from evolutiond.cli.output import note_written, print_json

    with looking_at(name, config, data_dir) as (client, experiment_id):
        default = experiment_id if genome is None else f"{experiment_id}-{genome}"
        written = client.export(experiment_id, out or folder or default, genome=genome, force=force)
    (print_json if as_json else note_written)(written)


def report(
    name: Id,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write it. Default: ID.html.")] = None,
    force: Force = False,
    config: Config = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Write an experiment's report as one HTML file to share.

    This needs no running daemon.
    """
    from evolutiond.cli.output import note_written, print_json

    with looking_at(name, config, data_dir) as (client, experiment_id):
        file = target_file(out or Path(), f"{experiment_id}.html", force)
        file.write_bytes(client.report_html(experiment_id))
    (print_json if as_json else note_written)([file])


def overlay(
    names: Annotated[
        list[str], typer.Argument(metavar="ID", help="The experiments.", autocompletion=completion.experiments)
    ],
    by: Annotated[Axis, typer.Option(help="What to hold equal.")] = Axis.EVALUATIONS,
    rows: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="How many points to show.")] = 10,
    config: Config = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Set experiments' best scores side by side, at equal spending."""
    from evolutiond.cli.output import number, one_line, print_json, print_table

    with reading(config, data_dir) as client:
        found = client.overlay([find_experiment(client, name) for name in names], by=by.value, points=rows)
    if as_json:
        print_json(found)
        return
    table = [
        ["id", *(each.id for each in found.experiments)],
        ["start", *(number(each.baseline_score) for each in found.experiments)],
        *([number(row.spent), *map(number, row.best_scores)] for row in found.rows),
        ["champion", *(number(each.best_score) for each in found.experiments)],
    ]
    print_table((by.value, *(one_line(each.name, 40) for each in found.experiments)), table)


def dashboard(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ID",
            help="An experiment to show, or several to overlay.",
            autocompletion=completion.experiments,
        ),
    ] = None,
    open_it: Annotated[bool, typer.Option("--open", help="Open the link in your browser too.")] = False,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Print a fresh link that signs a browser in to the dashboard, once."""
    import webbrowser

    from evolutiond.cli.output import print_json, say

    with connect(data_dir) as client:
        ids = [find_experiment(client, name) for name in names or ()]
        page = "/" if not ids else f"/experiments/{ids[0]}" if len(ids) == 1 else f"/compare?id={'&id='.join(ids)}"
        link = client.tokens.sign_in_link(page)
    if as_json:
        print_json({"url": link})
    else:
        say(link)
    if open_it:
        webbrowser.open(link)
