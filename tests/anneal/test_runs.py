"""Whole schedules on a small random model, in this process, where what is trained on can be watched."""

import json

import numpy as np
import pytest
import torch

from benchmarks.anneal_runs import run
from evolutiond.anneal.session import AnnealSession
from evolutiond.anneal.trainer import Trainer
from evolutiond.core.errors import TaskError
from evolutiond.lm import basin
from evolutiond.lm.adapters import Adapters

YES, NO = ({"skills": [name]} for name in ("yes", "no"))


@pytest.fixture
def trained_on(monkeypatch):
    """The prompts of every batch, and under "held out" those that must not be among them."""
    seen, gradient, read_splits = {"batches": []}, Trainer.gradient, AnnealSession.read_splits

    def watch_gradient(trainer, batches, *arguments):
        seen["batches"] += [seen["lm"].decode([prompt for prompt, _ in batch]) for batch in batches]
        return gradient(trainer, batches, *arguments)

    def watch_splits(session):
        splits, seen["lm"] = read_splits(session), session.lm
        seen["held out"] = {example.prompt for example in (*splits.selection, *splits.test, *splits.checks)}
        return splits

    monkeypatch.setattr(Trainer, "gradient", watch_gradient)
    monkeypatch.setattr(AnnealSession, "read_splits", watch_splits)
    return seen


@pytest.fixture
def train(task, root):
    return lambda overrides: run(task, overrides, root, task.parent / "adapter")


@pytest.mark.parametrize(
    "overrides",
    [{"schedule.preset": "hybrid"}, {"curriculum.enabled": True}, {"schedule.preset": "lamarckian"}],
    ids=str,
)
def test_no_held_out_prompt_is_trained_on_whichever_file_has_it(task, train, trained_on, overrides):
    both = (task / "yes.jsonl").read_text() + (task / "no.jsonl").read_text()
    (task / "both.jsonl").write_text(both * 2)
    (task / "check.jsonl").write_text('{"prompt": "Is 1?", "completion": "yes"}')
    skills = [{"name": name, "train": f"{name}.jsonl"} for name in ("yes", "no", "both")]
    keys = {
        "skills": skills,
        "recovery.data": "both.jsonl",
        "verification.checks": [{"name": "c", "data": "check.jsonl"}],
    }
    train(
        overrides | keys | {"schedule.cycles": 1, "schedule.batch": 60, "schedule.rehearse": 20, "schedule.updates": 3}
    )
    prompts = {prompt for batch in trained_on["batches"] for prompt in batch}
    assert len(prompts) > 140
    assert len(trained_on["held out"]) > 30
    assert not prompts & trained_on["held out"]


@pytest.mark.parametrize(
    ("curriculum", "direction"),
    [({"column": "Quality"}, -1), ({"column": "quality", "reverse": True}, 1), ({"function": "rank.py:low"}, 1)],
    ids=str,
)
def test_the_curriculum_begins_at_the_top_of_each_set(task, train, trained_on, curriculum, direction):
    (task / "rank.py").write_text("def low(quality, **_):\n    return [-each for each in quality]\n")
    report = train({"curriculum": curriculum, "schedule.cycles": 1, "schedule.phases": [{"updates": 2}]})
    assert "only the top 12 of the 180 rows" in report["preflight"]["warnings"][-1]
    prompts = [prompt for batch in trained_on["batches"] for prompt in batch]
    assert [prompt[-1] for prompt in prompts] == list("?:") * 6
    left = [number for number in range(100)[::direction] if f"Is {number}?" not in trained_on["held out"]]
    assert prompts[::2] == [f"Is {number}?" for number in left[:6]]


def test_by_default_the_curriculum_begins_with_the_lowest_loss(train, trained_on):
    train({"curriculum.enabled": True, "schedule.cycles": 1, "schedule.phases": [YES]})
    lm = trained_on["lm"]
    prompts = [lm.tokenizer.encode(prompt) for batch in trained_on["batches"] for prompt in batch]
    answers = [[*lm.tokenizer.encode("yes"), 0]] * len(prompts)
    likelihoods = torch.cat(lm.engine.log_probabilities(Adapters(), prompts, answers)).mean(1)
    assert (likelihoods.diff() < 1e-4).all()


def test_recovery_runs_only_once_a_skill_has_regressed_and_brings_it_back(train, trained_on):
    recovery = {"type": "recovery", "updates": 30}
    phases = [YES | {"updates": 25}, recovery, NO | {"updates": 40}, recovery]
    report = train({"schedule.cycles": 1, "schedule.final_rate": 0.02, "schedule.phases": phases})
    assert [(each["name"], each["skills"]["yes"]) for each in report["phases"]] == [
        *(("start", 0), ("yes", 1), ("no", 0), ("recovery", 1))
    ]
    assert report["phases"][-1]["regressed"] == ["yes"]
    of_a_skill = [prompt.startswith("Is ") and prompt[3].isdigit() for prompt in trained_on["batches"][-1]]
    assert of_a_skill == [True] * 3 + [False] * 3
    assert report["preflight"]["warnings"] == []  # that the start scores 0 is no matter for gradients


def test_collapse_calls_for_recovery_and_then_for_rollbacks_at_half_the_rate(task, root, monkeypatch):
    def probe_states(lm, adapters, probes):
        return np.eye(len(probes))[None, [0] * len(probes) if adapters.modules else slice(None)]

    monkeypatch.setattr(basin, "probe_states", probe_states)  # every adapter runs all probes together
    schedule = {"cycles": 9, "rate": 0.016, "final_rate": 0.016, "updates": 1, "phases": [YES, {"type": "recovery"}]}
    report = run(task, {"guards": {"coherence": False}, "schedule": schedule}, root)
    assert [each["type"] for each in report["phases"][1:]] == ["gradient", "recovery"] * 5
    assert [each["terms"]["rate"] for each in report["phases"][1::2]] == [0.016, 0.008, 0.004, 0.002, 0.001]
    assert (report["stopped_by"], report["improved"]) == ("guards", False)


def test_evolution_phases_alone_improve_the_adapter(train):
    skills = [{"name": "yes", "train": "yes.jsonl", "check": "reference_likelihood"}]
    keys = {"skills": skills, "population.size": 12, "prompts_per_generation": 4}
    report = train(keys | {"schedule": {"cycles": 2, "phases": [{"type": "evolution", "generations": 5}]}})
    start, first, second = (each["score"] for each in report["phases"])
    assert start < first < second


def test_a_budget_ends_a_cycle_early_and_is_never_passed(train):
    report = train({"schedule.preset": "hybrid", "budget.evaluations": 19, "recovery.tolerance": 1})
    assert [each["name"] for each in report["phases"]] == ["start", "yes", "no", "evolution", "yes", "no"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"schedule.phases": [{"skills": ["yess"]}]}, "no skill 'yess'; did you mean 'yes'"),
        ({"schedule.phases": [{"type": "evolution", "updates": 2}]}, "takes no updates"),
        ({"schedule.phases": [{"type": "recovery"}]}, "recovery needs other phases"),
        ({"skills": [{"name": "a", "train": "yes.jsonl"}] * 2}, "named 'a'"),
        ({"skills": [{"name": "a", "train": "yes.jsonl", "validation": "yes.jsonl"}]}, "too few distinct prompts"),
        ({"skills": [{"name": "a", "train": "bare.jsonl", "check": "json_valid"}]}, "bare.jsonl, line .*a completion"),
        ({"skills": []}, "no file 'train.jsonl'"),
        ({"rewards": "tool_call"}, "rewards steer evolution phases"),
        ({"validation": "no.jsonl"}, "keys of each skill"),
        ({"search.restarts": 9}, "search.restarts is a key of the kind lora only"),
        ({"losses.resonance_weight": 1}, "needs an ontology"),
        ({"losses.ontology": "other.json"}, "completions names any of its entities"),
        ({"curriculum": {"enabled": True, "column": "completion"}}, "yes.jsonl, line .*needs a number"),
        ({"memory": {"enabled": True, "tokens": 256}, "generation.max_new_tokens": 800}, "pass the model's context"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_task_is_refused_with_its_cause(task, train, overrides, message):
    (task / "bare.jsonl").write_text("".join(json.dumps({"prompt": f"{number}?"}) + "\n" for number in range(9)))
    (task / "other.json").write_text('{"entities": [{"id": "perhaps", "importance": 1}]}')
    with pytest.raises((TaskError, ValueError), match=message):
        train(overrides)
