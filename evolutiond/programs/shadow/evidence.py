"""What a program's trial has measured, and the verdict's rows that follow from it."""

from collections.abc import Iterator

from pydantic import BaseModel

from evolutiond.core.promotion import OBJECTIVE, Check, PromotionSettings
from evolutiond.core.records import Json
from evolutiond.evolution import verdict
from evolutiond.programs.pipeline.spec import RESILIENCE
from evolutiond.programs.spec import CodeSpec

_SIGNS = {"throughput": 1, "latency": -1, "memory": -1}
_LIMITS = {
    "throughput": ("min_throughput", "calls a second"),
    "latency": ("max_latency", "ms at the 95th percentile"),
    "memory": ("max_memory", "MiB"),
}
"""Each cost's key in `[promotion]`, and its unit."""
_NO_INPUTS = "not measured: the module has no recorded or mirrored inputs"


class Evidence(BaseModel):
    asked: int = 0
    told: int = 0
    miss: Check | None = None
    """An outright failure, after which nothing else is measured."""
    calls: int = 0
    equal: int = 0
    excused: list[str] = []
    resilience: float | None = None
    scored: list[Check] = []
    """The objective and the score by the module's scorer, if it has scored the inputs."""
    pairs: dict[str, list[list[float]]] = {}
    """For each measure, the champion's and the challenger's value in each round."""

    def inspect(self, found: Json, spec: CodeSpec, limits: PromotionSettings) -> None:
        self.calls, self.equal, self.excused = found.get("calls", 0), found.get("equal", 0), found.get("excused", [])
        self.resilience = found[RESILIENCE]
        if scores := found.get("scores"):
            (before, after), sign = zip(*scores, strict=True), spec.merit(1)
            self.scored = [
                verdict.better(before, after, limits.significance, sign),
                verdict.no_worse(before, after, None, sign),
            ]
            self.scored[1].detail += ", on the module's inputs"

    def series(self, name: str) -> tuple[list[float], list[float]]:
        pairs = self.pairs.get(name, [])
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def checks_of(evidence: Evidence, spec: CodeSpec, limits: PromotionSettings) -> list[Check]:
    if evidence.miss:
        return [evidence.miss]
    objective, score = evidence.scored or _by_evaluators(evidence, spec, limits)
    if (name := spec.live.objective) != "score":
        before, after = evidence.series(name)
        objective = Check(measure=OBJECTIVE, passed=False, detail=f"its {name} was {_NO_INPUTS}")
        if before:
            objective = verdict.leaner(name, before, after, limits.significance, _SIGNS[name])
    checks = [objective, score, _correctness(evidence, spec), *_costs(evidence, spec, limits)]
    checks.append(Check(measure="stability", passed=True, detail=f"no crash in {limits.rounds} rounds"))
    if spec.live.critical:
        found, least = evidence.resilience or 0.0, limits.min_resilience
        detail = f"{found:.3g}, where the least is {least:g}"
        checks.append(Check(measure=RESILIENCE, passed=found >= least, detail=detail, challenger=found, limit=least))
    return checks


def _by_evaluators(evidence: Evidence, spec: CodeSpec, limits: PromotionSettings) -> list[Check]:
    sign, held_back = spec.merit(1), "check" in evidence.pairs
    if "score" in evidence.pairs:
        objective = verdict.better(*evidence.series("score"), limits.significance, sign)
    else:
        objective = Check(
            measure=OBJECTIVE, passed=True, detail="it has a score in every round, and the champion in none"
        )
    before, after = evidence.series("check" if held_back else "score")
    if not before:
        return [objective, Check(measure="score", passed=True, detail="the champion has none")]
    score = verdict.no_worse(before, after, limits.significance, sign)
    score.detail += ", by the held-back check" if held_back else ", by the search's own evaluator with new seeds"
    return [objective, score]


def _correctness(evidence: Evidence, spec: CodeSpec) -> Check:
    if spec.live.equal and not evidence.equal:
        detail = "no recorded or mirrored input calls a function of live.equal, so no output could be compared"
        return Check(measure="correctness", passed=False, detail=detail)
    detail = "it passes the task's pipeline" if spec.pipeline else "the evaluator accepts it"
    detail += f", and {evidence.equal} outputs equal the champion's" if evidence.equal else ""
    return Check(measure="correctness", passed=True, detail=detail)


def _costs(evidence: Evidence, spec: CodeSpec, limits: PromotionSettings) -> Iterator[Check]:
    series = {name: evidence.series(name) for name in _SIGNS}
    # With no operator to notice that speed was not measured, a whole evaluation stands in for a call.
    stand_in = not evidence.calls and spec.promote == "auto"
    if stand_in:
        before, after = evidence.series("score seconds")
        series["throughput"] = [1 / each for each in before], [1 / each for each in after]
        series["latency"] = [1e3 * each for each in before], [1e3 * each for each in after]
    for name, (key, unit) in _LIMITS.items():
        limit = getattr(limits, key)
        if series[name][0]:
            check = verdict.within(name, *series[name], limit, limits.significance, _SIGNS[name])
            check.detail += ", by the evaluations" if stand_in else ""
            if not check.passed and _is_negligible(check, limits):
                check.passed = True
                check.detail += f", but a call of up to {limits.negligible_ms:g} ms is negligible"
            check.detail += f" (in {unit})" if check.passed else f" (in {unit}; promotion.{key} sets the limit)"
            yield check
        else:
            detail = "not measured: the champion failed in every round" if evidence.calls else _NO_INPUTS
            yield Check(measure=name, passed=None, detail=detail, limit=limit)


def _is_negligible(cost: Check, limits: PromotionSettings) -> bool:
    if cost.challenger is None or cost.measure == "memory":
        return False
    return (1e3 / cost.challenger if cost.measure == "throughput" else cost.challenger) <= limits.negligible_ms
