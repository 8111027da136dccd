"""The commands that save and restore the whole store."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evolutiond.cli.arguments import target_file
from evolutiond.cli.manage import connect, reading
from evolutiond.cli.options import AsJson, Config, DataDir, Force


def backup(
    out: Annotated[Path, Argument(metavar="FILE", help="The zip to write, or a folder for one named by the time.")],
    force: Force = False,
    config: Config = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Save the whole store to one file. Experiments go on meanwhile.

    This needs no running daemon.
    """
    from evolutiond.cli.output import note_written, print_json

    file = target_file(out, time.strftime("evolutiond-%Y%m%dT%H%M%SZ.zip", time.gmtime()), force)
    with reading(config, data_dir) as client:
        client.backups.save(file)
    (print_json if as_json else note_written)([file])


def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="What `evolutiond backup` wrote.")],
    replace: Annotated[bool, Option("--replace", help="Allow the loss of all that the store holds.")] = False,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Make a running daemon's store what it was at a backup."""
    from evolutiond.cli.output import print_json, say

    with connect(data_dir) as client:
        client.backups.restore(file, replace=replace)
        experiments = list(client.experiments())
        if as_json:
            print_json(experiments)
            return
        counts = {
            "experiments": len(experiments),
            "of which go on running": sum(each.state in ("queued", "running") or each.retrying for each in experiments),
            "modules": len(list(client.modules)),
            "schedules": len(list(client.schedules)),
        }
    say(f"Restored {file}\n" + "\n".join(f"{count:7,}  {what}" for what, count in counts.items()))
