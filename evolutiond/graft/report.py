"""Words and panels for a graft's results."""

from evolutiond.core.panels import Bars, HeatMap, Lines, Panel, Point, Series, Table
from evolutiond.core.records import Json


def failure(findings: Json) -> str | None:
    missed = [f"{name} ({gate['detail']})" for name, gate in findings["gates"].items() if not gate["passed"]]
    return f"fails on {', '.join(missed)}" if missed else None


def conclusion(findings: Json, genome_id: int, champion_id: int) -> Json:
    untrained = findings["controls"]["untrained"]
    verdict = (
        f"The text carries {findings['bits']:.2f} ± {findings['bits_error']:.2f} of 3 bits of the state, at "
        f"{findings['extra_nll']:+.2f} nats a token, on {findings['prompts']} unseen prompts. "
        f"An untrained bridge, turned up to {untrained['extra_nll']:+.2f} nats, carries {untrained['bits']:.2f}. "
        f"The graft {failure(findings) or 'passes every test'}."
    )
    samples = [
        {"prompt": f"state {number}: {sample['prompt']}", "before": sample["ungated"], "after": text}
        for sample in findings["state_samples"]
        for number, text in enumerate(sample["texts"], 1)
    ]
    if genome_id != champion_id:
        holder = f"genome {champion_id}" if champion_id else "the start, which has no files,"
        return {"verdict": f"{verdict} It is kept as genome {genome_id}, and {holder} is champion.", "samples": samples}
    summary = [
        {"measure": name, "before": untrained[name], "after": findings[name]}
        for name in ("bits", "accuracy", "extra_nll")
    ]
    return {"verdict": verdict, "samples": samples, "summary": summary}


def panels(report: Json) -> list[Panel]:
    found: list[Panel] = []
    if "gates" in report:
        found += [_gates("Acceptance", report), _cross_scores(report), _fluency(report)]
    if "sweeps" in report:
        bits = {row["centre"]: max(0.0, row["bits"]) for row in report["sweeps"]["centre"]}
        note = "Bits, on a few test prompts. The batch mean needs all the states at once, so it cannot be deployed."
        found.append(Bars(title="Centre sweep", note=note, values=bits))
    if selector := report.get("selector"):
        found += [_gates("Selector mode", selector), _selector_samples(selector)]
    series = [Series(name=name, source="generations", y=name) for name in ("mixture_kl", "bits", "extra_nll")]
    return [*found, Lines(title="Training", note="Each step is measured on its own small batch.", series=series)]


def _gates(title: str, findings: Json) -> Table:
    rows = [[name, gate["passed"], gate["detail"]] for name, gate in findings["gates"].items()]
    return Table(title=title, columns=["test", "result", "detail"], rows=rows)


def _cross_scores(report: Json) -> HeatMap:
    numbers = range(1, len(report["cross_scores"]) + 1)
    return HeatMap(
        title="Cross-score matrix",
        note="The probability that a text is put down to each state's gate, averaged over the test prompts.",
        rows=[f"gate {number}" for number in numbers],
        columns=[f"text {number}" for number in numbers],
        values=report["cross_scores"],
    )


def _fluency(report: Json) -> Lines:
    def point(figures: Json, label: str) -> Point:
        return Point(x=figures["extra_nll"], y=figures["bits"], label=label)

    swept = [point(row, f"strength {row['strength']:.2f}") for row in report.get("sweeps", {}).get("strength", ())]
    single = {
        "graft": report,
        **report["controls"],
        **({"selector": report["selector"]} if "selector" in report else {}),
    }
    dots = [Series(name=name, style="dots", points=[point(figures, name)]) for name, figures in single.items()]
    return Lines(
        title="Bits against fluency",
        note="Higher is more of the state, and further left is more fluent.",
        x_label="extra loss, nats a token",
        series=[Series(name="strength sweep", points=swept), *dots],
        marks=[(report["fluency_budget"], "budget")],
    )


def _selector_samples(findings: Json) -> Table:
    samples = findings["state_samples"]
    by_state = zip(*(sample["texts"] for sample in samples), strict=True)
    return Table(
        title="Selector samples",
        note="How each state continues the first test prompts.",
        columns=["state", *(sample["prompt"] for sample in samples)],
        rows=[
            ["ungated", *(sample["ungated"] for sample in samples)],
            *([number, *texts] for number, texts in enumerate(by_state, 1)),
        ],
    )
