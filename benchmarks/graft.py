"""Runs examples/graft on an embedded daemon, and saves its report's figures: `python -m benchmarks.graft [OUT]`.

With OUT, the data folder and the champion's files are kept there.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import RESULTS, ROOT, Results

FIGURES = ("bits", "bits_error", "accuracy", "untrained_bits", "extra_nll", "extra_nll_error", "fluency_budget")
DETAILS = ("passed", "gates", "controls", "deployment", "sweeps", "selector", "state_samples", "tuning")


def run_example(folder: Path) -> None:
    command = [sys.executable, "-m", "evolutiond", "run", ROOT / "examples" / "graft", "--json"]
    started = time.perf_counter()
    done = subprocess.run(
        [*command, "--data-dir", folder / "data", "--out", folder / "champion"], stdout=subprocess.PIPE, check=True
    )
    seconds, report = time.perf_counter() - started, json.loads(done.stdout)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    results = Results(RESULTS / "graft.json")
    results.put("run", {"seconds": seconds, "cpu_seconds": used.ru_utime + used.ru_stime})
    results.put("figures", {name: report[name] for name in FIGURES})
    for name in DETAILS:
        results.put(name, report[name])


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        run_example(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
