"""The command that exports an experiment's telemetry."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from evolutiond.cli.arguments import target_file
from evolutiond.cli.manage import looking_at
from evolutiond.cli.options import AsJson, Config, DataDir, Force, Id
from evolutiond.core.errors import TaskError
from evolutiond.core.exports import Format, Table

_STANDARD_OUTPUT = Path("-")


def telemetry(
    name: Id,
    table: Annotated[
        Table, typer.Argument(metavar="TABLE", help="One of genomes, generations and events.")
    ] = "genomes",
    given_format: Annotated[Format | None, typer.Option("--format", help="Default: by FILE's suffix, or csv.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write it, or - for a pipe. Default: TABLE-ID.FORMAT.")
    ] = None,
    force: Force = False,
    config: Config = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Write an experiment's genomes, generations or events as CSV or JSON Lines.

    This needs no running daemon.
    """
    from evolutiond.cli.output import note_written, print_json
    from evolutiond.client.archives import whole_file

    file_format: Format = given_format or ("jsonl" if out and out.suffix.lower() in (".jsonl", ".ndjson") else "csv")
    if out == _STANDARD_OUTPUT and (as_json or sys.stdout.isatty()):  # Programs' output may hold terminal escapes.
        raise TaskError("`--out -` is for a pipe or a redirection, and does not go with --json")
    with looking_at(name, config, data_dir) as (client, experiment_id):
        if out == _STANDARD_OUTPUT:
            client.telemetry.export(experiment_id, table, sys.stdout.buffer, file_format)
            return
        file = target_file(out or Path(), f"{table}-{experiment_id}.{file_format}", force)
        with whole_file(file) as opened:
            client.telemetry.export(experiment_id, table, opened, file_format)
    (print_json if as_json else note_written)([file])
