"""Times every feature through HTTP, the Python client and the command line, on a usual size and on ten times that.

    python -m benchmarks.features [--only REGEX] [--repeats N] [--table]

It needs Linux and GNU time. `features_scene.USUAL` has the sizes. At the end it names any route or command that it has
not used.
"""

import argparse
import compileall
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from typer.main import get_command

from benchmarks.features_experiments import READING, STEERING, SUBMITTING
from benchmarks.features_modules import MODULES, SLEEPING
from benchmarks.features_operating import OPERATING
from benchmarks.features_scene import CONFIG, USUAL, Scene
from benchmarks.features_steps import Feature, Step
from benchmarks.saving import save
from evolutiond.cli import app
from tests.scripted_endpoint import ScriptedEndpoint
from tests.support.daemon import ROOT, Daemon

FEATURES = [*READING, *SUBMITTING, *STEERING, *MODULES, *SLEEPING, *OPERATING]
"""What only reads comes first, while the store has just its stated size."""
RESULTS = ROOT / "benchmarks/results/features.json"
SIZES = {"usual": 1, "ten times": 10}
WAYS = ("http", "client", "command")
START = "start the daemon"
ENOUGH_SECONDS = 1
"""A way that has taken this long is not repeated."""
QUICK_MS = 15
"""The table gives one row to all the features that take less than this, the command's own start apart."""

Figures = dict[str, float]


def cpu_ms(pid: int) -> float:
    """From the process's own clock, since /proc counts in steps of 10 ms."""
    return 1000 * time.clock_gettime(~pid << 3 | 2)


def peak_mb(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def in_this_process(step: Step, scene: Scene) -> Figures:
    began = time.process_time()
    step(scene)
    return {"own_cpu_ms": 1000 * (time.process_time() - began)}


def as_a_command(line: str, scene: Scene) -> Figures:
    words, env = shlex.split(line.format_map(vars(scene))), dict(scene.daemon.env)
    while words and "=" in words[0]:
        env.update([words.pop(0).split("=", 1)])
    timed = ["/usr/bin/time", "-f", "%U %S %M", Path(sys.executable).with_name("evolutiond"), *words]
    done = subprocess.run(timed, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 0, (line, done.stderr)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return {"own_cpu_ms": 1000 * (user + system), "own_mb": kilobytes / 1024}


def once(scene: Scene, feature: Feature, act: Callable[[Scene], Figures]) -> Figures:
    scene.clear_output()
    scene.it = feature.before and feature.before(scene)
    scene.forget_answers()
    pid = scene.daemon.process.pid
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # The peak starts again from what is resident now.
    resident, cpu, began = peak_mb(pid), cpu_ms(pid), time.perf_counter()
    own = act(scene)
    figures = {"ms": 1000 * (time.perf_counter() - began), "daemon_cpu_ms": cpu_ms(pid) - cpu, **own}
    figures["daemon_more_mb"] = peak_mb(pid) - resident
    if feature.after:
        feature.after(scene)
    scene.come_to_rest()
    return figures


def restart(scene: Scene) -> Figures:
    scene.daemon.stop()
    began = time.perf_counter()
    scene.daemon.start().http.get("/readyz").raise_for_status()
    pid = scene.daemon.process.pid
    return {"ms": 1000 * (time.perf_counter() - began), "own_cpu_ms": cpu_ms(pid), "own_mb": peak_mb(pid)}


def summed_up(measure: Callable[[], Figures], repeats: int) -> Figures:
    """The median of each time, and the most of each memory: a repeat reuses what the first has taken."""
    runs = [measure()]
    while len(runs) < repeats and sum(run["ms"] for run in runs) < 1000 * ENOUGH_SECONDS:
        runs.append(measure())
    return {
        name: round((max if name.endswith("mb") else statistics.median)(run[name] for run in runs), 1)
        for name in runs[0]
    }


def measured(scene: Scene, only: str, repeats: int) -> Iterator[tuple[str, dict[str, Figures]]]:
    if re.search(only, START):
        yield START, {"command": summed_up(partial(restart, scene), repeats)}
    for feature in (each for each in FEATURES if re.search(only, each.name)):
        acts = {
            way: partial(as_a_command if way == "command" else in_this_process, step)
            for way in WAYS
            if (step := getattr(feature, way))
        }
        yield feature.name, {way: summed_up(partial(once, scene, feature, act), repeats) for way, act in acts.items()}


def left_out(daemon: Daemon) -> list[str]:
    """The routes that the daemon has not counted, and the commands that no feature starts with."""
    used = set(re.findall(r'method="(\w+)",route="(.+?)"', daemon.http.get("/metrics").text))
    paths = daemon.http.get("/openapi.json").json()["paths"]
    routes = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    commands = [
        f"{name} {inner}".strip()
        for name, command in get_command(app).commands.items()
        for inner in getattr(command, "commands", [""])
    ]
    lines = ["serve", *(each.command for each in FEATURES if each.command)]
    untimed = [each for each in commands if not any(f"{line} ".startswith(f"{each} ") for line in lines)]
    return sorted(map(" ".join, routes - used)) + untimed


def table(results: dict[str, dict]) -> str:
    def at_both_sizes(names: list[str], way: str, figure: str) -> list[float]:
        found = ([results.get(f"{name}, {size}", {}).get(way, {}).get(figure) for name in names] for size in SIZES)
        return [max(known) for each in found if (known := [value for value in each if value is not None])]

    def row(label: str, names: list[str]) -> str:
        columns = [*((way, "ms") for way in WAYS), ("http", "daemon_cpu_ms"), ("http", "daemon_more_mb")]
        cells = (at_both_sizes(names, *column) for column in [*columns, ("command", "own_mb")])
        return "| " + " | ".join([label, *(" / ".join(f"{each:,.0f}" for each in cell) for cell in cells)]) + " |"

    def is_quick(name: str) -> bool:
        return max(at_both_sizes([name], "http", "ms") + at_both_sizes([name], "client", "ms") or [QUICK_MS]) < QUICK_MS

    names = [name for name in (START, *(each.name for each in FEATURES)) if f"{name}, usual" in results]
    quick = list(filter(is_quick, names))
    lines = [
        "| feature | HTTP, ms | client, ms | command, ms | daemon's CPU, ms | daemon grows, MiB | command, MiB |",
        "| --- " * 7 + "|",
        *(row(name, [name]) for name in names if name not in quick),
        row(f"the worst of {len(quick)} others", quick),
    ]
    return "\n".join(lines) + f"\n\nThe others are: {', '.join(quick)}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="these features; the others' figures are kept")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--table", action="store_true", help="only print the saved figures")
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    keep = (options.only or options.table) and options.results.exists()
    results = json.loads(options.results.read_text()) if keep else {"setting": {"cores": os.cpu_count(), **USUAL}}
    compileall.compile_dir(ROOT / "evolutiond", quiet=1)  # As pip does.
    with tempfile.TemporaryDirectory() as folder, ScriptedEndpoint("ok", keep_requests=False) as endpoint:
        for size in () if options.table else options.sizes:
            with closing(Daemon(Path(folder, str(SIZES[size])), CONFIG.format(endpoint.base_url))) as daemon:
                with closing((scene := Scene(daemon, SIZES[size])).store):
                    for name, figures in measured(scene, options.only, options.repeats):
                        results[f"{name}, {size}"] = figures
                        save(options.results, results)
                        print(f"{name}, {size}:", *(each["ms"] for each in figures.values()), file=sys.stderr)
                if not options.only:
                    results["left out"] = left_out(daemon)
                    save(options.results, results)
    print(table(results))
    print("\nNot timed:", ", ".join(results.get("left out", ["unknown until a whole run"])))


if __name__ == "__main__":
    main()
