"""The `evolutiond` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from evolutiond.cli import (
    archives,
    backups,
    cycles,
    demo,
    doctor,
    examples,
    grafts,
    manage,
    models,
    modules,
    results,
    serve,
    start,
    steering,
    telemetry,
    tokens,
)
from evolutiond.cli.options import EXIT_MEANINGS, Exit

app = typer.Typer(
    name="evolutiond",
    help="Evolves source code and LoRA adapters.\n\nTry `evolutiond demo`. For a task of your own: "
    "`evolutiond init code my-task`, then `evolutiond run my-task`. `evolutiond serve` runs the daemon.",
    epilog="\b\nExit codes:\n" + "\n".join(f"{code:5d}  {meaning}" for code, meaning in EXIT_MEANINGS.items()),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)

for command in (
    demo.demo,
    start.init,
    start.run,
    serve.serve,
    doctor.doctor,
    results.dashboard,
    start.submit,
    manage.ls,
    manage.show,
    manage.watch,
    manage.pause,
    manage.resume,
    manage.cancel,
    manage.rm,
    steering.hint,
    steering.candidate,
    steering.steering,
    results.export,
    results.report,
    results.overlay,
    telemetry.telemetry,
    archives.genomes,
    archives.diversity,
    archives.stones,
    archives.innovations,
    cycles.sleep,
    backups.backup,
    backups.restore,
    models.basin,
    models.compare,
    grafts.graft,
):
    app.command()(command)
for group in (examples.example, modules.module, modules.strategy, cycles.cycle, cycles.schedule, tokens.token):
    app.add_typer(group, no_args_is_help=True)
for each in (app, *(group.typer_instance for group in app.registered_groups if group.typer_instance)):
    for info in each.registered_commands:  # A first sentence is wrapped in the list if it is given, and else cut off.
        info.short_help = (info.callback.__doc__ or "").partition("\n")[0].partition(". ")[0].rstrip(".") + "."


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("evolutiond"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def _start_quickly() -> None:
    """Most of a command's time goes to imports."""
    gc.set_threshold(5_000, 100, 100)  # They leave no garbage, so each object is looked at only once.
    atexit.register(gc.freeze)  # Nor is there any to look for on the way out.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]  # httpx's own command, which it can do without.


def main() -> None:
    _start_quickly()
    try:
        app(prog_name="evolutiond")
    except Exception as error:
        from evolutiond.cli.output import note
        from evolutiond.client import ApiError, Unreachable
        from evolutiond.core.errors import TaskError

        if not isinstance(error, TaskError | ApiError | Unreachable | OSError):
            sys.excepthook(type(error), error, error.__traceback__)
            sys.exit(Exit.BUG)
        note(f"error: {error}", "red")
        sys.exit(Exit.UNREACHABLE if isinstance(error, Unreachable) else Exit.REFUSED)
