"""Whole grafts on a real daemon, with a small random model, and their exports in use."""

import json
import shutil
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from evolutiond.cli import app
from evolutiond.client import ApiError
from evolutiond.core.errors import TaskError
from evolutiond.core.jobs import Job
from evolutiond.core.kind import Task
from evolutiond.core.settings import Settings
from evolutiond.graft.frames import Frames
from evolutiond.graft.live import Graft
from evolutiond.graft.report import panels
from evolutiond.graft.search import GraftSearch
from evolutiond.graft.spec import CONFIG, GraftSpec
from evolutiond.kinds import template_folder
from evolutiond.protocol import Report
from evolutiond.store.ledger import BufferedLedger
from evolutiond.store.store import Store
from tests.support.daemon import Daemon
from tests.tiny_models import save_tiny_model

SMALL = {
    "dtype": "float32",
    "states": {"cells": 16, "steps": 450, "spacing": 10},
    "training": {"rank": 8, "texts": 32, "mixture_steps": 3, "gate_strength": 0.3},
    "tuning": {"generations": 2, "strength": [0.05, 0.6]},
    "acceptance": {"prompts": 4, "control_prompts": 2, "sweep_prompts": 2, "selector_control_prompts": 2},
    "budget.generations": 5,
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def graft_daemon(tmp_path_factory, model):
    config = f"[workers]\nmodel_roots = [{str(model)!r}]\n"
    with closing(Daemon(tmp_path_factory.mktemp("daemon"), config, {"OMP_NUM_THREADS": "1"})) as daemon:
        yield daemon.start()


@pytest.fixture
def task(tmp_path):
    return shutil.copytree(template_folder("graft"), tmp_path / "task")


@pytest.fixture(scope="module")
def run(graft_daemon, model):
    def run(task, **states):
        experiment = graft_daemon.run(task, SMALL | {"model": str(model), "states": SMALL["states"] | states})
        return graft_daemon.client.report(experiment.id)

    return run


@pytest.fixture(scope="module")
def report(run):
    report = run(template_folder("graft"))
    assert report.state == "succeeded", report.error
    return report


@pytest.fixture(scope="module")
def export(graft_daemon, report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    graft_daemon.client.export(report.id, folder, genome=1)
    return folder


def command(*arguments, stdin=None):
    result = CliRunner().invoke(app, ["graft", *map(str, arguments), "--json"], input=stdin, catch_exceptions=False)
    return json.loads(result.stdout)


def test_the_report_has_the_gates_the_sweeps_and_their_panels(graft_daemon, report):
    assert (report.generation, report.evaluations) == (5, 5)
    assert len(report.gates) == len(report.selector["gates"]) == 6
    assert report.passed == all(gate["passed"] for gate in report.gates.values())
    steps = [(each.best_score, "bits" in each.metrics) for each in graft_daemon.client.generations(report.id)]
    assert steps == [(None, False)] * 3 + [(None, True)] * 2
    chosen = next(each for each in report.tuning if each["half_life"] == report.deployment["half_life"])
    fluent = [each for each in report.tuning if each["extra_nll"] <= 0.8 * report.fluency_budget]
    assert chosen in (fluent or report.tuning)
    assert all(each["separation"] <= chosen["separation"] for each in fluent)
    shown = {panel.title: panel for panel in panels(report.model_dump(mode="json"))}
    assert np.sum(shown["Cross-score matrix"].values, 0) == pytest.approx([1] * 8, abs=1e-4)
    assert (len(shown["Centre sweep"].values), len(shown["Selector samples"].rows), len(report.samples)) == (7, 9, 24)
    assert all(series.points for series in shown["Bits against fluency"].series)
    assert [panel.title for panel in panels({})] == ["Training"]


def test_only_a_graft_that_passes_every_test_and_beats_the_champion_is_crowned(report, tmp_path):
    findings, spec = report.model_dump(mode="json"), GraftSpec.model_validate(report.spec)
    with closing(Store(tmp_path)) as store:
        experiment = store.experiments.create(report.spec, {}, None, "").id
        ledger = BufferedLedger(store, experiment)
        search = GraftSearch(Task(spec, {}, store.blobs, Settings()), ledger, None)
        search.tell(Job("device", "", {"step": "prepare"}), {}, 0)
        for bits, passed, champion, score in [
            (2.9, False, 0, 1.5),
            (2.2, True, 2, 2.2),
            (2.8, False, 2, 2.2),
            (2.1, True, 2, 2.2),
            (2.4, True, 5, 2.4),
        ]:
            found = findings | {
                "bits": bits,
                "untrained_bits": 1.5,
                "gates": {"null": {"passed": passed, "detail": ""}},
            }
            result = {
                "report": {key: value for key, value in found.items() if key not in Report.model_fields},
                "genome": {"files": {CONFIG: json.dumps({"passed": passed})}},
            }
            search.tell(Job("device", "", {"step": "accept"}), result, 0)
            ledger.commit(search.state())
            stored = store.experiments.report(experiment)
            assert (stored.champion_id, stored.baseline_score, stored.best_score) == (champion, 1.5, score)
            assert ("is champion" in stored.verdict) == (score != bits)
            assert [row.after for row in stored.summary[:1]] == [score] * bool(champion)


def test_a_live_graft_has_the_gates_that_the_test_would_give_it(export):
    graft, gates = Graft(export), []
    states = np.stack(list(islice(graft.oscillators(), 100)))
    for state in states:
        graft.observe(state)
        with pytest.raises(TaskError, match="number 1 is NaN"):
            graft.observe(state * np.nan)
        gates.append(graft.gate())
    frames = Frames(torch.from_numpy(states), 10, 1)
    tested = frames.gates(graft.bridge, graft.config.half_life, graft.config.strength)
    assert torch.allclose(torch.stack(gates)[frames.steps], tested, atol=1e-5)
    assert not gates[0].any()


def test_the_command_writes_what_the_loaded_export_does(export, tmp_path):
    graft, expected = Graft(export), []
    states = list(islice(graft.oscillators(), 40))
    for step, state in enumerate(states, 1):
        graft.observe(state)
        expected += [{"step": step, "text": graft.write("The", 40)}] if step % 10 == 0 else []
    np.save(tmp_path / "own.npy", states)
    np.save(tmp_path / "other.npy", states[::-1])
    common = (export, "The", "--every", 10, "--tokens", 40)
    assert command(*common, "--texts", 4) == command(*common, "--states", tmp_path / "own.npy") == expected
    assert command(*common, "--states", "-", stdin="".join(f"{state.tolist()}\n" for state in states)) == expected
    assert command(*common, "--states", tmp_path / "other.npy") != expected
    assert len(command(*common, "--selector", "--chat", "--texts", 2)) == 2
    with pytest.raises(TaskError, match="line 1: the state has 2 numbers, and 32 are expected"):
        command(*common, "--states", "-", stdin="1,2\n")
    with pytest.raises(TaskError, match="failed a test is not the champion"):
        command(tmp_path, "The")
    shutil.copy(export / CONFIG, tmp_path)
    with pytest.raises(TaskError, match="not a usable graft"):
        command(tmp_path, "The")


def test_a_function_gives_states_from_the_sandbox_and_a_resumed_run_is_tested_again(graft_daemon, run, task, tmp_path):
    with (task / "stream.py").open("a") as file:
        file.write(f"\ntry:\n    open({str(tmp_path / 'outside')!r}, 'w')\nexcept OSError:\n    pass\n")
    first = run(task, source="stream.py:states")
    assert first.state == "succeeded", first.error
    assert not (tmp_path / "outside").exists()
    graft_daemon.client.resume(first.id, budget={"generations": 6})
    assert graft_daemon.wait(first.id).generation == 6
    assert [(each.generation, each.parents) for each in graft_daemon.client.genomes(first.id)] == [
        (0, []),
        (5, [0]),
        (6, [1]),
    ]


@pytest.mark.parametrize(
    ("body", "cause"),
    [("return [[1, 2], [1, float('nan')]]", "state 2: number 2 is NaN"), ("return 1 / 0", "ZeroDivisionError")],
)
def test_a_bad_function_fails_the_experiment_with_the_cause(run, task, body, cause):
    (task / "stream.py").write_text(f"def states():\n    {body}\n")
    assert cause in run(task, source="stream.py:states").error


def test_a_state_file_is_checked_at_submission(run, task):
    for states, cause in [(np.full((450, 3), np.nan), "number 1 is NaN"), (np.ones((3, 450)), "there are 3 states")]:
        np.save(task / "states.npy", states)
        with pytest.raises(ApiError, match=cause):
            run(task, source="states.npy")
    np.save(task / "states.npy", np.ones((450, 3)))
    assert "all the same" in run(task, source="states.npy").error
