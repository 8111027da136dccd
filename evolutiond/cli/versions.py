"""The commands for a module's versions and challengers."""

from typing import TYPE_CHECKING, Annotated

import typer

from evolutiond.cli.manage import connect
from evolutiond.cli.options import AsJson, DataDir, Module

if TYPE_CHECKING:
    from evolutiond.client import Client
    from evolutiond.core import modules
    from evolutiond.core.versions import Version

Number = Annotated[int, typer.Argument(metavar="VERSION", min=1, help="A version's number.")]
Reason = Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Why. The next run's prompts say so.")]


def versions(
    name: Module,
    number: Annotated[int | None, typer.Argument(metavar="VERSION", min=1, help="Show its evidence.")] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """List a module's champion, earlier champions and challengers, or show one with its verdict."""
    from evolutiond.cli.output import print_json

    with connect(data_dir) as client:
        if number is not None:
            _show(client, name, client.modules.version(name, number), as_json)
        elif as_json:
            print_json(list(client.modules.versions(name)))
        else:
            _print_versions(client.modules.get(name), list(client.modules.versions(name)))


def promote(
    name: Module,
    number: Annotated[int | None, typer.Argument(metavar="VERSION", min=1, help="Default: the one that waits.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Promote a version that has not passed.")] = False,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Make a challenger the champion. Applications then run it, outside the sandbox."""
    with connect(data_dir) as client:
        _show(client, name, client.modules.promote(name, number, force=force), as_json)


def reject(
    name: Module, number: Number, reason: Reason = None, data_dir: DataDir = None, as_json: AsJson = False
) -> None:
    """Turn a challenger away."""
    with connect(data_dir) as client:
        _show(client, name, client.modules.reject(name, number, reason), as_json)


def retry(
    name: Module,
    number: Number,
    wait: Annotated[bool, typer.Option(help="Wait for the verdict. Ctrl-C leaves the trial running.")] = True,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Have a challenger tried again, against today's champion and by today's limits."""
    from evolutiond.cli.output import note

    with connect(data_dir) as client:
        version = client.modules.retry(name, number)
        if wait:
            note(f"Version {number} is on trial")
            version = client.modules.wait(name, number)
        _show(client, name, version, as_json)


def rollback(name: Module, reason: Reason = None, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Restore the champion before, and quarantine today's."""
    with connect(data_dir) as client:
        _show(client, name, client.modules.rollback(name, reason), as_json)


def forget_inputs(name: Module, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Forget the calls that applications have sampled for a module's trials."""
    from evolutiond.cli.output import print_json, say

    with connect(data_dir) as client:
        count = client.modules.get(name).mirrored_inputs
        client.modules.forget_inputs(name)
    if as_json:
        print_json({"forgotten": count})
    else:
        say(f"mirrored inputs forgotten: {count}")


def _show(client: "Client", name: str, version: "Version", as_json: bool) -> None:
    from evolutiond.cli.output import number, print_json, print_table, say

    if as_json:
        print_json(version)
        return
    _print_versions(client.modules.get(name), [version])
    if verdict := version.verdict:
        say(f"\nAgainst version {verdict.against}:\n" if verdict.against else "")
        words = {True: "passed", False: "missed", None: "-"}
        rows = [
            (each.measure, words[each.passed], number(each.champion), number(each.challenger), each.detail)
            for each in verdict.checks
        ]
        print_table(("measure", "verdict", "champion", "challenger", "detail"), rows, 400)
        if version.state == "rejected" and not verdict.passed:
            say("\n`evolutiond module retry` tries it again, by the limits of the module's [promotion] table.")


def _print_versions(module: "modules.Module", found: "list[Version]") -> None:
    from evolutiond.cli.listings import marked_score
    from evolutiond.cli.output import number, print_table

    def remark(version: "Version") -> str:
        if version.state == "trial" and version.trial:
            return f"in experiment {version.trial.experiment}"
        if version.state == "passed" and version.verdict and not version.verdict.holds_for(module):
            return "passed on an earlier task; needs `evolutiond module retry`"
        return "waits for `evolutiond module promote`" if version.state == "passed" else version.reason or ""

    rows = [
        (
            str(each.number),
            each.state,
            f"{(each.changed_at or each.promoted_at or each.created_at).astimezone():%Y-%m-%d %H:%M}",
            marked_score(each.score, stale=each.is_stale(module)),
            str(each.health.errors),
            number(each.health.quality),
            remark(each),
        )
        for each in found
    ]
    print_table(("version", "state", "since", "score", "errors", "quality", "remark"), rows, 400)
