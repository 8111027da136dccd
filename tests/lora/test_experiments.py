"""Whole experiments on a real daemon, with small random models."""

import json
import re

import pytest
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file

from tests.tiny_models import tiny_model, tiny_task

# A random model writes no text that the guards could judge.
UNGUARDED = {"guards": {"coherence": False, "collapse": False}}


def finish(daemon, task, overrides=None):
    experiment = daemon.run(task, overrides)
    assert experiment.state == "succeeded", experiment.error
    return daemon.client.report(experiment.id)


def events(daemon, report, kind):
    return [event.data for event in daemon.client.events(report.id) if event.type == kind]


def answer_of_the_model_card(daemon, report, folder):
    daemon.client.export(report.id, folder)
    code = "".join(re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL))
    exec(code.replace("path/to/this/folder", str(folder)), names := {})
    return names["answer"]


def history(daemon, report):
    return [each.mean_score for each in daemon.client.generations(report.id)]


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "lfm2", "bloom"])
def test_the_export_loaded_by_peft_alone_gives_the_reported_outputs(lora_daemon, tmp_path, architecture):
    overrides = {"adapter.alpha": 24, "budget.generations": 10, **UNGUARDED}
    report = finish(lora_daemon, tiny_task(tmp_path, architecture), overrides)
    assert report.best_score > report.baseline_score
    assert report.test["interval"][0] > 0
    assert report.evaluations == 160

    answer = answer_of_the_model_card(lora_daemon, report, tmp_path / "champion")
    assert [answer(sample.prompt) for sample in report.samples] == [sample.after for sample in report.samples]
    assert any(sample.before != sample.after for sample in report.samples)


def test_labels_are_searched_in_their_own_space_which_is_rebuilt_and_exported(lora_daemon, task, tmp_path):
    teams = {"red": "A", "blue": "B", "pink": "C", "gold": "D"}
    rows = "".join(f"Item {n} is {colour}.,{team}\n" for n in range(20) for colour, team in teams.items())
    (task / "teams.csv").write_text(f"prompt,completion\n{rows}")
    overrides = {"train": "teams.csv", "search.rebuild_every": 5, "budget.generations": 15, **UNGUARDED}
    report = finish(lora_daemon, task, overrides)
    assert report.improved
    layers, targets, rank = 2, 5, 8
    assert [line["dimensions"] for line in events(lora_daemon, report, "line")] == [layers * targets * rank] * 3
    answer = answer_of_the_model_card(lora_daemon, report, tmp_path / "champion")
    assert [answer(sample.prompt) for sample in report.samples] == [sample.after for sample in report.samples]


def test_a_spreadsheets_own_columns_make_a_chat_adapter(lora_daemon, task, tmp_path):
    rows = "".join(f'"Item\n{number}";ok\r\n' for number in range(80))
    (task / "my data.csv").write_text(f"Customer message;Team\r\n{rows}", "utf-8-sig")
    columns = {"user": "Customer message", "completion": "Team"}
    report = finish(
        lora_daemon, task, {"train": "my data.csv", "columns": columns, "budget.generations": 10, **UNGUARDED}
    )
    answer = answer_of_the_model_card(lora_daemon, report, tmp_path / "champion")
    for sample in report.samples:
        assert answer([{"role": "user", "content": sample.prompt}]) == sample.after


@pytest.mark.parametrize(
    "search",
    [
        {"space": "full", "algorithm": "cma"},
        {"space": "full", "algorithm": "es"},
        {"space": "spectral"},
        {"space": "spectral", "noise": "plain", "covariance": "diagonal"},
        {"space": "projected", "algorithm": "es", "noise": "plain", "sigma": 0.1},
    ],
    ids=str,
)
def test_every_space_and_algorithm_learns(lora_daemon, task, search):
    report = finish(lora_daemon, task, {"search": search, **UNGUARDED})
    assert report.improved


def test_two_workers_and_a_killed_daemon_give_what_one_unbroken_worker_gives(
    lora_daemon, start_daemon, roots_config, task
):
    """Device processes are dear to start, so both spaces share one kill. They take turns, so that each has both."""
    pair = start_daemon(roots_config + 'devices = ["cpu", "cpu"]\n', {"OMP_NUM_THREADS": "1"})
    raised = finish(pair, task, {"search.space": "auto", "budget.generations": 10}).id
    killed = pair.submit(task, {"search.space": "spectral", "budget.generations": 30})
    pair.until(killed, lambda each: each.generation >= 3)
    pair.kill()
    pair.start().wait(killed)
    pair.client.resume(raised, {"generations": 30})
    for space, experiment in (("auto", raised), ("spectral", killed)):
        expected = finish(lora_daemon, task, {"search.space": space, "budget.generations": 30})
        assert pair.wait(experiment).state == "succeeded"
        report = pair.client.report(experiment)
        assert history(pair, report) == pytest.approx(history(lora_daemon, expected), abs=1e-4)
        assert (report.evaluations, report.best_score) == (480, pytest.approx(expected.best_score, abs=1e-4))


def test_a_raised_budget_goes_on_as_if_it_had_been_there(lora_daemon, task):
    whole = finish(lora_daemon, task, {"budget": {"evaluations": 330}})
    assert whole.evaluations == 320
    half = finish(lora_daemon, task, {"budget.generations": 10})
    lora_daemon.client.resume(half.id, {"generations": 20})
    assert lora_daemon.wait(half.id).best_score == whole.best_score
    assert history(lora_daemon, half) == history(lora_daemon, whole)


@pytest.mark.parametrize("space", ["projected", "spectral", "full"])
def test_a_champion_can_be_the_next_start(lora_daemon, task, space):
    first = finish(lora_daemon, task, {"budget.generations": 5, "adapter.rank": 2})
    lora_daemon.client.export(first.id, task / "champion")
    second = finish(lora_daemon, task, {"adapter.init": "champion", "search.space": space})
    assert second.baseline_score == pytest.approx(first.best_score, abs=1e-4)
    assert second.best_score > second.baseline_score


def test_targets_layers_and_rank_decide_the_exported_tensors(lora_daemon, task):
    adapter = {"rank": 3, "targets": ["down_proj"], "layers": [1]}
    lora_daemon.client.export(finish(lora_daemon, task, {"adapter": adapter, **UNGUARDED}).id, task / "out")
    shapes = {name: list(each.shape) for name, each in load_file(task / "out/adapter_model.safetensors").items()}
    stem = "base_model.model.model.layers.1.mlp.down_proj"
    assert shapes == {f"{stem}.lora_A.weight": [3, 64], f"{stem}.lora_B.weight": [32, 3]}


def test_shape_trials_try_other_shapes_and_the_winner_goes_on(lora_daemon, task):
    report = finish(lora_daemon, task, {"shape": {"trials": 3, "generations": 3}, "budget.generations": 17})
    *trials, last = events(lora_daemon, report, "line")
    assert [line["parent"] for line in trials] == [0] * 4
    assert len({json.dumps(line["shape"]) for line in trials}) > 2
    assert last["shape"] == trials[last["parent"] - 1]["shape"]
    assert report.improved


def test_only_milestones_and_what_may_yet_be_used_keep_their_weights(lora_daemon, task):
    overrides = {"checkpoints": {"validate_every": 1, "keep_every": 6, "keep_most": 2}, "search.stall": 0}
    no_archives = {"diversity.enabled": False, "stepping_stones.enabled": False, "budget.generations": 22}
    report = finish(lora_daemon, task, overrides | no_archives | UNGUARDED)
    genomes = [lora_daemon.client.genome(report.id, each.id) for each in lora_daemon.client.genomes(report.id)]
    kept = {genome.generation for genome in genomes if genome.blobs}
    promised = {12, 18, 22, genomes[report.champion_id].generation}
    elites = {genome.generation for genome in sorted(genomes, key=lambda genome: genome.score)[-10:]}
    assert promised <= kept <= promised | elites | {17, 19, 20, 21}


@pytest.mark.parametrize(("budget", "reason"), [({"target": -3.5}, "target"), ({"patience": 1}, "patience")])
def test_target_and_patience_end_a_run(lora_daemon, task, budget, reason):
    report = finish(lora_daemon, task, {"budget": budget | {"generations": 400}, "checkpoints.validate_every": 1})
    assert report.stopped_by == reason


def test_a_reward_that_is_pure_noise_moves_little_and_crowns_nobody(lora_daemon, task):
    (task / "noise.py").write_text(
        "import random\ndef noise(completions, **_): return [random.random() for _ in completions]"
    )
    overrides = {"rewards": "noise.py:noise", "budget.generations": 200, "search": {"plateau": 2, "restarts": 1}}
    report = finish(lora_daemon, task, overrides)
    assert (report.champion_id, report.improved, report.stopped_by) == (0, False, "plateau")
    assert report.verdict.startswith("Nothing better was found")
    assert events(lora_daemon, report, "restart")
    updates = [each.metrics["updated"] for each in lora_daemon.client.generations(report.id)]
    assert sum(updates) < len(updates) / 5


def test_a_reward_for_repetition_is_fooled_only_without_the_guards(lora_daemon, task):
    (task / "same.py").write_text(
        "def same(completion_ids, **_): return [len(t) - 2 * len(set(t)) for t in completion_ids]"
    )
    overrides = {"rewards": "same.py:same", "generation.max_new_tokens": 12, "budget.generations": 25}
    fooled = finish(lora_daemon, task, overrides | UNGUARDED)
    assert all(len(set(sample.after)) <= 2 for sample in fooled.samples)
    guarded = finish(lora_daemon, task, overrides)
    assert guarded.best_score < fooled.best_score
    assert sum(len(set(sample.after)) <= 2 for sample in guarded.samples) <= 2


def test_collapse_rolls_back_to_the_last_healthy_state_with_a_smaller_step(lora_daemon, task):
    search = {"space": "full", "noise": "plain", "sigma": 1.0, "algorithm": "es"}
    overrides = {"rewards": [{"name": "separation", "weight": -1}], "search": search, "guards.coherence": False}
    report = finish(lora_daemon, task, overrides | {"budget.generations": 20})
    rollback = events(lora_daemon, report, "rollback")[0]
    assert (rollback["to"], "collapse index" in rollback["reason"]) == (rollback["from"] - 1, True)
    sigmas = [each.metrics["sigma"] for each in lora_daemon.client.generations(report.id)]
    assert sigmas[: 5 * rollback["from"] + 5] == [1.0] * 5 * rollback["from"] + [0.5] * 5


def test_compare_and_basin_set_adapters_beside_each_other(lora_daemon, task, model_root, tmp_path):
    report = finish(lora_daemon, task)
    lora_daemon.client.export(report.id, tmp_path / "evolved")
    config = LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False, use_rslora=True)
    get_peft_model(tiny_model(), config).save_pretrained(tmp_path / "random")
    adapters = ["--adapter", tmp_path / "evolved", "--adapter", tmp_path / "random"]

    start, evolved, random = json.loads(lora_daemon.command("compare", task, *adapters, "--json").stdout)["comparison"]
    assert (start["score"], evolved["score"]) == pytest.approx((report.baseline_score, report.best_score))
    assert (evolved["passed"], evolved["score"] > random["score"]) == (True, True)

    drawn = lora_daemon.command("basin", model_root / "model", *adapters, "--out", tmp_path / "map.png", "--json")
    assert [each["collapse_index"] for each in json.loads(drawn.stdout)["basins"]] == pytest.approx(
        [row["collapse_index"] for row in (start, evolved, random)]
    )
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
