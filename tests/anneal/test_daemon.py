"""Task folders through a real daemon."""

import json
import re
from contextlib import closing

import pytest
import torch
from transformers import AutoTokenizer

from evolutiond.client import read_task
from evolutiond.kinds import template_folder
from tests.support.daemon import PATIENCE_SECONDS, ROOT, Daemon, eventually

FULL_STACK = {
    "memory": {"enabled": True, "tokens": 3},
    "losses": {"ci_weight": 0.1, "resonance_weight": 0.1, "ontology": "ontology.json"},
    "curriculum.enabled": True,
    "schedule.cycles": 10,
}
PRESETS = {
    "scaffold": FULL_STACK | {"schedule.cycles": 2},
    "hybrid": {"schedule.cycles": 2},
    "golden": {"schedule.cycles": 1},
    "sequential": {"schedule.cycles": 2},
    "lamarckian": {"memory.enabled": True, "schedule.updates": 4},
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, root):
    config = f"[workers]\nmodel_roots = [{str(root.parent)!r}]\n"
    with closing(Daemon(tmp_path_factory.mktemp("daemon"), config, {"OMP_NUM_THREADS": "1"})) as started:
        yield started.start()


def finish(daemon, experiment_id):
    experiment = daemon.wait(experiment_id)
    assert experiment.state == "succeeded", experiment.error
    return daemon.client.report(experiment_id)


def phases(daemon, experiment_id):
    return [event.data for event in daemon.client.events(experiment_id) if event.type == "phase"]


@pytest.fixture(scope="module")
def champion(daemon, root):
    report = finish(daemon, daemon.submit(root / "task", FULL_STACK))
    daemon.client.export(report.id, root / "champion")
    return report, root / "champion"


def test_every_preset_resumes_after_a_kill_as_if_unbroken_and_shows_its_phases(daemon, task):
    def submit_all():
        return [daemon.submit(task, keys | {"schedule.preset": preset}) for preset, keys in PRESETS.items()]

    broken = submit_all()
    eventually(lambda: all(phases(daemon, each) for each in broken), "a phase of each")
    daemon.kill()
    daemon.start()
    for resumed, unbroken in zip(broken, submit_all(), strict=True):
        report, _ = finish(daemon, resumed), finish(daemon, unbroken)
        # Without the optimiser's state, every later loss would differ.
        expected = [pytest.approx(each["terms"], rel=1e-3, abs=1e-5) for each in phases(daemon, unbroken)]
        assert [each["terms"] for each in phases(daemon, resumed)] == expected
        assert len(list(daemon.client.generations(resumed))) == report.spec["schedule"]["cycles"]

        panels = {each["title"]: each for each in daemon.http.get(f"/v1/experiments/{resumed}/panels").json()["items"]}
        [trajectory] = panels["Collapse index (CI) after each phase"]["series"]
        assert len(trajectory["points"]) == len(panels["Phases"]["rows"]) == 1 + len(expected)
        assert bool(panels["Population"]["rows"]) == (report.spec["schedule"]["preset"] == "lamarckian")
        assert "Collapse index (CI) after each phase" in daemon.http.get(f"/experiments/{resumed}").text


def test_the_report_has_each_skill_and_each_term(champion):
    report, _ = champion
    assert report.skills == {name: {"before": 0, "after": 1} for name in ("yes", "no")}
    assert {"cross_entropy", "ci_reward", "resonance"} <= report.phases[-1]["terms"].keys()
    assert {"output entropy", "integration", "reference loss"} <= report.verification.keys()


@pytest.mark.parametrize("page", ["the model card", "the docs"])
def test_an_export_with_memory_tokens_loaded_as_documented_gives_the_reported_outputs(champion, root, page):
    report, folder = champion
    text = (folder / "README.md" if page == "the model card" else ROOT / "docs/anneal.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    code = re.sub(r"path/to/this/folder|(?<=\")champion", str(folder), code)
    exec(code.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(root / "model")), names := {})
    tokenizer, likelihoods = AutoTokenizer.from_pretrained(root / "model"), []
    for sample in report.samples:
        prompt = torch.tensor([tokenizer.encode(sample.prompt)])
        output = names["generate"](prompt, max_new_tokens=4, return_dict_in_generate=True, output_logits=True)
        assert tokenizer.decode(output.sequences[0], skip_special_tokens=True) == sample.after
        likelihoods.append((output.logits[0][0], names["model"](prompt).logits[0, -1]))
    assert not any(torch.allclose(with_memory, without, atol=0.01) for with_memory, without in likelihoods)


def test_a_champion_starts_the_other_kind_and_is_compared_with_its_memory(daemon, task, champion, tmp_path):
    report, folder = champion
    table = daemon.command("compare", task, "--adapter", folder, "--json").stdout
    base, compared = json.loads(table)["comparison"]
    assert (base["reward/yes"], compared["reward/yes"]) == (0, 1)
    assert compared["verification/reference loss"] == pytest.approx(report.verification["reference loss"]["after"])

    document = (task / "experiment.toml").read_text().replace('"anneal"', '"lora"')
    (task / "experiment.toml").write_text(re.sub("(skills|schedule) = .*", "", document))
    (task / "train.jsonl").write_text((task / "yes.jsonl").read_text().replace("yes", "ok"))
    keys = {"population.size": 12, "prompts_per_generation": 4, "budget.generations": 10}
    evolved = finish(daemon, daemon.submit(task, keys | {"adapter.init": str(folder)}))
    assert {sample.before for sample in evolved.samples} == {"yes"}
    daemon.client.export(evolved.id, tmp_path / "evolved")
    memory = "memory_tokens.safetensors"
    assert (tmp_path / "evolved" / memory).read_bytes() == (folder / memory).read_bytes()

    back = {"kind": "anneal", "adapter.init": str(tmp_path / "evolved"), "schedule.rate": 0.02, "budget.generations": 2}
    annealed = finish(daemon, daemon.submit(task, back))
    assert annealed.best_score > annealed.baseline_score > evolved.baseline_score


@pytest.mark.parametrize("folder", [template_folder("anneal"), ROOT / "examples/scaffolding", ROOT / "examples/golden"])
def test_the_shipped_tasks_run(daemon, root, folder):
    small = {"budget.generations": 1, "schedule.phases": [{"updates": 1}], "generation.max_new_tokens": 2}
    report = finish(
        daemon, daemon.submit(folder, small | {"model": str(root / "model"), "embedding.model": "structural"})
    )
    assert "cycle 1 of 1: gradient" in [event.data.get("stage") for event in daemon.client.events(report.id)]
    assert list(report.skills) == [skill["name"] for skill in report.spec["skills"]]
    assert {check["name"] for check in report.spec["verification"]["checks"]} <= report.verification.keys()


def test_a_module_passes_its_trial_and_trains_on_from_its_champion(daemon, task):
    def sleep():
        client.cycles.wait(client.cycles.start(["tiny"]).id, timeout=PATIENCE_SECONDS)

    client = daemon.client
    client.modules.create(read_task(task))
    sleep()
    assert [check.passed for check in client.modules.promote("tiny").verdict.checks] == [True, True]
    earlier = {each.id for each in client.experiments()}
    sleep()
    [run] = [each.id for each in client.experiments() if each.id not in earlier and each.generation]
    [trained] = [each for each in client.genomes(run) if each.generation == 1]
    assert client.genome(run, trained.parents[0]).operator not in ("start", "scaffold")
    assert phases(daemon, run)[0]["skills"]["yes"] == 1
