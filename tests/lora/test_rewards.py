import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolutiond.lora.rewards import text
from evolutiond.lora.rewards.markers import AGL, marker_scores
from tests.scripted_endpoint import ScriptedEndpoint

CALL = '{"name": "weather", "arguments": {"city": "Oslo", "days": 2}}'


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (text.exact_match, (' "paris". ', "Paris"), 1),
        (text.exact_match, ("-5", "5"), 0),
        (text.exact_match, ("7", "007"), 0),
        (text.exact_match, ("", "."), 0),
        (text.contains, ("It is Paris, I think", "paris"), 1),
        (text.contains, ("17", "7"), 0),
        (text.contains, ("首都是北京。", "北京"), 1),
        (text.length, (5, 10, 20), 0.5),
        (text.length, (40, None, 20), 0.5),
        (text.length, (20, 20, 20), 1),
        (text.json_valid, ('```json\n{"a": 1}\n```', None), 1),
        (text.json_valid, ('{"a": 1}', ["a", "b"]), 0.75),
        (text.json_valid, ("12", None), 0),
        (text.json_valid, ("[NaN]", None), 0),
        (text.json_valid, ("[" * 100_000, None), 0),
        (text.tool_call, (f"<tool_call>{CALL}</tool_call>", CALL), 1),
        (text.tool_call, (CALL.replace("Oslo", "Rome"), CALL), 5 / 6),
        (text.tool_call, (CALL.replace("weather", "play"), CALL), 1 / 3),
        (text.tool_call, (CALL, "No tool is needed."), 0),
        (text.tool_call, ("Sunny", None), 0),
    ],
    ids=lambda value: getattr(value, "__name__", repr(value)[:30]),
)
def test_text_rewards(function, arguments, expected):
    assert function(*arguments) == pytest.approx(expected)


@settings(derandomize=True)
@given(st.lists(st.lists(st.sampled_from([*AGL, "tree"]), max_size=6), min_size=1, max_size=8))
def test_a_members_agl_scores_average_to_the_formula(responses):
    hits = [word for words in responses for word in words if word != "tree"]
    expected = 0.7 * min(1, len(hits) / (2 * len(responses))) + 0.3 * len(set(hits)) / 38
    assert marker_scores([" ".join(words) for words in responses], "agl", None).mean() == pytest.approx(expected)


def test_the_other_marker_presets():
    tonight = marker_scores(["WITNESS the emerging boundaries", "an emergency", "aware " * 9], "tonight", None)
    assert tonight == pytest.approx([0.7, 0, 0.5])
    assert marker_scores(["I think it exists", "Iron is mined"], "depth", None) == pytest.approx([0.6, 0])
    assert marker_scores(["Tea, tea"], None, ["tea", "cake"]) == pytest.approx([0.85])


TRL_STYLE = """
import asyncio
from helper import HALF
calls = 0

async def chat(prompts, completions, completion_ids, trainer_state, number, log_metric, log_extra, **rest):
    global calls
    calls += 1
    await asyncio.sleep(0)
    assert len({len(each) for each in (prompts, completions, completion_ids, number)}) == 1
    assert all(prompt == [{"role": "user", "content": f"Item {n}"}] for prompt, n in zip(prompts, number))
    assert all(list(message) == ["role", "content"] and message["role"] == "assistant" for [message] in completions)
    log_extra("unused", number)
    log_metric("calls", calls)
    log_metric("progress", trainer_state.global_step / trainer_state.max_steps)
    return [HALF if n % 2 else None for n in number]

def only_what_it_names(completions):
    return [1] * len(completions)
"""


def test_trl_reward_functions_run_unchanged_in_one_lasting_process(lora_daemon, task):
    rows = [{"prompt": [{"role": "user", "content": f"Item {n}"}], "number": n} for n in range(40)]
    (task / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (task / "rewards.py").write_text(TRL_STYLE)
    (task / "helper.py").write_text("HALF = 0.5")
    rewards = [{"name": "rewards.py:chat", "weight": 4}, {"name": "rewards.py:only_what_it_names"}]
    experiment = lora_daemon.run(task, {"rewards": rewards, "budget.generations": 4, "prompts_per_generation": 28})
    assert experiment.state == "succeeded", experiment.error
    generations = list(lora_daemon.client.generations(experiment.id))
    assert [each.metrics["progress"] for each in generations] == [0, 0.25, 0.5, 0.75]
    assert generations[3].metrics["calls"] == generations[0].metrics["calls"] + 3
    assert generations[0].metrics["reward/rewards.py:chat"] == 0.5
    assert 1 < generations[0].mean_score < 3


def test_every_built_in_reward_runs_and_the_judge_is_counted(start_daemon, roots_config, task):
    rewards = [
        *({"name": name} for name in ("exact_match", "contains", "json_valid", "tool_call", "coherence", "separation")),
        {"name": "regex", "pattern": "^"},
        {"name": "length", "max": 3, "unit": "tokens"},
        {"name": "markers", "preset": "depth"},
        {"name": "similarity"},
        {"name": "judge", "rubric": "Is it polite?"},
    ]
    with ScriptedEndpoint("Grade: 7") as endpoint:
        daemon = start_daemon(f'{roots_config}[llm.endpoints.judge]\nbase_url = "{endpoint.base_url}"\n')
        experiment = daemon.run(task, {"rewards": rewards, "budget.generations": 1, "population.size": 4})
    assert experiment.state == "succeeded", experiment.error
    [metrics] = [each.metrics for each in daemon.client.generations(experiment.id)]
    assert {f"reward/{reward['name']}" for reward in rewards} <= set(metrics)
    assert (metrics["reward/judge"], metrics["reward/regex"]) == pytest.approx((0.7, 1))
    assert 0 < metrics["reward/similarity"] < 0.9
    assert experiment.usage.llm_calls == len(endpoint.requests)
    assert "Is it polite?" in endpoint.requests[0].prompt
