"""Each fault ends in a message that names its cause, or in recovery, and the daemon goes on."""

import pytest

from evolutiond.client import ApiError


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train": "trian.jsonl"}, "did you mean 'train.jsonl'"),
        ({"model": "/etc"}, "model_roots"),
        ({"model": "no such model"}, "'no such model' was not found"),
        ({"rewards": "exact"}, "neither a built-in"),
        ({"rewards": [{"name": "length"}]}, "needs min or max"),
        ({"rewards": [{"name": "exact_match", "pattern": "a"}]}, "takes no pattern"),
        ({"rewards": [{"name": "regex", "pattern": "("}]}, "pattern: missing"),
        ({"rewards": [{"name": "judge", "rubric": "Short?"}]}, "judge needs the endpoint"),
        ({"rewards": "absent.py:f"}, "no file 'absent.py'"),
        ({"adapter.init": "absent"}, "adapter.init: the task has no file"),
        ({"adapter.rank": 100_000}, "adapter.rank"),
        ({"validation": "train.jsonl"}, "none is left to train on"),
        ({"search.space": "spectral", "population.size": 2}, "CMA-ES needs at least 3"),
        ({"model": "m" * 300}, "was not found"),
        ({"budget.evaluations": 3}, "one generation takes 16"),
    ],
)
def test_a_wrong_task_is_refused_at_submission(lora_daemon, task, overrides, message):
    with pytest.raises(ApiError, match=message):
        lora_daemon.submit(task, overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "train.jsonl has no rows"),
        ('{"prompt": "a"}\n{"prompt": \n', "train.jsonl, line 2: not valid JSON"),
        ('{"prompt": "a"}\n' * 9, "too few distinct prompts"),
        ("".join(f'{{"prompt": "{n}"}}\n' for n in range(9)), r"line \d: the reward reference_likelihood needs"),
    ],
)
def test_a_wrong_data_set_is_refused_at_submission(lora_daemon, task, text, message):
    (task / "train.jsonl").write_text(text)
    with pytest.raises(ApiError, match=message):
        lora_daemon.submit(task)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"adapter.targets": ["q_proj", "out_proj"]}, "'out_proj' matches no module; the model has self_attn.q_proj"),
        ({"adapter.layers": [7]}, "no layer 7"),
        ({"generation.max_new_tokens": 1020}, "pass the model's context of 1,024"),
        ({"search": {"space": "full", "algorithm": "cma", "covariance": "full"}}, "a full matrix for"),
    ],
)
def test_a_task_that_does_not_fit_the_model_fails_with_the_cause(lora_daemon, task, overrides, message):
    experiment = lora_daemon.run(task, overrides)
    assert (experiment.state, message in experiment.error) == ("failed", True), experiment.error


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("raise KeyError('oops')", "KeyError: 'oops'"),
        ("while True: pass", "passed timeout_seconds"),
        ("import os; os._exit(0)", "crashed"),
        ("return [float('nan')] * len(completions)", "NaN or infinity for every completion"),
        ("return [None] * len(completions)", "None for every completion"),
        ("return [1.0]", "gave 1 values for 12 completions"),
        ("return 1.0", "not a list"),
    ],
)
def test_a_broken_reward_fails_with_the_cause(lora_daemon, task, body, message):
    (task / "rewards.py").write_text(f"def broken(completions, **_):\n    {body}\n")
    experiment = lora_daemon.run(task, {"rewards": "rewards.py:broken", "timeout_seconds": 2})
    assert (experiment.state, message in experiment.error) == ("failed", True), experiment.error
    assert "rewards.py:broken" in experiment.error


def test_an_occasional_nan_never_wins_over_negative_rewards(lora_daemon, task):
    (task / "rewards.py").write_text(
        "def sometimes(completions, **_):\n    return [float('nan') if 'a' in c else -1.0 for c in completions]\n"
    )
    experiment = lora_daemon.run(task, {"rewards": "rewards.py:sometimes", "budget.generations": 10})
    assert (experiment.state, experiment.champion_id, experiment.best_score) == ("succeeded", 0, -1)
    generations = list(lora_daemon.client.generations(experiment.id))
    assert generations[0].metrics["invalid"] > 0
    assert {each.best_score for each in generations} == {-1}
    warnings = " ".join(lora_daemon.client.report(experiment.id).preflight["warnings"])
    assert "the reward is -1 on every held-out prompt" in warnings
    assert "cut off" in warnings


def test_references_that_no_answer_is_long_enough_to_match_are_pointed_out(lora_daemon, task):
    overrides = {"rewards": "exact_match", "generation.max_new_tokens": 1, "budget.generations": 1}
    warnings = lora_daemon.client.report(lora_daemon.run(task, overrides).id).preflight["warnings"]
    assert "references have up to 2 tokens, and generation.max_new_tokens allows 1" in warnings


def test_rows_without_a_prompt_cannot_pass_one_completion_off_as_many(lora_daemon, task):
    (task / "train.jsonl").write_text("".join(f'{{"text": "Line {n} is ok"}}\n' for n in range(40)))
    with pytest.raises(ApiError, match="a `text` row has no prompt"):
        lora_daemon.submit(task, {"rewards": "json_valid"})
    assert lora_daemon.run(task, {"budget.generations": 2}).state == "succeeded"
