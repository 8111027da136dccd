"""Words for an adapter search's results: the report and its panels."""

from evolutiond.core.panels import Lines, Network, Panel, Point, Series, Table, diversity_thresholds
from evolutiond.core.records import GenomeDetail, Json
from evolutiond.lora.spec import GuardSpec
from evolutiond.lora.state import Progress

NOTHING_BETTER = "Nothing better was found"


def stage(genome: GenomeDetail, start_score: float) -> str:
    if genome.score is None:
        return f"refused: {genome.reason}"
    return f"validation {start_score:.3g} -> {genome.score:.3g}"


def confirmation(result: Json) -> Json:
    test = result["test"]
    finding = (
        f"{test['gain']:+.3g} (95% interval {test['interval'][0]:+.3g} to {test['interval'][1]:+.3g}, "
        f"p = {test['p_value']:.2g}) on {test['prompts']} prompts that took no part in choosing it"
    )
    verdict = f"The champion beats the start by {finding}."
    if test["refused"]:
        verdict = f"{NOTHING_BETTER}: on the test prompts the best adapter fails a guard, as {test['refused']}."
    elif not test["passed"]:
        verdict = f"{NOTHING_BETTER}: the best adapter gains {finding}, which may be luck."
    elif result.get("exact_match") and 0 < result["exact_match"]["after"] <= result["constant_match"] < 1:
        verdict += (
            f" But one fixed answer would match {result['constant_match']:.0%} of them, and it does no better: "
            "it may have learnt only the form of the answers. Labels are best learnt by gradients, in the kind anneal."
        )
    return {"verdict": verdict, "improved": test["passed"], **result}


def ending(reason: str, progress: Progress) -> Json:
    fields: Json = {"stopped_by": reason}
    if not progress.tested:
        cause = "the guards refused every step" if reason == "guards" else "no checkpoint beat the start on validation"
        fields |= {"verdict": f"{NOTHING_BETTER}: {cause}.", "improved": False}
    return fields


def panels(report: Json) -> list[Panel]:
    ceiling = GuardSpec.model_validate(report["spec"]["guards"]).ceiling
    guarded = {"incoherent": "incoherent", "incoherent_probes": "incoherent probes", "invalid": "invalid reward"}
    return [
        Lines(
            title="Training against validation",
            note="Training is the population's mean on that generation's prompts.",
            series=[
                Series(name="training", source="generations", y="mean_score"),
                Series(name="validation", source="genomes"),
            ],
        ),
        Lines(title="Step size σ", series=[Series(name="σ", source="generations", y="sigma")]),  # noqa: RUF001
        Lines(
            title="Guards",
            note="The share of each checkpoint's completions that a guard flagged.",
            series=[Series(name=name, source="genomes", y=metric) for metric, name in guarded.items()],
        ),
        Lines(
            title="Collapse index (CI)",
            note="A checkpoint above the ceiling is refused.",
            series=[Series(name="CI", source="genomes", y="collapse_index")],
            levels={"ceiling": ceiling},
        ),
        Lines(
            title="Diversity",
            note="The thresholds hold for the checkpoints' behaviour.",
            series=[
                Series(name="checkpoints", source="genomes", y="checkpoint_diversity"),
                Series(name="members' weights", source="generations", y="diversity"),
            ],
            levels=diversity_thresholds(report["spec"]),
        ),
        *basin_maps(report),
        _comparison(report.get("comparison", [])),
    ]


def basin_maps(report: Json) -> list[Network]:
    basins = report.get("basins", {"maps": []})
    return [
        Network(
            title=f"Basin map: {basin['name']}",
            note=f"CI {basin['collapse_index']:.2f}. An edge joins two probes that the model hardly tells apart.",
            points=[
                Point(x=x, y=y, label=text) for (x, y), text in zip(basin["points"], basins["probes"], strict=True)
            ],
            edges=basin["edges"],
            groups=basin["clusters"],
        )
        for basin in basins["maps"]
    ]


def _comparison(rows: list[Json]) -> Table:
    columns = ["name", "score", "gain", "p_value", "collapse_index", "passed"]
    return Table(
        title="Adapters on the test prompts",
        columns=[name.replace("_", " ") for name in columns],
        rows=[[row.get(name) for name in columns] for row in rows],
    )
