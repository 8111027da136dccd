"""The command that generates text with an exported graft."""

import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evolutiond.cli.options import AsJson

DEFAULT_TEXTS = 8


def graft(
    folder: Annotated[Path, Argument(metavar="DIR", help="A graft's exported files.")],
    prompt: Annotated[str, Argument(metavar="PROMPT", help="The text to continue.")],
    states: Annotated[
        str | None,
        Option(metavar="FILE", help="A file of states, or - for one a line on standard input. Default: oscillators."),
    ] = None,
    every: Annotated[int, Option(min=1, help="Write a text after each so many states.")] = 50,
    texts: Annotated[
        int | None, Option(min=1, help=f"Stop after so many. Default: {DEFAULT_TEXTS}, or when --states ends.")
    ] = None,
    tokens: Annotated[int, Option(min=1, help="The most tokens in a text.")] = 16,
    selector: Annotated[bool, Option("--selector", help="Choose among the ungated model's samples.")] = False,
    chat: Annotated[bool, Option("--chat", help="Give the prompt as a user's message.")] = False,
    seed: Annotated[int, Option(min=0, max=2**62, help="For sampling, and for the oscillators' run.")] = 0,
    device: Annotated[str, Option(help="Such as cuda:0.")] = "cpu",
    as_json: AsJson = False,
) -> None:
    """Generate text from a stream of states, with an exported graft."""
    from evolutiond.cli import output
    from evolutiond.core.errors import TaskError
    from evolutiond.graft.states import read_lines, read_states
    from evolutiond.lm.hub import require_extra

    require_extra()
    from evolutiond.graft.live import Graft

    live = Graft(folder, device, seed)
    stream: Iterable[Any]
    if states is None:
        stream, texts = live.oscillators(), texts or DEFAULT_TEXTS
    elif states == "-":
        stream = read_lines(sys.stdin, "standard input", live.state_size)
    else:
        stream = read_states(Path(states), states, live.state_size)
    if not live.config.passed:
        output.note("This graft did not pass its acceptance tests.", "yellow")

    def written() -> Iterable[dict[str, Any]]:
        step = 0
        for step, state in enumerate(stream, 1):
            live.observe(state)
            if step % every == 0:
                text = live.write([{"role": "user", "content": prompt}] if chat else prompt, tokens, selector=selector)
                yield {"step": step, "text": text}
        if step < every:
            raise TaskError(f"the stream ended after {step} states, and --every is {every}")

    if as_json:
        output.print_json(islice(written(), texts))
    else:
        for each in islice(written(), texts):
            output.say(f"{each['step']:>6}  {output.one_line(each['text'], sys.maxsize)}")
