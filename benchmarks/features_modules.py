"""The features of modules, their versions and their sleep cycles."""

import json
from typing import Any

import evolutiond
from benchmarks.features_scene import MODULE, Scene
from benchmarks.features_steps import (
    MAIN,
    Feature,
    Step,
    adding_a_module,
    ask,
    listing,
    own_files,
    pages,
    request,
    submission,
)
from evolutiond.client import read_task
from evolutiond.core.versions import HealthReport

CYCLES, SCHEDULES = "/v1/sleep-cycles", "/v1/sleep-cycles/schedules"
CALLS = 100_000
_HEALTH = {
    "quality": [0.5] * 100,
    "samples": [{"function": "rule_0", "args": [n, 1]} for n in range(100)],
}


def _decision(verb: str, route: str, state: Any, options: str = "") -> Feature:
    return Feature(
        verb,
        request(f"POST {MAIN}/versions/{{it}}/{route}"),
        lambda s: getattr(s.client.modules, verb)(MODULE, s.it),
        f"module {verb} {MODULE} {{it}} {options}",
        lambda s: s.new_version(state),
    )


def _on_the_module(name: str, route: str, call: str, command: str, before: Step | None = None) -> Feature:
    return Feature(
        name, request(route), lambda s: getattr(s.client.modules, call)(MODULE), f"{command} {MODULE}", before
    )


def _report_health(scene: Scene, version: int) -> None:
    scene.client.modules.report_health(MODULE, HealthReport.model_validate(_HEALTH | {"version": version}))


def _live(scene: Scene) -> Any:
    return evolutiond.live(MODULE, data_dir=scene.daemon.data.path, cache_dir=scene.out)


def _call_through(scene: Scene) -> None:
    for _ in range(CALLS):
        scene.it.rule_0(1, 2)


def _with_a_bundle(scene: Scene) -> str:
    scene.client.modules.export_strategies(MODULE, scene.bundle, force=True)
    return scene.new_module()


def _sleep(scene: Scene) -> None:
    cycle = json.loads(ask(scene, f"POST {CYCLES}", json={"modules": [MODULE]}))
    assert scene.client.cycles.wait(cycle["id"]).state == "succeeded"


MODULES = [
    listing("modules", "/v1/modules", "module ls"),
    _on_the_module("show a module", MAIN, "get", "module show"),
    Feature("a module's champion", request(f"{MAIN}/champion"), lambda s: s.client.modules.champion(MODULE)),
    Feature(
        "export a module's champion",
        request(f"{MAIN}/champion/archive"),
        lambda s: s.client.modules.export(MODULE, s.out),
        "module export {module} --out {out}",
    ),
    Feature(
        "versions", pages(f"{MAIN}/versions"), lambda s: list(s.client.modules.versions(MODULE)), "module versions main"
    ),
    Feature(
        "one version",
        request(f"{MAIN}/versions/2"),
        lambda s: s.client.modules.version(MODULE, 2),
        "module versions {module} 2",
    ),
    Feature(
        "export a version",
        request(f"{MAIN}/versions/2/archive"),
        lambda s: s.client.modules.export_version(MODULE, 2, s.out),
        "module export {module} --version 2 --out {out}",
    ),
    Feature("challengers", pages(f"{MAIN}/challengers"), lambda s: list(s.client.modules.challengers(MODULE))),
    Feature(
        "strategies",
        pages(f"{MAIN}/strategies"),
        lambda s: list(s.client.modules.strategies(MODULE)),
        "strategy ls {module}",
    ),
    Feature(
        "export strategies",
        request(f"{MAIN}/strategies/export"),
        lambda s: s.client.modules.export_strategies(MODULE, s.out / "strategies.zip"),
        "strategy export {module} {out}/strategies.zip",
    ),
    Feature("a strategy's binary file", request("/v1/modules/module-2/blobs/{blob}")),
    Feature(
        "import strategies",
        lambda s: ask(s, "POST /v1/modules/{it}/strategies/import", content=s.bundle.read_bytes()),
        lambda s: s.client.modules.import_strategies(s.it, s.bundle),
        "strategy import {it} {bundle}",
        _with_a_bundle,
    ),
    Feature(
        "add a strategy",
        request(f"POST {MAIN}/strategies", body=lambda s: {"files": own_files(s)}),
        lambda s: s.client.modules.add_strategy(MODULE, own_files(s)),
        "strategy add {module} {it}",
        Scene.new_program,
    ),
    Feature(
        "delete a strategy",
        request(f"DELETE {MAIN}/strategies/{{it}}"),
        lambda s: s.client.modules.delete_strategy(MODULE, s.it),
        "strategy rm {module} {it}",
        lambda s: s.client.modules.add_strategy(MODULE, {"program.py": s.new_program().read_text()}).added[0],
    ),
    adding_a_module("add a module", "task"),
    Feature(
        "update a module",
        request(f"PUT {MAIN}", body=submission),
        lambda s: s.client.modules.update(MODULE, read_task(s.it)),
        "module update {module} {it}",
        lambda s: s.new_task(s.task),
    ),
    _on_the_module("activate", f"POST {MAIN}/activate", "activate", "module activate"),
    _on_the_module("deactivate", f"POST {MAIN}/deactivate", "deactivate", "module deactivate"),
    Feature(
        "delete a module",
        request("DELETE /v1/modules/{it}"),
        lambda s: s.client.modules.delete(s.it),
        "module rm {it}",
        Scene.new_module,
    ),
    _decision("promote", "promote", "passed"),
    _decision("reject", "reject", "passed"),
    _decision("retry", "trial", "rejected", "--no-wait"),
    Feature(
        "rollback",
        request(f"POST {MAIN}/rollback"),
        lambda s: s.client.modules.rollback(MODULE),
        "module rollback {module}",
        lambda s: s.client.modules.promote(MODULE, s.new_version("passed")),
    ),
    Feature(
        "start `live()`",
        request(f"{MAIN}/live", f"{MAIN}/live/archive?version={{it}}"),
        lambda s: _live(s).live.close(),
        before=lambda s: s.client.modules.get(MODULE).version,
    ),
    Feature(f"{CALLS:,} calls through `live()`", client=_call_through, before=_live, after=lambda s: s.it.live.close()),
    Feature(
        "health report",
        request(f"POST {MAIN}/health", body=lambda s: _HEALTH | {"version": s.it}),
        lambda s: _report_health(s, s.it),
        before=lambda s: s.client.modules.get(MODULE).version,
    ),
    _on_the_module(
        "forget inputs",
        f"DELETE {MAIN}/inputs",
        "forget_inputs",
        "module forget-inputs",
        lambda s: _report_health(s, 1),
    ),
]
SLEEPING = [
    listing("cycles", CYCLES, "cycle ls"),
    Feature(
        "show a cycle", request(f"{CYCLES}/{{cycle}}"), lambda s: s.client.cycles.get(s.cycle), "cycle show {cycle}"
    ),
    listing("schedules", SCHEDULES, "schedule ls"),
    Feature("one schedule", request(f"{SCHEDULES}/schedule-0"), lambda s: s.client.schedules.get("schedule-0")),
    Feature(
        "set a schedule",
        request(f"PUT {SCHEDULES}/{{it}}", body=lambda _: {"cron": "0 3 1 1 *"}),
        lambda s: s.client.schedules.put(s.it, cron="0 3 1 1 *"),
        "schedule set {it} --cron '0 3 1 1 *'",
        Scene.new_name,
    ),
    Feature(
        "delete a schedule",
        request(f"DELETE {SCHEDULES}/{{it}}"),
        lambda s: s.client.schedules.delete(s.it),
        "schedule rm {it}",
        lambda s: s.client.schedules.put(s.new_name(), every_seconds=86_400).name,
    ),
    Feature(
        "cancel a cycle",
        request(f"POST {CYCLES}/{{it}}/cancel"),
        lambda s: s.client.cycles.cancel(s.it),
        "cycle cancel {it}",
        lambda s: s.client.cycles.start(["module-1"]).id,
    ),
    Feature(
        "a cycle of 10 evaluations",
        _sleep,
        lambda s: s.client.cycles.wait(s.client.cycles.start([MODULE]).id),
        "sleep {module}",
    ),
]
