"""What the report says about a code experiment."""

from collections.abc import Iterator

from evolutiond.core.panels import Bars, Panel, Table
from evolutiond.core.records import Json
from evolutiond.programs.context import START, Context
from evolutiond.programs.final import Champion, champion, held_back_gain
from evolutiond.programs.outcome import Outcome
from evolutiond.programs.peers.openevolve import AVERAGED, SCORE
from evolutiond.programs.pipeline.resilience import resilience_rows
from evolutiond.programs.pipeline.spec import SPEEDUP


def write_report(context: Context, stopped_by: str | None = None) -> None:
    spec, title = context.spec, context.state.title
    crowned = champion(context)
    best, before, after = crowned and crowned.score, title.start_check, crowned.check if crowned else None
    summary: list[Json] = [{"measure": "score", "before": title.baseline, "after": best}]
    if spec.benchmark and crowned and crowned.id != START:
        timed = context.ledger.genome(crowned.id).metrics
        summary.append({"measure": "seconds", "before": timed["reference_seconds"], "after": timed["seconds"]})
        summary += [
            {"measure": f"speed-up, {end} end of 95%", "before": None, "after": timed[f"speedup_{end}"]}
            for end in ("low", "high")
        ]
    if spec.pipeline and spec.pipeline.resilience and crowned:
        summary += resilience_rows(context.ledger.genome(START).metrics, context.ledger.genome(crowned.id).metrics)
    if spec.check:
        summary.append({"measure": "held-back score", "before": _score(before), "after": _score(after)})
        summary += [
            {"measure": f"held-back {name}", "before": before.metrics.get(name), "after": value}
            for name, value in (after.metrics.items() if after else ())
            if before
        ]
    context.ledger.update_report(
        {
            "summary": summary,
            "verdict": " ".join(filter(None, [_verdict(context, crowned), mean_notice(context)])),
            "direction": spec.direction,
            "stopped_by": stopped_by,
            "endpoints": spec.endpoints if "llm" in (spec.operators or ()) else [],
            **yields(context),
            "check": after.model_dump() if after else None,
        }
    )


def yields(context: Context) -> Json:
    """What each operator and each endpoint has achieved so far."""
    return {
        "endpoint_results": {
            name: arm.model_dump(include={"attempts", "improvements", "cost", "seconds"})
            for name, arm in context.state.llm.arms.items()
        },
        "operators": {
            name: y.model_dump(include={"attempts", "improvements"}) for name, y in context.state.yields.items()
        },
    }


def panels(report: Json) -> list[Panel]:
    operators, endpoints = report.get("operators", {}), report.get("endpoint_results", {})
    columns = ["attempts", "improvements", "cost", "seconds"]
    return [
        Bars(
            title="Operator success",
            note="Candidates that beat their parent.",
            values={name: counts["improvements"] for name, counts in operators.items()},
            out_of={name: counts["attempts"] for name, counts in operators.items()},
        ),
        Table(
            title="Endpoints",
            columns=["endpoint", *columns],
            rows=[[name, *(arm[key] for key in columns)] for name, arm in endpoints.items() if len(endpoints) > 1],
        ),
    ]


def mean_notice(context: Context) -> str | None:
    """A mean can reward an error or a running time, so the user is told what is in it."""
    if not context.spec.openevolve or context.spec.score_key != SCORE:
        return None
    names = context.ledger.genome(START).notes.get("feedback", {}).get(AVERAGED)
    return f"With no {SCORE}, the score is the mean of: {names}." if names else None


def _score(outcome: Outcome | None) -> float | None:
    return outcome.score if outcome else None


def _why_not(context: Context) -> Iterator[str]:
    spec, state = context.spec, context.state
    if state.failures:
        yield f"{state.failures} failed, the last with: {state.defects[-1].rstrip('.')}."
    if spec.score_key == SPEEDUP and "llm" not in (spec.operators or ()):
        yield "Without an LLM endpoint the changes are small and random, and seldom make code faster."


def _verdict(context: Context, crowned: Champion | None) -> str:
    spec, title = context.spec, context.state.title
    if crowned is None or title.leader is None:
        return "No program passed its evaluation."
    if title.leader.id == START:
        return " ".join(["No candidate beat the starting program.", *_why_not(context)])
    best, baseline = spec.merit(title.leader.merit), title.baseline
    digits = next((n for n in range(6, 17) if baseline is None or f"{best:.{n}g}" != f"{baseline:.{n}g}"), 17)
    start = "failed" if baseline is None else f"scores {baseline:.{digits}g}"
    scores = f"scores {best:.{digits}g} where the starting program {start}"
    if title.final and title.final.objection:
        stays = "The starting program" if crowned.id == START else f"Genome {crowned.id}"
        return f"Genome {title.leader.id} {scores}, but it {title.final.objection}. {stays} stays champion."
    if not spec.check:
        return f"The champion {scores}."
    if crowned.check is None:
        return f"The champion {scores}; it has not had the held-back check yet."
    if held_back_gain(context, crowned.check) == 0:
        return f"The champion {scores}, but it is no better on the held-back check."
    return f"The champion {scores}, and it is better on the held-back check too."
