"""Times a candidate against the starting program, and credits it only with what the timings prove."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evolutiond.core.records import Json
from evolutiond.programs.outcome import Outcome, storable
from evolutiond.programs.pipeline.gates import stage_failure
from evolutiond.programs.pipeline.results import Leaf, difference
from evolutiond.programs.pipeline.spec import SPEEDUP, Benchmark
from evolutiond.programs.trial import Trial

_RESAMPLES = 2000
_COMPARED_ROUNDS = 5


class _Timing(NamedTuple):
    seconds: float
    result: list[Leaf]


class _Failed(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def measure(trial: Trial, benchmark: Benchmark, *, same_results: bool) -> Outcome:
    """Every timing has its own process and folder, so a candidate cannot slow its reference down."""
    try:
        metrics = _rounds(trial, benchmark, _COMPARED_ROUNDS if same_results else 0)
    except _Failed as failed:
        return failed.outcome
    return Outcome(status="scored", score=metrics[SPEEDUP], metrics=metrics)


def _rounds(trial: Trial, benchmark: Benchmark, compared: int) -> dict[str, float]:
    rng = np.random.default_rng(trial.seed)
    own: list[float] = []
    reference: list[float] = []
    for index in range(benchmark.rounds):
        arguments = {
            **benchmark.model_dump(include={"workload", "build"}),
            "program": trial.program,
            "seeds": rng.integers(2**31, size=benchmark.warmup + 1).tolist(),
            "with_result": index < compared,
        }
        if trial.is_start:  # It shows that the workload runs, and is as fast as itself.
            seconds = _time(trial, arguments, start=False).seconds
            return {SPEEDUP: 1.0, "seconds": seconds, "reference_seconds": seconds}
        order = (True, False) if index % 2 else (False, True)  # Going first may help or hurt.
        timings = {start: _time(trial, arguments, start=start) for start in order}
        expected = timings[True].result
        if differs := difference(timings[False].result, expected):
            if not difference(_time(trial, arguments, start=True).result, expected):
                raise _Failed(Outcome(status="invalid", reason=storable(f"benchmark: the workload's {differs}")))
            compared = 0  # The start does not agree with itself.
        own.append(timings[False].seconds)
        reference.append(timings[True].seconds)
    return compare(own, reference, rng)


def _time(trial: Trial, arguments: Json, *, start: bool) -> _Timing:
    run = trial.run("pipeline.tools:time_workload", arguments, start=start, imports=True)
    if run.status != "ok":
        raise _Failed(stage_failure("benchmark of the starting program" if start else "benchmark", run))
    match run.value:
        case {"seconds": float(seconds), "result": list(result)} if 0 < seconds < math.inf:
            return _Timing(seconds, result)
    raise _Failed(Outcome(status="invalid", reason="benchmark: the workload took no measurable time"))


def compare(own: Sequence[float], reference: Sequence[float], rng: np.random.Generator) -> dict[str, float]:
    """The speed-up is the point of the 95% interval that is nearest to 1, so it is exactly 1 for mere noise."""
    logs = np.log(reference) - np.log(own)
    means = rng.choice(logs, size=(_RESAMPLES, len(logs))).mean(axis=1)
    low, high = map(float, np.exp(np.percentile(means, [2.5, 97.5])))
    return {
        SPEEDUP: min(max(1.0, low), high),
        "speedup_mean": math.exp(logs.mean()),
        "speedup_low": low,
        "speedup_high": high,
        "seconds": float(np.median(own)),
        "reference_seconds": float(np.median(reference)),
    }
