"""The jobs of a program's trial. Champion and challenger never share a process or a folder."""

import json
import time
from functools import cached_property

from evolutiond.core.errors import TaskError
from evolutiond.core.jobs import Worker
from evolutiond.core.promotion import Call
from evolutiond.core.records import Json
from evolutiond.programs.evaluation import evaluate
from evolutiond.programs.outcome import Outcome, failure, storable
from evolutiond.programs.pipeline.spec import RESILIENCE
from evolutiond.programs.shadow.admission import read_calls
from evolutiond.programs.trial import Trial
from evolutiond.workers.sandbox import Result

SIDES = ("champion", "challenger")
MEASURES = ("throughput", "latency", "memory")


class _Miss(Exception):
    """The challenger has failed outright, which ends the trial."""

    def __init__(self, measure: str, detail: str) -> None:
        self.found = {"miss": {"measure": measure, "passed": False, "detail": storable(detail)}}


def inspect(payload: Json, worker: Worker) -> Json:
    """What needs doing only once: the tests, the faults, and the comparison of outputs."""
    duel = _Duel(payload, worker)
    try:
        found: Json = {RESILIENCE: duel.evaluate("challenger", "full").metrics.get(RESILIENCE)}
        if duel.calls:
            found |= _compare_outputs(duel)
        elif payload["sides"]["challenger"]["smoke"]:
            duel.replay("challenger")
    except _Miss as miss:
        return miss.found
    return found


def play_round(payload: Json, worker: Worker) -> Json:
    """A pair of values for each measure that both have. They go first in turn, since that may help or hurt."""
    duel, values = _Duel(payload, worker), {side: dict[str, float]() for side in SIDES}
    order = SIDES[:: 1 if payload["round"] % 2 else -1]
    try:
        for stage, evaluation in payload["evaluations"].items():
            for side in order:
                began = time.perf_counter()
                if (outcome := duel.evaluate(side, stage)).score is not None:
                    # A benchmark times the start only once, so how long it took says nothing of the program.
                    timed = (evaluation.get("pipeline") or {}).get("benchmark")
                    seconds = outcome.metrics["seconds"] if timed else time.perf_counter() - began
                    values[side] |= {stage: outcome.score, f"{stage} seconds": seconds}
        for side in order if duel.calls else ():
            if (result := duel.replay(side)).status == "ok":
                values[side] |= {name: result.value[name] for name in MEASURES}
    except _Miss as miss:
        return miss.found
    champion, challenger = values.values()
    return {"pairs": {name: [champion[name], value] for name, value in challenger.items() if name in champion}}


def _compare_outputs(duel: "_Duel") -> Json:
    live, calls = duel.payload["live"], duel.calls
    wanted = bool(live["scorer"] or live["equal"])
    champion = duel.replay("champion", outputs=wanted)
    if champion.status != "ok":
        raise TaskError(f"the champion cannot make the module's calls: {failure(champion).cause}")
    duel.excused = set(errors := champion.value["errors"])
    if len(errors) == len(calls):
        raise TaskError(f"every one of the module's calls raises in the champion: {errors['0']}")
    before, after = champion.value["outputs"], duel.replay("challenger", outputs=wanted).value["outputs"]
    bound = [index for index, call in enumerate(calls) if call.function in live["equal"]]
    if differing := [index for index in bound if not _equal(before[index], after[index])]:
        detail = f"{len(differing)} of {len(bound)} outputs differ from the champion's"
        raise _Miss("correctness", f"{detail}, first for {duel.shown(differing[0])}")
    found = {"calls": len(calls), "equal": len(bound), "excused": sorted(duel.excused)}
    return found | {"scores": _scores(duel, before, after)} if live["scorer"] else found


def _scores(duel: "_Duel", before: list[str | None], after: list[str | None]) -> list[list[float]]:
    pairs, causes = [], list[str]()
    for index, (old, new) in enumerate(zip(duel.score(before), duel.score(after), strict=True)):
        if not isinstance(old, float):
            causes += filter(None, [old])
        elif isinstance(new, float):
            pairs.append([old, new])
        else:
            cause = _without_message(new or "the scorer gave None")
            raise _Miss("correctness", f"its output for {duel.shown(index)} has no score: {cause}")
    if not pairs:
        raise TaskError(f"live.scorer scored none of the champion's outputs: {next(iter(causes), 'it gave None')}")
    return pairs


def _line(call: Call) -> str:
    """All that the program gets of it."""
    return json.dumps([call.function, call.args, call.kwargs])


def _without_message(error: str) -> str:
    """It may quote the call's arguments."""
    return error.partition(":")[0]


def _equal(before: str | None, after: str | None) -> bool:
    """As text for NaN, and as values for 1 and 1.0."""
    return before == after or (before is not None and after is not None and json.loads(before) == json.loads(after))


class _Duel:
    def __init__(self, payload: Json, worker: Worker) -> None:
        self.payload, self._worker = payload, worker
        self.excused = set(payload["excused"])
        """The calls that raise in the champion too."""
        self.calls = self._trial("champion").once("calls", self._read_calls)

    def evaluate(self, side: str, stage: str) -> Outcome:
        payload, own = self.payload["evaluations"][stage], self.payload["sides"][side]
        files = {path: own["files"][path] for path in own["evaluated"]}
        outcome = Outcome.model_validate(evaluate(payload | {"files": files}, self._worker))
        if side == "challenger" and outcome.score is None:
            # A miss would bar the genome from every later run, for the sake of a slip in the evaluator.
            champion = self.evaluate("champion", stage) if stage == "full" else None
            if champion and (champion.status, champion.cause) == (outcome.status, outcome.cause):
                raise TaskError(f"the champion fails on today's task just as the challenger does: {outcome.cause}")
            where = "the held-back check: " if stage == "check" else ""
            raise _Miss("correctness" if outcome.status == "invalid" else "stability", where + outcome.cause)
        return outcome

    def replay(self, side: str, *, outputs: bool = False) -> Result:
        own = self.payload["sides"][side]
        arguments = {"paths": own["paths"], "entry": own["entry"], "smoke": own["smoke"], "calls": self._lines}
        result = self._trial(side).run("shadow.replay:replay", arguments | {"outputs": outputs})
        if side == "challenger":
            if result.status != "ok":
                raise _Miss("stability", f"loading and calling it: {failure(result).cause}")
            for index, error in result.value["errors"].items():
                if index not in self.excused:
                    raise _Miss("stability", f"{self.shown(int(index))} raised {_without_message(error)}")
        return result

    def score(self, outputs: list[str | None]) -> list[float | str | None]:
        calls = [call.model_dump() for call in self.calls]
        arguments = {"scorer": self.payload["live"]["scorer"], "calls": calls, "outputs": outputs}
        result = Trial(self.payload["base"] | {"hidden": []}, self._worker).run("shadow.replay:score", arguments)
        if result.status != "ok":
            raise TaskError(f"live.scorer: {failure(result).cause}")
        scores: list[float | str | None] = result.value
        return scores

    def shown(self, index: int) -> str:
        """Without its arguments: the reason goes into prompts, which must see neither held-back nor users' data."""
        return f"call {index + 1}, to {self.calls[index].function}"

    @cached_property
    def _lines(self) -> list[str]:
        return list(map(_line, self.calls))

    def _trial(self, side: str) -> Trial:
        return Trial(self.payload["base"] | {"files": self.payload["sides"][side]["files"]}, self._worker)

    def _read_calls(self) -> list[Call]:
        """Each once, since a repeated input is no further evidence."""
        blobs = self._worker.blobs
        calls = [
            call for blob in self.payload["inputs"] for call in read_calls(blobs.path(blob), "the module's inputs")
        ]
        first: dict[str, Call] = {}
        for call in calls:
            first.setdefault(_line(call), call)
        return list(first.values())
