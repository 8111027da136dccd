"""The features that submit, read and steer experiments."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.features_scene import MODULE, Scene
from benchmarks.features_steps import (
    MAIN,
    PAUSED,
    RUN,
    Feature,
    Step,
    adding_a_module,
    own_files,
    pages,
    request,
    submission,
)
from evolutiond.client import read_task
from evolutiond.protocol import MAX_PAGE


def _submitting(name: str, folder: str) -> Feature:
    return Feature(
        name,
        request("POST /v1/experiments", body=submission),
        lambda s: s.client.submit(read_task(s.it)),
        "submit {it}",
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


def _new_copy(scene: Scene) -> Path:
    return scene.out / "copy"


SUBMITTING = [
    _submitting("submit a task", "task"),
    _submitting("submit with a binary file", "binary_task"),
    adding_a_module("admit an adapter task's data", "adapter_task"),
    Feature(
        "start an example",
        request("POST /v1/examples/bin-packing"),
        lambda s: s.client.start_example("bin-packing"),
        "example start bin-packing",
    ),
    Feature("run 10 evaluations", command="run {it}", before=lambda s: s.new_task(s.task)),
]
READING = [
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
STEERING = [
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
        request(f"POST {PAUSED}/candidates", body=lambda s: {"files": own_files(s)}),
        lambda s: s.client.hand_in(s.paused, own_files(s)),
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
