"""The commands that steer a search: hints and hand-written candidates."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from evolutiond.cli.manage import connected, looking_at
from evolutiond.cli.options import AsJson, Config, DataDir, Exit, Id, OwnPaths
from evolutiond.core.errors import TaskError

if TYPE_CHECKING:
    from evolutiond.client import Client
    from evolutiond.core.records import Genome
    from evolutiond.core.steering import Steering

_POLL_SECONDS = 0.2


def hint(
    name: Id,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The advice, in quotes.", show_default=False)] = "",
    clear: Annotated[bool, typer.Option("--clear", help="Withdraw the hint that stands.")] = False,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Give the LLM a hint. It stands in every prompt until the next one."""
    from evolutiond.cli.output import print_json, say

    if bool(text.strip()) == clear:
        raise TaskError("give either a hint or --clear")
    with connected(name, data_dir) as (client, experiment_id):
        given = client.hint(experiment_id, text.encode(errors="replace").decode())
    if as_json:
        print_json(given)
    else:
        say("The hint is withdrawn." if clear else f"Hint {given.id} stands from the next prompt on.")


def candidate(
    name: Id,
    paths: OwnPaths,
    parent: Annotated[
        int | None, typer.Option(min=0, metavar="GENOME", help="The genome it starts from. Default: the champion.")
    ] = None,
    wait: Annotated[bool, typer.Option(help="Wait for its score, unless the experiment is paused.")] = True,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Hand in a candidate of your own. It is evaluated next, and judged as any other.

    Between a module's runs, `evolutiond strategy add` takes one for the next run.
    """
    from evolutiond.cli.output import number, print_json, say
    from evolutiond.client import ApiError
    from evolutiond.client.candidates import read_candidate

    with connected(name, data_dir) as (client, experiment_id):
        if refusal := client.controls(experiment_id).candidate:
            raise TaskError(refusal + _instead(client, name))
        evolved: list[str] = []
        with suppress(ApiError):  # The start is on record from the first round on.
            evolved = list(client.genome(experiment_id, 0).files)
        handed = client.hand_in(experiment_id, read_candidate(paths, evolved), parent=parent)
        handed, genome = _await_outcome(client, experiment_id, handed) if wait else (handed, None)
    if as_json:
        print_json({**dict(handed), "outcome": genome})
    elif genome is None:
        say(f"Candidate {handed.id} is stored, and waits for its evaluation; `evolutiond steering` shows it.")
    elif genome.score is None:
        say(f"Genome {genome.id}: {genome.status}\n{genome.reason}")
    else:
        say(f"Genome {genome.id} scores {number(genome.score)}.")
    raise typer.Exit(Exit.FAILED if genome and genome.score is None else Exit.OK)


def steering(name: Id, config: Config = None, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """List the hints and candidates that an experiment was given."""
    from evolutiond.cli.output import print_json, print_table

    def content(each: "Steering") -> str:
        if each.type == "hint":
            return each.text or "(withdrawn)"
        return f"{'a child' if each.genome is None else f'genome {each.genome}, a child'} of genome {each.parent}"

    with looking_at(name, config, data_dir) as (client, experiment_id):
        given = list(client.steering(experiment_id))
    if as_json:
        print_json(given)
    else:
        rows = ((str(each.id), each.type, "applied" if each.applied else "waiting", content(each)) for each in given)
        print_table(("id", "type", "state", "content"), rows)


def _instead(client: "Client", name: str) -> str:
    is_module = any(module.name == name for module in client.modules)
    return f". For the module's next run, use `evolutiond strategy add {name} PATH`" if is_module else ""


def _await_outcome(client: "Client", experiment_id: str, handed: "Steering") -> "tuple[Steering, Genome | None]":
    """Without a genome if the experiment comes to rest first."""
    while True:
        at_work = client.experiment(experiment_id).state in ("queued", "running")
        handed = next(client.steering(experiment_id, after=handed.id - 1))
        if handed.genome is not None and (genome := client.genome(experiment_id, handed.genome)).status != "pending":
            return handed, genome
        if not at_work:
            return handed, None
        time.sleep(_POLL_SECONDS)
