"""Follows an experiment: a bar on a terminal, and a line now and then anywhere else."""

import math
import time

from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from evolutiond.cli.options import Exit
from evolutiond.cli.output import err, note, number, one_line
from evolutiond.client import Client
from evolutiond.protocol import Experiment, Report

POLL_SECONDS = 0.25
LINE_SECONDS = 10


def follow(client: Client, experiment_id: str, *, quiet: bool = False, max_outage: float = math.inf) -> Report:
    """Until it has finished, needs an operator, or has waited `max_outage` seconds for an outage to end."""
    last_event, stage, reason, outage_began = 0, "", None, math.inf
    spent = False
    with _Display(quiet) as display:
        while True:
            experiment = client.experiment(experiment_id)
            if not spent and (spent := fraction_done(experiment) == 1):
                stage = "the budget is spent; finishing and confirming"
            for event in () if quiet else client.events(experiment_id, last_event, types=("stage", "warning")):
                last_event = event.id
                if event.type == "stage":
                    stage = str(event.data["stage"])
                elif event.type == "warning":
                    note(f"Warning: {event.data['message']}", "yellow")
            display.show(experiment, "waiting to retry" if experiment.retrying else stage)
            if experiment.retrying and experiment.error != reason:
                note(f"Paused, and retrying: {experiment.error}", "yellow")
            reason = experiment.error
            outage_began = min(outage_began, time.monotonic()) if experiment.retrying else math.inf
            at_work = experiment.state in ("queued", "running") or experiment.retrying
            if not at_work or time.monotonic() - outage_began >= max_outage:
                report = client.report(experiment_id)
                if (report.state, report.retrying) == (experiment.state, experiment.retrying):  # Or it has gone on.
                    return report
            time.sleep(POLL_SECONDS)


def exit_code(experiment: Experiment) -> Exit:
    return {"succeeded": Exit.OK, "paused": Exit.PAUSED}.get(experiment.state, Exit.FAILED)


def fraction_done(experiment: Experiment) -> float | None:
    """Of the limit that is nearest to being reached; None if the budget has only a target or patience."""
    if experiment.state == "succeeded":
        return 1.0
    budget = experiment.spec["budget"]
    return max((min(1.0, used / budget[name]) for name, used in experiment.usage if budget.get(name)), default=None)


class _Display:
    def __init__(self, quiet: bool) -> None:
        self._lines = not quiet and not err.is_terminal
        self._last_line = ("", -math.inf)
        self._progress = Progress(
            SpinnerColumn(),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
            console=err,
            expand=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=quiet or self._lines,
        )
        self._bar = self._progress.add_task("", total=None)

    def __enter__(self) -> "_Display":
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def show(self, experiment: Experiment, stage: str) -> None:
        stage = one_line(stage) if experiment.state == "running" or experiment.retrying else experiment.state
        parts = [f"generation {experiment.generation}", stage]
        if experiment.best_score is not None:
            parts.insert(1, f"{number(experiment.baseline_score)} -> {number(experiment.best_score)}")
        text, done = ", ".join(filter(None, parts)), fraction_done(experiment)
        self._progress.update(self._bar, description=text, total=None if done is None else 1.0, completed=done)
        last_stage, printed_at = self._last_line
        if self._lines and (stage != last_stage or time.monotonic() - printed_at >= LINE_SECONDS):
            self._last_line = (stage, time.monotonic())
            note(text if done is None else f"[{done:4.0%}] {text}")
