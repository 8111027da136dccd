"""Every feature, as requests, as a call of the Python client and as a command, for `benchmarks.features`."""

import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import evolutiond
from benchmarks.features_scene import MODULE, Scene
from evolutiond.client import read_task
from evolutiond.core.versions import HealthReport
from evolutiond.protocol import MAX_PAGE

Step = Callable[[Scene], object]
RUN, PAUSED, MAIN = "/v1/experiments/{run}", "/v1/experiments/{paused}", "/v1/modules/{module}"
CYCLES, SCHEDULES = "/v1/sleep-cycles", "/v1/sleep-cycles/schedules"
CALLS = 100_000
_NEXT = re.compile(rb'"next":"(\d+)"}$')
_HEALTH = {
    "quality": [0.5] * 100,
    "samples": [{"function": "rule_0", "args": [n, 1]} for n in range(100)],
}


@dataclass
class Feature:
    name: str
    http: Step | None = None
    client: Step | None = None
    command: str | None = None
    """It may start with variables, as in a shell."""
    before: Step | None = None
    """Is not timed, and nor is `after`. What it returns becomes the scene's `it`."""
    after: Step | None = None


def ask(scene: Scene, line: str, **options: Any) -> bytes:
    """`line` is `[METHOD] PATH`. The answer is read, and not parsed."""
    method, _, path = line.format_map(vars(scene)).rpartition(" ")
    return scene.daemon.http.request(method or "GET", path, **options).raise_for_status().content


def request(*lines: str, body: Step | None = None, **options: Any) -> Step:
    return lambda scene: [ask(scene, line, json=body and body(scene), **options) for line in lines]


def pages(path: str) -> Step:
    def read_all(scene: Scene) -> None:
        query: dict[str, object] = {"limit": MAX_PAGE}
        while more := _NEXT.search(ask(scene, path, params=query)[-40:]):
            query["after"] = int(more[1])

    return read_all


def _submission(scene: Scene) -> dict[str, Any]:
    files: dict[str, Any] = {}
    for path in scene.it.iterdir():
        if path.suffix in (".bin", ".jsonl"):
            files[path.name] = json.loads(ask(scene, "PUT /v1/blobs", content=path.read_bytes()))
        else:
            files[path.name] = path.read_text()
    return {**tomllib.loads(files.pop("experiment.toml")), "files": files}


def _submitting(name: str, folder: str) -> Feature:
    return Feature(
        name,
        request("POST /v1/experiments", body=_submission),
        lambda s: s.client.submit(read_task(s.it)),
        "submit {it}",
        lambda s: s.new_task(getattr(s, folder)),
    )


def _adding_a_module(name: str, folder: str) -> Feature:
    return Feature(
        name,
        request("POST /v1/modules", body=_submission),
        lambda s: s.client.modules.create(read_task(s.it)),
        "module add {it}",
        lambda s: s.new_task(getattr(s, folder)),
    )


def _telemetry(table: Any, file_format: Any) -> Feature:
    def export(scene: Scene) -> None:
        with (scene.out / "table").open("wb") as file:
            scene.client.telemetry.export(scene.run, table, file, file_format)

    route = request(f"{RUN}/telemetry/{table}?format={file_format}")
    command = f"telemetry {{run}} {table} --format {file_format} --out {{out}}"
    return Feature(f"{table} as {file_format.upper()}", route, export, command)


def _archive(archive: str, command: str) -> list[Feature]:
    call = archive.replace("-", "_")
    return [
        Feature(
            command, pages(f"{RUN}/{archive}"), lambda s: list(getattr(s.client, call)(s.run)), f"{command} {{run}}"
        ),
        Feature(
            f"export one of the {command}",
            request(f"{RUN}/{archive}/1/archive"),
            lambda s: s.client.export_entry(s.run, archive, "1", s.out),
            f"{command} {{run}} --export 1 --out {{out}}",
        ),
        Feature(
            f"a module's {command}",
            pages(f"{MAIN}/{archive}"),
            lambda s: list(getattr(s.client.modules, call)(MODULE)),
            f"{command} {MODULE} --module",
        ),
        Feature(
            f"export one of a module's {command}",
            request(f"{MAIN}/{archive}/{{entry}}/archive"),
            lambda s: s.client.modules.export_entry(MODULE, archive, s.entry, s.out),
            f"{command} {MODULE} --module --export {{entry}} --out {{out}}",
        ),
    ]


def _control(verb: str, before: Step) -> Feature:
    route = request(f"POST /v1/experiments/{{it}}/{verb}")
    return Feature(verb, route, lambda s: getattr(s.client, verb)(s.it), f"{verb} {{it}}", before)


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


def _listing(name: str, path: str, command: str) -> Feature:
    return Feature(f"list {name}", pages(path), lambda s: list(getattr(s.client, name)), command)


def _own_files(scene: Scene) -> dict[str, str]:
    return {"program.py": scene.it.read_text()}


def _live(scene: Scene) -> Any:
    return evolutiond.live(MODULE, data_dir=scene.daemon.data.path, cache_dir=scene.out)


def _call_through(scene: Scene) -> None:
    for _ in range(CALLS):
        scene.it.rule_0(1, 2)


def _with_a_bundle(scene: Scene) -> str:
    scene.client.modules.export_strategies(MODULE, scene.bundle, force=True)
    return scene.new_module()


def _sign_in_and_out(scene: Scene) -> None:
    key = json.loads(ask(scene, "POST /sign-in", json={"secret": scene.daemon.token}))["key"]
    ask(scene, "DELETE /v1/session", headers={"Authorization": "", "X-Evolutiond-Key": key})
    scene.daemon.http.cookies.clear()


def _sleep(scene: Scene) -> None:
    cycle = json.loads(ask(scene, f"POST {CYCLES}", json={"modules": [MODULE]}))
    assert scene.client.cycles.wait(cycle["id"]).state == "succeeded"


def _download(scene: Scene) -> None:
    with scene.daemon.http.stream("GET", "/v1/backup") as answer, (scene.out / "backup").open("wb") as file:
        file.writelines(answer.raise_for_status().iter_bytes())


def _upload(scene: Scene) -> None:
    with scene.backup.open("rb") as file:
        ask(scene, "POST /v1/restore?replace=true", content=file)


def _new_copy(scene: Scene) -> Path:
    return scene.out / "copy"


_SUBMITTING = [
    _submitting("submit a task", "task"),
    _submitting("submit with a binary file", "binary_task"),
    _adding_a_module("admit an adapter task's data", "adapter_task"),
    Feature(
        "start an example",
        request("POST /v1/examples/bin-packing"),
        lambda s: s.client.start_example("bin-packing"),
        "example start bin-packing",
    ),
    Feature("run 10 evaluations", command="run {it}", before=lambda s: s.new_task(s.task)),
]
_READING = [
    Feature("`--help`", command="--help"),
    Feature("init", command="init code {it}", before=_new_copy),
    Feature("list examples", pages("/v1/examples"), lambda s: list(s.client.examples()), "example ls"),
    Feature("copy an example", command="example copy bin-packing {it}", before=_new_copy),
    Feature("list experiments", pages("/v1/experiments"), lambda s: list(s.client.experiments()), "ls"),
    Feature("show", request(f"{RUN}/report"), lambda s: s.client.report(s.run), "show {run}"),
    Feature("show by name", command="show paused"),
    Feature("complete an id", command="_EVOLUTIOND_COMPLETE=complete_bash COMP_WORDS='evolutiond show p' COMP_CWORD=2"),
    Feature(
        "watch",
        request(f"{RUN}/events", headers={"Accept": "text/event-stream"}),
        lambda s: list(s.client.stream_events(s.run)),
        "watch {run}",
    ),
    Feature("generations", pages(f"{RUN}/generations"), lambda s: list(s.client.generations(s.run))),
    Feature("genomes", pages(f"{RUN}/genomes"), lambda s: list(s.client.genomes(s.run)), "genomes {run}"),
    Feature("genomes as JSON", command="genomes {run} --json"),
    Feature("one genome", request(f"{RUN}/genomes/{{champion}}"), lambda s: s.client.genome(s.run, s.champion)),
    Feature("champion", request(f"{RUN}/champion"), lambda s: s.client.champion(s.run)),
    Feature("a genome's lineage", request(f"{RUN}/genomes/{{champion}}/ancestors?limit={MAX_PAGE}")),
    Feature("events", pages(f"{RUN}/events"), lambda s: list(s.client.events(s.run))),
    Feature("events of some types", request(f"{RUN}/events?without=generation&order=newest")),
    Feature("diversity", request(f"{RUN}/diversity"), lambda s: s.client.diversity(s.run), "diversity {run}"),
    *_archive("stepping-stones", "stones"),
    *_archive("innovations", "innovations"),
    Feature(
        "export a program",
        request(f"{RUN}/champion/archive"),
        lambda s: s.client.export(s.run, s.out),
        "export {run} --out {out}",
    ),
    Feature(
        "export an adapter",
        request("/v1/experiments/{adapter}/genomes/0/archive"),
        lambda s: s.client.export(s.adapter, s.out, genome=0),
        "export {adapter} --genome 0 --out {out}",
    ),
    _telemetry("genomes", "csv"),
    _telemetry("genomes", "jsonl"),
    _telemetry("generations", "csv"),
    Feature(
        "HTML report", request(f"{RUN}/report.html"), lambda s: s.client.report_html(s.run), "report {run} --out {out}"
    ),
    Feature(
        "overlay",
        request(*(f"{each}/generations?sample={MAX_PAGE}" for each in (RUN, PAUSED))),
        lambda s: s.client.overlay([s.run, s.paused]),
        "overlay {run} {paused}",
    ),
    Feature("page: overview", request("/")),
    Feature("page: progress", request("/experiments/{run}")),
    Feature("page: lineage", request("/experiments/{run}/lineage")),
    Feature("page: a genome's diff", request("/experiments/{run}/genomes/{it}"), before=lambda s: next(s.numbers)),
    Feature("page: events", request("/experiments/{run}/events")),
    Feature("page: overlay", request("/compare?id={run}&id={paused}")),
    Feature("page: module", request("/modules/{module}")),
]
_STEERING = [
    Feature(
        "list hints", pages(f"{PAUSED}/steering"), lambda s: list(s.client.steering(s.paused)), "steering {paused}"
    ),
    Feature("controls", request(f"{PAUSED}/controls"), lambda s: s.client.controls(s.paused)),
    Feature(
        "hint",
        request(f"POST {PAUSED}/hints", body=lambda _: {"text": "Simplify."}),
        lambda s: s.client.hint(s.paused, "Simplify."),
        "hint {paused} Simplify.",
    ),
    Feature(
        "candidate",
        request(f"POST {PAUSED}/candidates", body=lambda s: {"files": _own_files(s)}),
        lambda s: s.client.hand_in(s.paused, _own_files(s)),
        "candidate {paused} {it} --no-wait",
        Scene.new_program,
    ),
    _control("resume", lambda s: s.paused),
    _control("pause", Scene.at_work),
    _control("cancel", partial(Scene.new_experiment, state="paused")),
    Feature(
        "delete an experiment",
        request("DELETE /v1/experiments/{it}"),
        lambda s: s.client.delete(s.it),
        "rm {it}",
        lambda s: s.new_experiment(s.size["genomes"]),
    ),
]
_MODULES = [
    _listing("modules", "/v1/modules", "module ls"),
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
        request(f"POST {MAIN}/strategies", body=lambda s: {"files": _own_files(s)}),
        lambda s: s.client.modules.add_strategy(MODULE, _own_files(s)),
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
    _adding_a_module("add a module", "task"),
    Feature(
        "update a module",
        request(f"PUT {MAIN}", body=_submission),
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
_CYCLES = [
    _listing("cycles", CYCLES, "cycle ls"),
    Feature(
        "show a cycle", request(f"{CYCLES}/{{cycle}}"), lambda s: s.client.cycles.get(s.cycle), "cycle show {cycle}"
    ),
    _listing("schedules", SCHEDULES, "schedule ls"),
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
_OPERATING = [
    _listing("tokens", "/v1/tokens", "token ls"),
    Feature(
        "create a token",
        request("POST /v1/tokens", body=lambda s: {"name": s.it, "role": "viewer"}),
        lambda s: s.client.tokens.create(s.it, "viewer"),
        "token create {it}",
        Scene.new_name,
    ),
    Feature(
        "revoke a token",
        request("DELETE /v1/tokens/{it}"),
        lambda s: s.client.tokens.revoke(s.it),
        "token revoke {it}",
        lambda s: s.client.tokens.create(s.new_name(), "viewer").name,
    ),
    Feature("sign-in link", request("POST /v1/sign-in-links"), lambda s: s.client.tokens.sign_in_link(), "dashboard"),
    Feature("sign in and out", _sign_in_and_out),
    Feature("probes", request("/healthz", "/readyz")),
    Feature("workers", pages("/v1/workers"), lambda s: s.client.workers()),
    Feature("metrics", request("/metrics")),
    Feature("doctor", request("POST /v1/doctor"), lambda s: s.client.doctor(), "doctor"),
    Feature("backup", _download, lambda s: s.client.backups.save(s.out / "backup.zip"), "backup {out}"),
    Feature(
        "restore",
        _upload,
        lambda s: s.client.backups.restore(s.backup, replace=True),
        "restore {backup} --replace",
        lambda s: s.backup.exists() or s.client.backups.save(s.backup),
    ),
]
FEATURES = [*_READING, *_SUBMITTING, *_STEERING, *_MODULES, *_CYCLES, *_OPERATING]
"""What only reads comes first, while the store has just its stated size."""
