"""How long Chromium takes to open each page of a run with 100,000 genomes.

    python -m benchmarks.dashboard [--genomes N]

A short, real run is given a long history: its champion is the last genome, and its archive of stones is full.
"""

import argparse
import os
import statistics
import tempfile
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import psutil
from playwright.sync_api import Page

from benchmarks.filling import POPULATION, add_generations, add_genomes, add_specimens
from benchmarks.saving import save
from evolutiond.core.heritage import STONES
from evolutiond.core.settings import TelemetrySettings
from evolutiond.store.ledger import BufferedLedger
from evolutiond.store.store import Store
from tests.support.browser import chromium
from tests.support.daemon import ROOT, Daemon

RESULTS = ROOT / "benchmarks/results/dashboard.json"
REPEATS = 5
PAINTED = "() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def fill(daemon: Daemon, genomes: int) -> None:
    experiment = daemon.start().run(ROOT / "examples/bin-packing", {"budget.evaluations": 20})
    daemon.stop()
    with closing(Store(daemon.data.path, TelemetrySettings())) as store:
        add_genomes(store, experiment.id, genomes)
        add_generations(store, experiment.id, genomes // POPULATION)
        ledger = BufferedLedger(store, experiment.id)
        ledger.crown(store.experiments.genome_count(experiment.id) - 1, 1.0, 0.0)
        for generation in range(0, genomes // POPULATION, 5):
            ledger.add_event("diversity", {"generation": generation, "level": "warning", "reason": "it is low"})
        ledger.commit(ledger.search_state or {})
        add_specimens(store, experiment.id, STONES, experiment.spec["stepping_stones"]["archive_max_size"])


def cpu_seconds() -> dict[int, float]:
    """Of the daemon, the browser and its driver."""
    used = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            used[process.pid] = sum(process.cpu_times()[:2])
    return used


def opening_ms(daemon: Daemon, page: Page, path: str) -> tuple[int, int]:
    """Wall time, and CPU time, which other work on the machine changes far less."""
    daemon.client.tokens.create(uuid.uuid4().hex, "viewer")  # A write, so that the daemon can reuse no earlier answer.
    page.goto("about:blank")
    before, began = cpu_seconds(), time.perf_counter()
    assert page.goto(daemon.url + path).ok, path
    page.evaluate(PAINTED)
    wall = time.perf_counter() - began
    return round(1000 * wall), round(1000 * sum(used - before.get(pid, 0) for pid, used in cpu_seconds().items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--genomes", type=int, default=100_000)
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, closing(Daemon(Path(folder))) as daemon, chromium() as browser:
        fill(daemon, options.genomes)
        [experiment] = daemon.start().client.experiments()
        home, page = f"/experiments/{experiment.id}", browser.new_page()
        page.goto(daemon.client.tokens.sign_in_link("/healthz"))
        page.wait_for_url(f"{daemon.url}/healthz")
        paths = {
            "progress": home,
            "lineage": f"{home}/lineage",
            "genome": f"{home}/genomes/{experiment.champion_id}",
            "events": f"{home}/events",
            "overview": "/",
            "overlay": f"/compare?id={experiment.id}",
            "report": f"/v1{home}/report.html",
        }
        results: dict[str, object] = {
            "setting": {"genomes": options.genomes, "cores": os.cpu_count(), "chromium": browser.version}
        }
        for name, path in paths.items():
            wall, cpu = zip(*(opening_ms(daemon, page, path) for _ in range(REPEATS)), strict=True)
            results[name] = {
                "first_ms": wall[0],
                "median_ms": statistics.median(wall),
                "first_cpu_ms": cpu[0],
                "median_cpu_ms": statistics.median(cpu),
                "load_average": round(os.getloadavg()[0], 1),
            }
            save(options.results, results)
            print(name, results[name], flush=True)


if __name__ == "__main__":
    main()
