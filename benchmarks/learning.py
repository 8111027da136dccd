"""How soon the defaults reach what a tuned fixed-step ES does: `python -m benchmarks.learning [--resume] [TASK]...`.

The task `labels` measures how well they sort rows into labels. All take over an hour on 2 cores.
GRPO needs the `benchmarks` extra.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.common import CLASSIC, RESULTS, ROOT, Results
from benchmarks.daemon import run, scratch_daemon
from evolutiond.client import Client, read_task
from evolutiond.lora.adapter_search import STAGES

TASKS = {
    "short-answers": ROOT / "examples/short-answers",
    "tool-call": ROOT / "benchmarks/tasks/tool-call",
    "brevity": ROOT / "benchmarks/tasks/brevity",
}
LABEL_TASKS, LABEL_GENERATIONS = ("expenses", "tickets"), 20
SEEDS, SIGMAS = (0, 1, 2), (0.015, 0.03, 0.06)
GENERATIONS, ROLLOUTS_A_GENERATION = 30, 16 * 8
SHORT_RUN = 10
PLAIN = {"search.stall": 0, "diversity.enabled": False}
"""One line of checkpoints, with no breeding among them."""
OTHER_SEARCHES = {
    "projected, es": {"algorithm": "es"},
    "full, simplex": {"space": "full"},
    "spectral, cma": {"space": "spectral"},
}


def curve(client: Client, experiment: str) -> dict[str, Any]:
    """[generation, rollouts so far, score on the selection prompts] for each checkpoint that passed the guards."""
    points, sampled = [], 0
    for event in client.events(experiment):
        sampled += event.data["rollouts"] if event.type == "line" else 0
        if event.type == "validation" and (score := event.data["score"]) is not None:
            points.append([event.data["generation"], event.data["generation"] * ROLLOUTS_A_GENERATION + sampled, score])
    start = client.genome(experiment, 0).score
    return {"score": points[-1][2] if points else start, "curve": [[0, 0, start], *points]}


def search_only(client: Client, task: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    """Stops before the champion's test, which the curve does not need."""
    experiment = client.submit(read_task(task, overrides)).id
    for event in client.stream_events(experiment):
        if event.data.get("stage") == STAGES["confirm"]:
            client.cancel(experiment)
    if error := client.experiment(experiment).error:
        raise RuntimeError(error)
    return curve(client, experiment)


def whole_run(client: Client, task: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    report = run(client, task, overrides)
    return curve(client, report.id) | {
        "test": {row.measure: [row.before, row.after] for row in report.summary},
        "verdict": report.verdict,
        "samples": [sample.after for sample in report.samples],
        "seconds": report.usage.seconds,
    }


def measure(name: str, results: Results, client: Client) -> None:
    def once(label: str, overrides: dict[str, Any], how: Any = search_only) -> dict[str, Any]:
        return results.once(label, partial(how, client, TASKS[name], overrides))

    def fixed(sigma: float, seed: int) -> float:
        search = {"algorithm": "es", "noise": "plain", "sigma": sigma}
        overrides = {"seed": seed, "search": search, "budget.generations": GENERATIONS}
        return once(f"fixed sigma {sigma}, seed {seed}", overrides | {"checkpoints.validate_every": 10})["score"]

    best_sigma = max(SIGMAS, key=lambda sigma: fixed(sigma, SEEDS[0]))
    for seed in SEEDS:
        target, label = fixed(best_sigma, seed), f"defaults, seed {seed}"
        if name == "short-answers":
            ours = once(label, {"seed": seed, "budget.generations": 100}, whole_run)
        else:
            ours = once(label, {"seed": seed, "budget": {"generations": GENERATIONS, "target": target}})
        rollouts = next((spent for _, spent, score in ours["curve"] if score >= target), None)
        results.put(
            f"share of the rollouts, seed {seed}", rollouts and rollouts / (GENERATIONS * ROLLOUTS_A_GENERATION)
        )

    short = {"budget.generations": SHORT_RUN}
    if name == "short-answers":
        for label, search in OTHER_SEARCHES.items():
            once(label, short | {"search": search})
        for seed in SEEDS:
            once(f"no outer loop, seed {seed}", {"seed": seed, "budget.generations": 100} | PLAIN, whole_run)
    if name == "brevity":
        from benchmarks.grpo import grpo_score

        once("classic", short | CLASSIC, whole_run)
        seconds = once("projected, simplex", short, whole_run)["seconds"]
        for rate in (3e-4, 1e-3):
            results.once(f"GRPO at rate {rate}", partial(grpo_score, TASKS[name], seconds, rate))


def measure_labels(results: Results, client: Client) -> None:
    for seed in SEEDS[:2]:
        for name in LABEL_TASKS:
            overrides = {"seed": seed, "budget.generations": LABEL_GENERATIONS}
            results.once(
                f"{name}, seed {seed}", partial(whole_run, client, ROOT / "benchmarks/tasks" / name, overrides)
            )


if __name__ == "__main__":
    with scratch_daemon() as (daemon, _):
        for task_name in [argument for argument in sys.argv[1:] if argument != "--resume"] or [*TASKS, "labels"]:
            path = RESULTS / f"learning_{task_name.replace('-', '_')}.json"
            how = measure_labels if task_name == "labels" else partial(measure, task_name)
            how(Results(path, resume="--resume" in sys.argv), daemon)
