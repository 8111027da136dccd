"""Printing. Results go to standard output and all else to standard error; no text is ever taken as markup."""

import json
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from rich.console import Console

from evolutiond.cli.tables import lay_out
from evolutiond.client import TaskFolder
from evolutiond.protocol import Experiment, Report

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_LISTED = 30
_SHOWN_SAMPLES = 6


def plain(text: str) -> str:
    """Spells out the characters that a terminal would obey."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, length: int = 200) -> str:
    line = " ".join((text if text.isprintable() else plain(text)).split())
    return line if len(line) <= length else line[: length - 3] + "..."


def say(text: str, style: str | None = None) -> None:
    out.print(plain(text), style=style, soft_wrap=True)


def note(text: str, style: str | None = "dim") -> None:
    err.print(plain(text), style=style, soft_wrap=True)


def print_json(value: Any) -> None:
    """A list gets a line for each item, which is printed as it comes."""
    if not isinstance(value, list | Iterator):
        print(json.dumps(to_jsonable_python(value), indent=2), flush=True)
        return
    opening = "["
    for item in value:
        sys.stdout.write(f"{opening}\n  {json.dumps(to_jsonable_python(item))}")
        opening = ","
    print("[]" if opening == "[" else "\n]", flush=True)


def print_deleted(key: str, name: str, as_json: bool) -> None:
    if as_json:
        print_json({key: name, "deleted": True})
    else:
        say(f"{name} deleted")


def count_strategies(count: int) -> str:
    return f"{count} {'strategy' if count == 1 else 'strategies'}"


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.6g}"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], cell_length: int = 200) -> None:
    heading, body = lay_out(out, headings, [[one_line(cell, cell_length) for cell in row] for row in rows])
    say(heading, "bold")
    print(body, file=out.file, flush=True)


def state_of(experiment: Experiment) -> str:
    if experiment.challenger_passed is not None:
        return "passed" if experiment.challenger_passed else "rejected"
    return f"{experiment.state} (retrying)" if experiment.retrying else experiment.state


def print_experiments(experiments: Iterable[Experiment]) -> None:
    rows = (
        (each.id, each.name, each.kind, state_of(each), str(each.generation), str(each.evaluations), *scores)
        for each in experiments
        for scores in [(number(each.baseline_score), number(each.best_score))]
    )
    print_table(("id", "name", "kind", "state", "gen", "evals", "baseline", "best"), rows)


def print_report(report: Report) -> None:
    usage = report.usage
    spent = [f"{usage.generations} generations", f"{usage.evaluations} evaluations", f"{usage.seconds:.0f} s"]
    if usage.llm_calls:
        spent += [f"{usage.llm_calls} LLM calls", f"{usage.llm_tokens} tokens"]
    if usage.cost:
        spent.append(f"cost {usage.cost:.4g}")
    say(f"{one_line(report.name)} ({report.kind}, {report.id}): {state_of(report)}", "bold")
    say(", ".join(spent))
    if report.error:
        say(report.error, "red" if report.state == "failed" else "yellow")
    measures = [(each.measure, each.before, each.after) for each in report.summary]
    if not measures and report.champion_id is not None:
        measures = [("score", report.baseline_score, report.best_score)]
    if measures:
        say("")
        print_table(("measure", "before", "after"), ((name, *map(number, values)) for name, *values in measures))
    if samples := report.samples[:_SHOWN_SAMPLES]:
        say("")
        print_table(("prompt", "before", "after"), ((each.prompt, each.before, each.after) for each in samples))
    if report.verdict:
        say(f"\n{report.verdict}", "bold")


def note_sent(task: TaskFolder) -> None:
    for line in task.notes:
        note(line, None)
    note(f"Sending {listed(list(task.files)) or 'no files'}")
    if task.skipped:
        note(f"Skipping {listed([f'{path} ({reason})' for path, reason in task.skipped.items()])}")
    if task.blanked:
        note(f"Blanked an api_key in {listed(task.blanked)}", "yellow")


def note_written(paths: Sequence[Path]) -> None:
    note(f"Wrote {listed([str(path) for path in paths]) or 'nothing: the champion has no files'}", None)


def note_export(experiment_id: str, data_dir: Path | None) -> None:
    where = f" --data-dir {shlex.quote(str(data_dir))}" if data_dir else ""
    note(f"To get the champion's files: evolutiond export {experiment_id} --out DIR{where}")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
