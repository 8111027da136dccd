"""The validation pipeline, with the real tools in the real sandbox."""

import json
import sys
from collections import deque

import numpy as np
import pytest

from evolutiond.core.errors import TaskError
from evolutiond.programs.pipeline.benchmark import compare
from evolutiond.programs.pipeline.gates import new_findings
from evolutiond.programs.pipeline.results import difference, leaves
from tests.programs.tasks import EVALUATOR, rewrite
from tests.scripted_endpoint import ScriptedEndpoint, completion

UNTIDY = "import os\n\n\ndef guess(x):\n    return eval('x')\n"
FILES = {"program.py": UNTIDY, "evaluator.py": EVALUATOR}
LINT = {"ruff": ["--select=F"], "security": True}
TESTS = {
    "test_program.py": "from program import guess\n\ndef test_it_is_positive():\n    assert guess(1) > 0\n",
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
}
SLEEPER = "import time\n\ndef guess(x):\n    time.sleep({})\n    return 7\n"
WORKLOAD = {"bench.py": "from program import guess\n\ndef prepare(seed):\n    return lambda: guess(seed)\n"}
BENCHMARK = {"workload": "bench.py", "rounds": 10, "warmup": 0}


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        ("# The old findings move down.\n" + UNTIDY, None),
        ("import sys  # noqa\n" + UNTIDY, "ruff: program.py:1: F401 `sys` imported but unused"),
        (UNTIDY + "exec('1')\n", "security: program.py:6: S102"),
        ("import sys\n" + UNTIDY + "exec('1')\n", "ruff: "),
    ],
    ids=["old", "silenced", "insecure", "both"],
)
def test_lint_counts_only_new_findings(evaluate, candidate, reason):
    outcome = evaluate(FILES, candidate, pipeline=LINT)
    assert outcome.status == ("invalid" if reason else "scored")
    assert (outcome.reason or "").startswith(reason or "")


def test_a_finding_is_new_when_there_is_one_more_of_it():
    known = [("a.py", 3, "redefined from line 1")]
    assert new_findings(known, [("a.py", 9, "redefined from line 7")]) == []
    assert len(new_findings(known, [*known, ("a.py", 9, "redefined from line 7")])) == 2
    assert new_findings(known, [("b.py", 3, "redefined from line 1")]) == ["b.py:3: redefined from line 1"]


def test_mypy_counts_new_errors_and_new_silencers(evaluate):
    start = "old: int = ''\n"
    candidate = f"new: str = 1\nhidden: str = 1  # type: ignore\n{start}"
    files = {**FILES, "program.py": start, "mypy.ini": "[mypy]\nnum_workers = 2\n"}
    reason = evaluate(files, candidate, pipeline={"mypy": True}).reason
    assert "program.py:2: the comment `# type: ignore` silences" in reason
    assert reason.startswith("mypy: program.py:1: Incompatible types")
    assert "program.py:3" not in reason


def test_a_tool_that_cannot_check_the_start_fails_the_task(evaluate):
    with pytest.raises(TaskError, match=r"(?s)pipeline\.ruff could not check.*--no-such"):
        evaluate(FILES, pipeline={"ruff": ["--no-such"]})


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        ("def guess(x):\n    return 7", None),
        ("def guess(x):\n    return -7", "pytest: FAILED test_program.py::test_it_is_positive"),
        ("import os\nos._exit(0)", "pytest: it ended before the tests had run"),
    ],
    ids=["passes", "fails", "exits"],
)
def test_pytest(evaluate, candidate, reason):
    outcome = evaluate(FILES | TESTS, candidate, pipeline={"pytest": True})
    assert outcome.score == (None if reason else 0)
    assert outcome.cause.startswith(reason or "")


def test_commands_run_in_order_each_in_a_fresh_copy(evaluate):
    spoil = ["sh", "-c", "echo 'raise SystemExit' > evaluator.py"]
    assert evaluate(FILES, pipeline={"commands": [spoil, ["grep", "guess", "{program}"]]}).score == -25
    outcome = evaluate(FILES, pipeline={"commands": [["sh", "-c", "echo deadlock >&2; exit 3"], ["false"]]})
    assert outcome.reason.endswith("exited with status 3\ndeadlock")
    outcome = evaluate(FILES, pipeline={"commands": [["sleep", "60"]]}, timeout_seconds=0.2)
    assert (outcome.status, outcome.reason) == ("timeout", "command: passed the time limit of 0.2 s")


def test_the_benchmark_scores_the_start_1_and_a_candidate_by_its_interval(evaluate):
    files, pipeline = FILES | WORKLOAD | {"program.py": SLEEPER.format(0.02)}, {"benchmark": BENCHMARK}
    assert evaluate(files, pipeline=pipeline).score == 1
    outcome = evaluate(files, "def guess(x):\n    return 5", pipeline=pipeline)
    assert 1 < outcome.score == outcome.metrics["speedup_low"] < outcome.metrics["speedup_high"]
    assert outcome.metrics["combined_score"] == -4
    assert evaluate(files, pipeline=pipeline, score_key="combined_score").score == 0
    outcome = evaluate(files, "def guess(x):\n    return {2: 7}[x]", pipeline=pipeline)
    assert (outcome.status, outcome.reason[:10], outcome.cause[:8]) == ("crashed", "benchmark:", "KeyError")


@pytest.mark.parametrize("root", ["", "src/", "python/lib/"])
def test_the_tasks_package_comes_before_an_installed_one_of_its_name(evaluate, root):
    module, check = f"{root}pluggy/guess.py", "from pluggy.guess import N\n"
    files = {
        f"{root}pluggy/__init__.py": "",
        module: "N = 1\n",
        "scripts/check.py": f"{check}assert N == 2\n",
        "evaluator.py": f"{check}def evaluate(path):\n    return N\n",
        "bench.py": f"{check}def prepare(seed):\n    return int\n",
    }
    command = [sys.executable, "scripts/check.py"]
    assert evaluate(files, "N = 2\n", evolve=module, pipeline={"commands": [command]}).score == 2
    assert evaluate(files, evolve=module, pipeline={"benchmark": BENCHMARK}).score == 1


def test_the_tasks_package_replaces_a_copy_that_was_preloaded(evaluate):
    files = {
        "lib/landlockpy/__init__.py": "N = 1\n",  # The fork parent has imported it, as pandas would dateutil.
        "evaluator.py": "from landlockpy import N\ndef evaluate(path):\n    return N\n",
    }
    assert evaluate(files, "N = 2\n", evolve="lib/landlockpy/__init__.py").score == 2


@pytest.mark.parametrize(
    ("before", "on_core"),
    [("pass", True), ("os.fork() or os._exit(0); os.wait()", False), ("os.fork() or signal.pause()", False)],
)
def test_time_off_the_core_is_left_out_only_for_a_process_with_no_children(evaluate, before, on_core):
    evaluator = f"""
import os, signal
from types import SimpleNamespace
from evolutiond.programs.timed_calls import own_time
def evaluate(path):
    {before}
    return own_time(5e9, *(SimpleNamespace(ru_nvcsw=0, ru_nivcsw=n, ru_utime=n, ru_stime=0) for n in (0, 1)))
"""
    assert evaluate({"evaluator.py": evaluator}).score == (1e9 if on_core else 5e9)


def test_with_no_evaluator_the_workload_must_give_what_the_start_gives(evaluate):
    def outcome(start, candidate):
        files = WORKLOAD | {"program.py": f"import os\ndef guess(x):\n    {start}\n"}
        pipeline = {"commands": [["true"]], "benchmark": BENCHMARK}
        return evaluate(files, f"def guess(x):\n    {candidate}\n", pipeline=pipeline)

    wrong = outcome("return [x, 1]", "yield from [x, 2]")
    assert (wrong.status, wrong.score) == ("invalid", None)
    assert wrong.reason == "benchmark: the workload's result[1] is 2 where the starting program gives 1"
    assert outcome("return os.urandom(16)", "return b''").status == "scored"


class Point:
    def __init__(self, x):
        self.x = x


class Node:
    __slots__ = ("a_parent", "x")

    def __init__(self, x):
        self.a_parent, self.x = [self], x


@pytest.mark.parametrize(
    ("own", "reference", "found"),
    [
        ({"b": 0.1 + 0.2, "a": {2, 1}}, {"a": {1, 2}, "b": 0.3}, None),
        ([np.nan, np.inf, 1, 7**9000], np.array([np.nan, np.inf, 1.0, 7**9000], object), None),
        ([Point(1), lambda: 0], [Point(1), lambda: 0], None),
        (Point([0.3001]), Point([0.3]), "result['x'][0] is 0.3001 where the starting program gives 0.3"),
        ({"a": 1}, {"b": 1}, "sorted(result)[0] is 'a'"),
        ([*range(30_000)], [*range(30_001)], "result is '<30000 items>'"),
        ("x" * 999 + "a", "x" * 999 + "b", "result is 'xxx"),
        (7**9000 + 1, 7**9000, "result is '0x"),
        (None, [], "result is None"),
        (Node(1), Node(1), None),
        (Node(1), Node(2), "result['x'] is 1"),
        (deque([complex(0.1 + 0.2)]), deque([complex(0.3)]), None),
        ({Point(1): 2}, {Point(1): 2}, None),
    ],
    ids=range(13),
)
def test_results_differ_in_substance_and_not_in_order_address_or_last_digits(own, reference, found):
    told = difference(*(json.loads(json.dumps(leaves(each))) for each in (own, reference)))
    assert (told and told[: len(found or "")]) == found


def test_a_data_frame_is_compared_beyond_what_it_prints():
    pandas = pytest.importorskip("pandas")
    own, reference = (leaves(pandas.DataFrame({"a": [0] * 50 + [x] + [0] * 50})) for x in (1, 2))
    assert difference(own, reference).startswith("result['a'][50] is 1")


def test_a_benchmark_command_is_built_first_and_never_given_one_seed_twice(evaluate):
    benchmark = {"build": ["touch", "built"], "workload": ["mkdir", "built/../{seed}"], "warmup": 3}
    assert evaluate(FILES, pipeline={"benchmark": benchmark}).status == "crashed"
    assert evaluate(FILES, pipeline={"benchmark": benchmark | {"build": ["mkdir", "built"]}}).score == 1


def test_noise_is_rarely_credited_and_a_real_change_is():
    rng = np.random.default_rng(0)

    def speedups(factor):
        timings = rng.lognormal(sigma=0.2, size=(200, 2, 20))
        return np.array([compare(own / factor, reference, rng)["speedup"] for own, reference in timings])

    assert np.mean(speedups(1) > 1) < 0.07
    assert np.median(speedups(1)) == 1
    assert 1.6 < np.median(speedups(2)) < 2
    assert 0.5 < np.median(speedups(0.5)) < 0.6


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pipeline": {"benchmark": BENCHMARK}}, "the fastest program does nothing"),
        ({"pipeline": {"benchmark": BENCHMARK, "pytest": []}, "direction": "minimize"}, "would slow the program"),
        ({"pipeline": {"benchmark": BENCHMARK, "pytest": True}, "score_key": "other"}, "the only score is"),
        ({"pipeline": {"benchmark": {"workload": "program.py"}}}, "may not time itself"),
        ({"pipeline": {"benchmark": {"workload": "bnech.py"}}}, "did you mean 'bench.py'"),
        ({"pipeline": {"mypy": True}, "evolve": "main.c"}, "it checks Python"),
        ({"pipeline": {"pytest": True}, "evaluator": None}, "can do without one"),
    ],
)
def test_a_pipeline_that_cannot_work_is_refused(evaluate, keys, message):
    with pytest.raises(TaskError, match=message):
        evaluate({**WORKLOAD, "main.c": ""}, **keys)


def test_a_failed_stage_goes_to_the_mutator_and_its_repair_becomes_champion(start_daemon, run):
    with ScriptedEndpoint(completion(rewrite("undefined")), completion(rewrite("7"))) as endpoint:
        daemon = start_daemon(f'[llm]\nbase_url = "{endpoint.base_url}"\nconcurrency = 1\n')
        files, pipeline = WORKLOAD | {"program.py": UNTIDY}, {**LINT, "benchmark": BENCHMARK}
        report = run(
            daemon, files, pipeline=pipeline, operators=["llm"], budget={"llm_calls": 1}, score_key="combined_score"
        )
        daemon.client.resume(report.id, {"llm_calls": 2})
        report = daemon.client.report(daemon.wait(report.id).id)
        assert "ruff: program.py:2: F821" in endpoint.requests[1].prompt
    assert (report.state, report.baseline_score, report.spec["parallel_evaluations"]) == ("succeeded", -25, 1)
    repaired = daemon.client.genome(report.id, 2)
    assert report.champion_id == 2
    assert daemon.client.genome(report.id, 0).fitness_terms["perf"] == 0.5
    assert [each.after for each in report.summary if "low end" in each.measure] == [repaired.metrics["speedup_low"]]
