"""What the daemon itself costs for each candidate, beside OpenEvolve. The endpoint is scripted.

python -m benchmarks.overhead
"""

import argparse
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from benchmarks.open_evolve import OpenEvolve
from benchmarks.saving import save
from evolutiond.client import Client, read_task
from evolutiond.data_folder import DataFolder
from tests.scripted_endpoint import Answer, Request, ScriptedEndpoint, completion

HERE = Path(__file__).resolve().parent
TASK = HERE / "tasks" / "overhead"
WORKERS, CONCURRENCY = 2, 4
PROGRAM_BYTES = 4096
PAIRS = 3
"""The machine's speed drifts by more than a fifth, so the two systems run in turn."""
STATEMENTS = (
    "total += sum(value * {0} for value in values if value > limit)",
    "for index, value in enumerate(values):\n        total = max(total, value - index * {0})",
    "if total > limit * {0}:\n        total -= len(values)",
    "values = sorted(values, key=lambda value: abs(value - {0}))",
    "while total > limit + {0}:\n        total /= 2",
    "weights = {{value: value % {0} for value in values}}",
    "# Large values would otherwise outweigh the rest by a factor of {0}.",
    "limit = min(limit, total / {0})",
)


class Author:
    """Answers with a new 4 KB Python program, after a log-normal wait. Evaluation times are log-normal too."""

    def __init__(self, mean_latency: float = 0, mean_evaluation: float = 0) -> None:
        self._means = mean_latency, mean_evaluation
        self._numbers = itertools.count()
        self.latencies: list[float] = []
        self.evaluations: list[float] = []

    def __call__(self, request: Request) -> Answer:
        rng = random.Random(number := next(self._numbers))
        latency, evaluation = (mean * rng.lognormvariate(-0.32, 0.8) for mean in self._means)
        self.latencies.append(latency)
        self.evaluations.append(evaluation)
        program = f"# {evaluation:.4f} seconds\nVERSION = {number}\n"
        while len(program) < PROGRAM_BYTES - 150:
            name = "step" if "def" not in program else f"step_{len(program)}"
            body = "".join(f"    {each.format(rng.randint(2, 999))}\n" for each in rng.sample(STATEMENTS, 4))
            program += f"\n\ndef {name}(values, limit=1):\n    total = 0\n{body}    return total\n"
        time.sleep(latency)
        return completion(f"```python\n{program}```", usage=(len(request.prompt) // 4, len(program) // 4))


@contextmanager
def daemon(author: Author, folder: Path) -> Iterator[tuple[Client, psutil.Process]]:
    """A process of its own. Its settings are the defaults, but for the number of workers and the daily cap."""
    with ScriptedEndpoint(author, keep_requests=False) as endpoint:
        llm = f'base_url = "{endpoint.base_url}"\nconcurrency = {CONCURRENCY}\ndaily_calls = 1_000_000'
        (folder / "evolutiond.toml").write_text(f"[workers]\ncpu = {WORKERS}\n[llm]\n{llm}\n")
        options = ["--config", folder / "evolutiond.toml", "--data-dir", folder / "data", "--port", "0"]
        with psutil.Popen([sys.executable, "-m", "evolutiond", "serve", *options], stdout=subprocess.DEVNULL) as server:
            try:
                while DataFolder(folder / "data").address() is None:
                    if server.poll() is not None:
                        raise RuntimeError("the daemon did not start")
                    time.sleep(0.02)
                with Client.connect(folder / "data") as client:
                    yield client, server
            finally:
                server.terminate()


def evolve(client: Client, candidates: int, watch: Callable[[int], None] = lambda evaluations: None) -> str:
    experiment = client.submit(read_task(TASK, {"budget.evaluations": candidates}))
    while experiment.state in ("queued", "running"):
        time.sleep(0.2)
        experiment = client.experiment(experiment.id)
        watch(experiment.evaluations)
    if (experiment.state, experiment.evaluations) != ("succeeded", candidates):
        raise RuntimeError(f"{experiment.state} after {experiment.evaluations} evaluations: {experiment.error}")
    return experiment.id


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def ours(folder: Path, candidates: int) -> dict[str, Any]:
    """The time includes the daemon's start, as OpenEvolve's does its own."""
    started = time.perf_counter()
    with daemon(Author(), folder) as (client, server):
        experiment = evolve(client, candidates)
        seconds, running, cpu = time.perf_counter() - started, megabytes(folder), sum(server.cpu_times()[:2])
        statuses = Counter(genome.status for genome in client.genomes(experiment) if genome.parents)
    sizes = {"megabytes": megabytes(folder), "megabytes_while_running": running}
    return {"seconds": seconds, "daemon_cpu_seconds": cpu, **sizes, **statuses}


def theirs(folder: Path, candidates: int, open_evolve: OpenEvolve) -> dict[str, Any]:
    settings = {
        "max_iterations": candidates,
        "diff_based_evolution": False,
        "evaluator": {"parallel_evaluations": WORKERS},
    }
    with ScriptedEndpoint(Author(), keep_requests=False) as endpoint:
        seconds = open_evolve.run(TASK, endpoint.base_url, folder / "output", settings)
    scored = sum(log.read_text().count("Metrics: combined_score") for log in folder.glob("output/logs/*"))
    return {"seconds": seconds, "megabytes": megabytes(folder), "scored": scored}


def pair(folder: Path, candidates: int, open_evolve: OpenEvolve) -> dict[str, Any]:
    for name in ("ours", "theirs"):
        (folder / name).mkdir()
    own, other = ours(folder / "ours", candidates), theirs(folder / "theirs", candidates, open_evolve)
    return {"evolutiond": own, "openevolve": other, "times_as_fast": other["seconds"] / own["seconds"]}


def growth(folder: Path, candidates: int) -> dict[str, Any]:
    """Milliseconds a candidate, and the daemon's resident memory, for each tenth of one long run."""
    marks: list[tuple[int, float, float]] = []
    with daemon(Author(), folder) as (client, server):

        def watch(evaluations: int) -> None:
            if evaluations and evaluations >= len(marks) * candidates / 10:
                marks.append((evaluations, time.perf_counter(), server.memory_info().rss / 1e6))

        evolve(client, candidates, watch)
    costs = [1000 * (end[1] - start[1]) / max(end[0] - start[0], 1) for start, end in itertools.pairwise(marks)]
    return {"milliseconds": costs, "memory_mb": [mark[2] for mark in marks[1:]], "megabytes": megabytes(folder)}


def busy(folder: Path, candidates: int, author: Author) -> dict[str, Any]:
    """Only the endpoint's waits and the evaluator's own work count, over all the time from submission to the end."""
    with daemon(author, folder) as (client, _):
        started = time.perf_counter()
        evolve(client, candidates)
        seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "endpoint_busy": sum(author.latencies) / CONCURRENCY / seconds,
        "workers_busy": sum(author.evaluations[:candidates]) / WORKERS / seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--candidates", type=int, default=3000, help="the long run has ten times as many")
    parser.add_argument("--only", nargs="+", help="names of measurements; the others keep their saved figures")
    parser.add_argument("--openevolve-env", type=Path, help="a virtual environment; made if it is missing")
    parser.add_argument("--results", type=Path, default=HERE / "results" / "overhead.json")
    options = parser.parse_args()
    count = options.candidates
    measurements: dict[str, Callable[[Path], dict[str, Any]]] = {
        **{f"pair-{n}": lambda folder: pair(folder, count, OpenEvolve(options.openevolve_env)) for n in range(PAIRS)},
        "scarce-endpoint": lambda folder: busy(folder, count // 8, Author(mean_latency=0.4, mean_evaluation=0.1)),
        "scarce-workers": lambda folder: busy(folder, count // 8, Author(mean_latency=0.2, mean_evaluation=0.2)),
        "growth": lambda folder: growth(folder, 10 * count),
    }
    results: dict[str, Any] = json.loads(options.results.read_text()) if options.results.exists() else {}
    settings = {"candidates": count, "cores": psutil.cpu_count()}
    if not options.only or results.get("settings") != settings:
        results = {"settings": settings}
    for name in options.only or measurements:
        with tempfile.TemporaryDirectory() as folder:
            measured = measurements[name](Path(folder))
        results[name] = json.loads(json.dumps(measured), parse_float=lambda text: round(float(text), 3))
        save(options.results, results)
        print(name, json.dumps(results[name]), flush=True)


if __name__ == "__main__":
    main()
