"""Programs' trials in the real sandbox: each row of the verdict."""

import json

import pytest
from typer.testing import CliRunner

from evolutiond.cli import app
from evolutiond.client import ApiError
from evolutiond.core.errors import TaskError
from evolutiond.core.promotion import PromotionSettings
from evolutiond.programs.shadow.admission import read_calls
from evolutiond.programs.shadow.evidence import Evidence, checks_of
from evolutiond.programs.shadow.replay import warmed
from evolutiond.programs.spec import CodeSpec
from tests.support.lab import UNTIMED, open_lab

EVALUATOR = "def evaluate(path):\n    from program import guess\n    return -abs(guess(1) - 10)\n"
SCORER = (
    "def score(call, output):\n    return -abs(output - call['expected']) if call['function'] == 'guess' else None\n"
)
CALLS = [{"function": "guess", "args": [x], "expected": x + 9} for x in range(2, 14)]
CALLS += [{"function": "name"}, {"function": "guess", "args": ["raises in both"]}]
FILES = {"evaluator.py": EVALUATOR, "scorer.py": SCORER, "inputs.jsonl": "\n".join(map(json.dumps, CALLS))}
LIVE = {"inputs": "Inputs.jsonl", "scorer": "./scorer.py", "equal": ["name"]}
LIMITS = {"rounds": 10, "significance": 0.05}


def program(offset, first="pass", name="'same'"):
    guess = f"def guess(x):\n    x + 0\n    {first}\n    return x + {offset}\n"
    return f"import os, time\n\n{guess}\ndef name():\n    return {name}\n"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab")) as opened:
        yield opened


def lab_command(lab, *arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--data-dir", str(lab.data.path)])
    return str(done.exception or done.stdout)


def rows(version):
    assert version.verdict, version.reason
    return {check.measure: check.passed for check in version.verdict.checks}


def test_a_better_challenger_passes_every_row_and_waits_for_an_operator(lab):
    name = lab.add(FILES | {"program.py": program(1)}, live=LIVE)
    version = lab.challenge(name, program(5))
    measures = ("objective", "score", "correctness", "throughput", "latency", "memory", "stability")
    assert rows(version) == dict.fromkeys(measures, True)
    objective = version.verdict.checks[0]
    assert (objective.champion, objective.challenger, objective.pairs) == (pytest.approx(-8), pytest.approx(-4), 12)
    assert (lab.states(name), lab.modules.get(name).waiting) == (["champion", "passed"], 2)
    assert lab.modules.promote(name).number == lab.modules.get(name).version == 2
    assert lab.modules.champion(name).files == {"program.py": program(5)}


@pytest.mark.parametrize(
    ("challenger", "reason"),
    [
        (program("(9 if x == 1 else 0)"), "score: -9 is worse than the champion's -8, on the module's inputs"),
        (program("(9 if x < 5 else 1)"), "objective: its score of -6 is not shown to be better"),
        (program(5, name="'other'"), "correctness: 1 of 1 outputs differ"),
        (program("(5 if x != 3 else float('nan'))"), "correctness: its output for call 2, to guess has no score"),
        (program(5, "assert x != 4, 'a secret'"), "stability: call 3, to guess raised AssertionError"),
        (program(5, "if x == 4: os._exit(3)"), "stability: loading and calling it"),
    ],
)
def test_a_wrong_or_lucky_challenger_is_rejected_even_if_promotion_is_automatic(lab, challenger, reason):
    name = lab.add(FILES | {"program.py": program(1)}, live=LIVE, promote="auto")
    version = lab.challenge(name, challenger)
    assert (reason in version.reason, "secret" in version.reason) == (True, False), version.reason
    assert lab.states(name) == ["champion", "rejected"]
    assert f"{version.trial.experiment}): rejected" in lab_command(lab, "show", version.trial.experiment)
    assert reason in lab.service.modules.heritage(name).errors[0].signature


def test_a_slower_and_larger_challenger_is_rejected_by_the_default_limits(lab):
    files = FILES | {"program.py": program(1), "inputs.jsonl": "\n".join(map(json.dumps, CALLS[:1]))}
    name = lab.add(files, live={"inputs": "inputs.jsonl"}, promotion=LIMITS)
    version = lab.challenge(name, program(5, "if x > 1: time.sleep(0.05); len(b'x' * 40_000_000)"))
    assert [measure for measure, passed in rows(version).items() if not passed] == ["throughput", "latency", "memory"]
    assert "(in MiB; promotion.max_memory sets the limit)" in version.reason
    shown = lab_command(lab, "module", "versions", name, version.number)
    assert "`evolutiond module retry` tries it again" in shown


@pytest.mark.parametrize(("ms", "passed"), [(0.003, True), (0.03, False)])
def test_the_limits_on_speed_spare_a_call_that_takes_microseconds(ms, passed):
    costs = {"throughput": [1e3 / 0.001, 1e3 / ms], "latency": [0.001, ms], "memory": [0.001, 0.002], "score": [1, 2]}
    evidence = Evidence(calls=60, pairs={name: [pair] * 40 for name, pair in costs.items()})
    spec = CodeSpec.model_validate({"name": "eta", "kind": "code", "evolve": ["eta.py"]})
    found = {check.measure: check.passed for check in checks_of(evidence, spec, PromotionSettings())}
    assert (found["throughput"], found["latency"], found["memory"]) == (passed, passed, False)


def test_the_first_call_of_a_function_is_timed_only_if_it_has_no_other():
    assert warmed([("guess", 900), ("name", 70), ("guess", 2), ("guess", 3)]) == [2, 3, 70]


def test_after_a_change_of_the_task_old_scores_are_marked_and_a_slip_in_it_bars_nothing(lab):
    def update(evaluator):
        files = FILES | {"program.py": program(1), "evaluator.py": evaluator}
        lab.modules.update(name, lab.modules.get(name).spec | {"files": files})

    name = lab.add(FILES | {"program.py": program(1)}, live=LIVE)
    lab.crown(name, {"program.py": program(2)})
    assert (lab.challenge(name, program(5)).state, lab.modules.get(name).stale) == ("passed", False)
    update("def evaluate(path):\n    open('week2.csv')\n")
    listed = lab_command(lab, "module", "versions", name)
    assert (listed.count("1 (stale)"), "module retry" in listed, lab.modules.get(name).stale) == (2, True, True)
    assert f"module retry {name} 3" in lab_command(lab, "module", "promote", name)

    retried = json.loads(lab_command(lab, "module", "retry", name, 3, "--json"))
    assert (retried["state"], "week2.csv" in retried["reason"]) == ("untried", True)


def test_an_operators_own_version_wins_the_next_run_and_waits(lab, tmp_path):
    def marked(offset, head=""):
        return f"{head}# EVOLVE-BLOCK-START\n{program(offset)}# EVOLVE-BLOCK-END\n"

    def hand_in(text):
        (file := tmp_path / "my try.py").write_text(text, "utf-8-sig", newline="\r\n")
        return lab_command(lab, "strategy", "add", name, file)

    keys = {"live": LIVE, "operators": ["constants"], "budget": {"evaluations": 3, "target": 0}}
    name = lab.add(FILES | {"program.py": marked(1)}, **keys)
    assert "files: " in hand_in(marked("9 +"))
    assert "files: " in hand_in(marked(9, "import sys\n"))
    assert not list(lab.modules.strategies(name))
    assert "has your program.py" in hand_in(marked(9))
    assert "already" in hand_in(marked(9))
    assert [each.score for each in lab.modules.export_strategies(name, tmp_path / "s.json").strategies] == [None]
    assert lab.modules.import_strategies(name, tmp_path / "s.json").known

    assert f"`evolutiond module versions {name} 2`" in lab_command(lab, "sleep", name)
    assert (lab.states(name), lab.modules.version(name, 2).score) == (["champion", "passed"], 0)
    assert None not in [each.score for each in lab.modules.strategies(name) if not each.champion]
    assert "version 2" in lab_command(lab, "module", "show", name)
    assert f"strategy add {name}" in lab_command(lab, "candidate", name, tmp_path)
    assert "version 2: passed" in lab_command(lab, "cycle", "show")
    assert f"{name} (version 2: passed)" in lab_command(lab, "cycle", "ls")

    lab.modules.promote(name)
    lab.modules.rollback(name)
    *sound, quarantined = lab.modules.strategies(name)
    assert (quarantined.score, quarantined.barred_by) == (0, 2)
    assert "barred as version 2" in lab_command(lab, "strategy", "ls", name)
    assert len(lab.modules.export_strategies(name, tmp_path / "s.zip").strategies) == len(sound)


def test_the_objective_can_be_memory_while_the_score_stays(lab):
    files = FILES | {"program.py": program(1, "if x == 2: len(b'x' * 40_000_000)")}
    name = lab.add(files, live=LIVE | {"objective": "memory"}, promote="auto")
    assert lab.challenge(name, program(1)).state == "champion"


def test_without_inputs_the_evaluators_and_the_tests_judge(lab):
    check = "def evaluate(path):\n    from program import guess\n    return -abs(guess(2) - 11)\n"
    files = {"program.py": program(1), "evaluator.py": EVALUATOR, "check.py": check}
    keys = {"check": {"evaluator": "check.py"}, "pipeline": {"commands": [["grep", "-q", "same", "{program}"]]}}
    name = lab.add(files, **keys)
    assert lab.challenge(name, program(5, name="1")).reason.startswith("correctness: command: `grep")
    overfitted = rows(lab.challenge(name, program("(9 if x == 1 else 0)")))
    assert [overfitted[measure] for measure in ("objective", "score", "latency")] == [True, False, None]


def test_a_critical_module_needs_resilience(lab):
    scenarios = {name: {"weight": 0} for name in ("cpu_throttle", "memory_pressure", "killed_child", "clock_skew")}
    pipeline = {"resilience": {"runs": 1, "scenarios": scenarios | {"outage": {"environment": {"OUTAGE": "1"}}}}}
    name = lab.add({"program.py": program(1), "evaluator.py": EVALUATOR}, pipeline=pipeline, live={"critical": True})
    version = lab.challenge(name, program(5, "assert 'OUTAGE' not in os.environ"))
    assert version.reason == "resilience: 0, where the least is 0.6"


def test_mirrored_inputs_are_bounded_and_tried_and_can_be_forgotten(lab):
    files = {"program.py": program(1), "evaluator.py": EVALUATOR}
    name = lab.add(files, promotion=UNTIMED | {"mirrored_inputs": 3})
    with lab.live(name) as unasked:
        unasked.guess(1)
    assert lab.modules.get(name).mirrored_inputs == 0
    with lab.live(name, sample=1) as handle:
        assert [handle.guess(x) for x in (1, 2, 3, 3, 666, 1j)] == [2, 3, 4, 4, 667, 1 + 1j]
    assert lab.modules.get(name).mirrored_inputs == 3
    assert lab.challenge(name, program(5, "assert x != 666")).reason.startswith("stability: call 3")
    lab.modules.forget_inputs(name)
    assert lab.verdict_on(name, lab.modules.retry(name, 2).number).state == "passed"


def test_no_program_can_read_the_recorded_inputs(lab):
    name = lab.add(FILES | {"program.py": program(1)}, live=LIVE)
    assert "FileNotFoundError" in lab.challenge(name, program(5, "open('inputs.jsonl')")).reason


def test_a_broken_scorer_gives_no_verdict(lab):
    name = lab.add(FILES | {"program.py": program(1), "scorer.py": "def score(call, output): 1 / 0"}, live=LIVE)
    version = lab.challenge(name, program(5))
    assert (version.state, "ZeroDivisionError" in version.reason) == ("untried", True)


@pytest.mark.parametrize(
    ("live", "detail"),
    [
        ({"smoke": "smok.py"}, "live.smoke: the task has no file"),
        ({"scorer": "program.py"}, "may not judge itself"),
        ({"inputs": "evaluator.py"}, "evaluator.py, line 1: Invalid JSON"),
        ({"inputs": "inputs.jsonl", "files": ["inputs.jsonl"]}, "is held back"),
    ],
)
def test_a_wrong_live_table_is_refused(lab, live, detail):
    with pytest.raises(ApiError, match=detail):
        lab.add(FILES | {"program.py": program(1)}, live=live)


def test_recorded_calls_are_read_as_editors_save_them_and_are_bounded(tmp_path):
    (file := tmp_path / "calls").write_text(FILES["inputs.jsonl"])
    clean = read_calls(file, "calls")
    file.write_text("\n" + FILES["inputs.jsonl"].replace("\n", " \n\n"), "utf-8-sig", newline="\r\n")
    assert read_calls(file, "calls") == clean
    file.write_text("{}\n" * 10_001)
    with pytest.raises(TaskError, match="10,001 calls"):
        read_calls(file, "calls")
