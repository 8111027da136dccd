"""Whole experiments on a real daemon with no endpoint."""

from random import Random
from types import SimpleNamespace

import pytest

from evolutiond.kinds import template_folder
from evolutiond.programs.context import Context
from tests.programs.tasks import PROGRAM, evaluator
from tests.support.daemon import ROOT


def test_a_search_improves_within_its_budget_and_can_go_on(daemon, run):
    report = run(daemon, budget={"evaluations": 45}, population={"size": 10})
    genomes = list(daemon.client.genomes(report.id))
    generations = list(daemon.client.generations(report.id))
    assert (report.state, report.evaluations, report.stopped_by) == ("succeeded", 45, "evaluations")
    assert report.baseline_score == -16 < report.best_score == max(g.score for g in genomes if g.status == "scored")
    assert len(genomes) == 46
    assert {genome.operator for genome in genomes} == {"start", "structural", "constants"}
    assert all((g.score is None) == (g.fitness is None) == (g.status != "scored") for g in genomes)
    assert [generation.generation for generation in generations] == [1, 2, 3, 4]
    assert 0 < max(generation.diversity for generation in generations) < 1
    daemon.client.resume(report.id, {"evaluations": 60})
    assert daemon.wait(report.id).evaluations == 60


def test_minimising_to_a_target(daemon, run):
    files = {"evaluator.py": evaluator("return {'loss': abs(value - 7)}")}
    report = run(daemon, files, direction="minimize", score_key="loss", operators="constants", budget={"target": 0.5})
    assert (report.baseline_score, report.stopped_by) == (4, "target")
    assert 0 <= report.best_score <= 0.5


@pytest.mark.parametrize("limit", ["generations", "patience"])
def test_limits_in_generations(daemon, run, limit):
    report = run(daemon, {"evaluator.py": evaluator("return 1")}, budget={limit: 2}, population={"size": 4})
    assert (report.stopped_by, report.champion_id) == (limit, 0)
    assert report.evaluations == 8 if limit == "generations" else report.generation >= 2


def test_a_search_that_can_make_nothing_new_ends(daemon, run):
    files = {"program.py": "FLAG = False\n", "evaluator.py": "from program import *\nevaluate = lambda _: int(FLAG)"}
    report = run(daemon, files)
    assert (report.state, report.evaluations, report.best_score) == ("succeeded", 1, 1)
    assert "nothing new" in report.stopped_by


def test_a_failing_start_fails_at_once_unless_it_is_allowed(daemon, run):
    files = {"evaluator.py": evaluator("assert value != 3, 'not three'\nreturn -abs(value)")}
    failed = run(daemon, files)
    assert (failed.state, failed.evaluations) == ("failed", 0)
    assert "AssertionError: not three" in failed.error
    daemon.client.resume(failed.id)
    assert daemon.wait(failed.id).error == failed.error
    [start] = daemon.client.genomes(failed.id)
    assert (start.status, start.score) == ("crashed", None)
    assert "AssertionError: not three" in start.reason
    repaired = run(daemon, files, allow_failing_start=True, budget={"evaluations": 10})
    assert (repaired.state, repaired.baseline_score) == ("succeeded", None)
    assert repaired.champion_id > 0


def test_twenty_failures_at_the_opening_pause_once(daemon, run):
    files = {"evaluator.py": evaluator(f"assert open(path).read() == {PROGRAM!r}, 'changed'\nreturn 1")}
    report = run(daemon, files, operators="constants", budget={"evaluations": 50})
    assert report.state == "paused"
    assert "20 of them with: AssertionError: changed" in report.error
    daemon.client.resume(report.id)
    assert daemon.wait(report.id).state == "succeeded"
    assert "50 failed, the last with: AssertionError: changed." in daemon.client.report(report.id).verdict


def test_noisy_scores_are_repeated_with_other_seeds_and_the_mean_is_reported(daemon, run):
    files = {"evaluator.py": evaluator("return -abs(value - 7) + random.gauss(0, 0.01)")}
    report = run(daemon, files, budget={"evaluations": 25}, repeats=3)
    scores = daemon.client.champion(report.id).notes["scores"]
    assert report.champion_id > 0
    assert len(set(scores)) == 4
    assert report.best_score == pytest.approx(sum(scores[1:]) / 3)
    assert report.evaluations == 25


def test_a_challenger_that_fails_when_scored_again_is_not_crowned(daemon, run):
    files = {"evaluator.py": evaluator("assert value == 3 or random.random() < 0.3\nreturn abs(value - 3)")}
    report = run(daemon, files, operators="constants", budget={"evaluations": 30})
    unlucky = [genome for genome in daemon.client.genomes(report.id) if "scored again" in (genome.reason or "")]
    assert unlucky
    assert all(genome.score is None and genome.id != report.champion_id for genome in unlucky)


def test_the_held_back_check_is_hidden_from_the_search_and_judges_the_champion(daemon, run):
    files = {
        "evaluator.py": evaluator("assert not {'check.py', 'held'} & {*os.listdir()}\nreturn -abs(value - 7)"),
        "check.py": evaluator("return -abs(value - int(open('held/mark.txt').read()))"),
        "held/mark.txt": "2",
    }
    report = run(daemon, files, check={"evaluator": "check.py", "files": ["held/"]}, budget={"evaluations": 20})
    assert report.state == "succeeded", report.error
    assert "is worse on the held-back check" in report.verdict
    assert (report.champion_id, report.best_score, report.baseline_score) == (0, -4, -4)
    assert [(row.before, row.after) for row in report.summary] == [(-4, -4), (-1, -1)]
    assert daemon.client.champion(report.id).files == {"program.py": PROGRAM}


def test_a_resumed_search_that_fails_the_check_leaves_the_title_with_the_earlier_champion(daemon, run):
    files = {"evaluator.py": evaluator("return value"), "check.py": evaluator("assert value < 1000\nreturn value")}
    first = run(daemon, files, check={"evaluator": "check.py"}, operators="constants", budget={"evaluations": 12})
    assert "better on the held-back check too" in first.verdict
    daemon.client.resume(first.id, {"evaluations": 2000, "target": 1000})
    second = daemon.client.report(daemon.wait(first.id).id)
    assert "fails the held-back check (AssertionError)" in second.verdict
    assert (second.champion_id, second.best_score) == (first.champion_id, first.best_score)
    assert second.summary == first.summary


def test_a_lead_that_is_gone_when_both_are_scored_afresh_wins_no_title(daemon, run):
    # Each run's generator is seeded, so the evaluator can be kind to exactly the runs that come before the final.
    context = SimpleNamespace(spec=SimpleNamespace(seed=0))
    lucky = {Random(Context.seed(context, genome, repeat)).random() for genome in range(1, 9) for repeat in range(6)}
    files = {
        "evaluator.py": evaluator(f"draw = random.random()\nreturn draw / 100 + (draw in {lucky}) - (value != 3) / 2")
    }
    report = run(daemon, files, operators="constants", budget={"evaluations": 8})
    assert "not clearly better when both are scored again" in report.verdict
    assert (report.champion_id, report.best_score) == (0, report.baseline_score)


def test_after_a_kill_nothing_is_lost_or_counted_twice(start_daemon, submit):
    daemon = start_daemon()
    experiment = submit(daemon, budget={"evaluations": 150})
    daemon.until(experiment, lambda seen: seen.evaluations >= 20)
    daemon.kill()
    assert daemon.start().wait(experiment).evaluations == 150
    genomes = list(daemon.client.genomes(experiment))
    assert [genome.id for genome in genomes] == list(range(151))
    assert "pending" not in {genome.status for genome in genomes}


def test_the_template_improves(daemon):
    experiment = daemon.run(template_folder("code"), {"budget.evaluations": 40, "repeatable": True})
    assert experiment.best_score < experiment.baseline_score


def test_bin_packing_beats_best_fit_on_unseen_instances(daemon):
    keys = {"budget.target": 4.0, "budget.evaluations": 5000, "repeatable": True}
    experiment = daemon.run(ROOT / "examples/bin-packing", keys)
    held_back = daemon.client.report(experiment.id).summary[1]
    assert held_back.after < held_back.before
