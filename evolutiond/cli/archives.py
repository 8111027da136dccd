"""The commands that show how a search decides: fitness terms, the diversity mandate and the archives."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evolutiond.cli import completion
from evolutiond.cli.manage import connect, connected
from evolutiond.cli.options import AsJson, DataDir, Force, Id, Out
from evolutiond.core.errors import TaskError

if TYPE_CHECKING:
    from evolutiond.client import Client
    from evolutiond.client.modules import Modules

Owner = Annotated[
    str,
    typer.Argument(
        metavar="ID", help="An experiment or, with --module, a module.", autocompletion=completion.experiments
    ),
]
OfModule = Annotated[bool, typer.Option("--module", help="Show what this module keeps for its next run.")]
Entry = Annotated[
    str | None, typer.Option("--export", metavar="ENTRY", help="Write the files of the entry with this id.")
]


def genomes(name: Id, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """List an experiment's genomes, with the terms of their fitness."""
    from evolutiond.cli.genome_table import print_genomes
    from evolutiond.cli.output import print_json

    with connected(name, data_dir, newest=True) as (client, experiment_id):
        (print_json if as_json else print_genomes)(client.genomes(experiment_id))


def diversity(name: Id, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Print the state of an experiment's diversity mandate, and its diversity archive."""
    from evolutiond.cli.listings import print_diversity
    from evolutiond.cli.output import print_json

    with connected(name, data_dir, newest=True) as (client, experiment_id):
        (print_json if as_json else print_diversity)(client.diversity(experiment_id))


def stones(
    name: Owner,
    module: OfModule = False,
    export: Entry = None,
    out: Out = None,
    force: Force = False,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """List the stepping stones of an experiment or a module, or write the files of one."""
    _show_archive("stepping-stones", name, module, export, out, force, data_dir, as_json)


def innovations(
    name: Owner,
    module: OfModule = False,
    export: Entry = None,
    out: Out = None,
    force: Force = False,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """List the innovations of an experiment or a module, or write the files of one."""
    _show_archive("innovations", name, module, export, out, force, data_dir, as_json)


def _show_archive(
    archive: str,
    name: str,
    module: bool,
    export: str | None,
    out: Path | None,
    force: bool,
    data_dir: Path | None,
    as_json: bool,
) -> None:
    from evolutiond.cli.listings import print_archive
    from evolutiond.cli.output import note_written, print_json

    if out and export is None:
        raise TaskError("--out needs --export ENTRY, with an id from the list")
    with _owner(name, module, data_dir) as (calls, owner):
        if export is None:
            entries = list(calls.innovations(owner) if archive == "innovations" else calls.stepping_stones(owner))
            (print_json if as_json else print_archive)(entries)
            return
        written = calls.export_entry(owner, archive, export, out or f"{owner}-{export}", force=force)
    (print_json if as_json else note_written)(written)


@contextmanager
def _owner(name: str, module: bool, data_dir: Path | None) -> "Iterator[tuple[Client | Modules, str]]":
    if module:
        with connect(data_dir) as client:
            yield client.modules, name
    else:
        with connected(name, data_dir, newest=True) as found:
            yield found
