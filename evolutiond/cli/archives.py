"""The commands that show how a search decides: fitness terms, the diversity mandate and the archives."""

from collections.abc import Callable
from typing import Annotated

import typer

from evolutiond.cli import completion
from evolutiond.cli.manage import find_experiment, looking_at, reading
from evolutiond.cli.options import AsJson, Config, DataDir, Force, Id, Out
from evolutiond.core.errors import TaskError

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


def genomes(name: Id, config: Config = None, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """List an experiment's genomes, with the terms of their fitness."""
    from evolutiond.cli.genome_table import print_genomes
    from evolutiond.cli.output import print_json

    with looking_at(name, config, data_dir) as (client, experiment_id):
        (print_json if as_json else print_genomes)(client.genomes(experiment_id))


def diversity(name: Id, config: Config = None, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Print the state of an experiment's diversity mandate, and its diversity archive."""
    from evolutiond.cli.listings import print_diversity
    from evolutiond.cli.output import print_json

    with looking_at(name, config, data_dir) as (client, experiment_id):
        (print_json if as_json else print_diversity)(client.diversity(experiment_id))


def _archive_command(archive: str, called: str) -> Callable[..., None]:
    def command(
        name: Owner,
        module: OfModule = False,
        export: Entry = None,
        out: Out = None,
        force: Force = False,
        config: Config = None,
        data_dir: DataDir = None,
        as_json: AsJson = False,
    ) -> None:
        from evolutiond.cli.listings import print_archive
        from evolutiond.cli.output import note_written, print_json

        if out and export is None:
            raise TaskError("--out needs --export ENTRY, with an id from the list")
        with reading(config, data_dir) as client:
            calls = client.modules if module else client
            owner = name if module else find_experiment(client, name)
            if export is None:
                entries = list(calls.innovations(owner) if archive == "innovations" else calls.stepping_stones(owner))
                (print_json if as_json else print_archive)(entries)
                return
            written = calls.export_entry(owner, archive, export, out or f"{owner}-{export}", force=force)
        (print_json if as_json else note_written)(written)

    command.__name__ = called
    command.__doc__ = f"List the {archive.replace('-', ' ')} of an experiment or a module, or write the files of one."
    return command


stones = _archive_command("stepping-stones", "stones")
innovations = _archive_command("innovations", "innovations")
