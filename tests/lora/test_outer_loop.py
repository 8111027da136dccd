"""Checkpoints as a population: merging, breeding, embedding, and what a module's next run inherits."""

import numpy as np
import pytest
import torch

from evolutiond.client import read_task
from evolutiond.lm.adapters import Adapters, LowRank
from evolutiond.lm.sentences import Embedding
from evolutiond.lora.behaviour import behaviour
from evolutiond.lora.stored import merged
from tests.lora.test_experiments import UNGUARDED, events, finish
from tests.tiny_models import tiny_task

STALLING = {"checkpoints.validate_every": 1, "search": {"stall": 1, "plateau": 100}, "budget.generations": 35}


def change(adapter, name="m"):
    a, b = adapter.modules[name]
    return a[0].T @ b[0]


def test_a_merge_is_the_mean_of_the_changes():
    torch.manual_seed(0)
    a = torch.randn(1, 3, 8)
    first = Adapters(1, {"m": LowRank(a, torch.randn(1, 3, 5)), "own": LowRank(a, torch.randn(1, 3, 5))})
    second = Adapters(1, {"m": LowRank(torch.randn(2, 3) @ a, torch.randn(1, 2, 5))})
    torch.testing.assert_close(change(merged(first, second)), (change(first) + change(second)) / 2)
    torch.testing.assert_close(change(merged(first, second), "own"), change(first, "own") / 2)
    torch.testing.assert_close(change(merged(Adapters(), second)), change(second) / 2)


def test_adapters_are_as_close_as_their_answers_to_the_same_prompts():
    answers = [f"answer{number}" for number in range(16)]
    own, half, shifted = (
        behaviour(None, Embedding(model="structural"), texts)
        for texts in (answers, answers[:8] + ["other"] * 8, answers[1:] + answers[:1])
    )
    assert (own @ own, own @ half, own @ shifted) == pytest.approx((1, 0.5, 0), abs=0.3)


def test_adapters_that_give_one_answer_to_everything_are_alike():
    for number in range(30):
        vector = behaviour(None, Embedding(model="structural"), [f"answer{number}"] * 16)
        assert vector @ vector == pytest.approx(1)


@pytest.mark.parametrize("crossover_rate", [0, 1])
def test_a_stalled_line_is_followed_by_one_bred_from_checkpoints(lora_daemon, task, crossover_rate):
    rates = {"population": {"crossover_rate": crossover_rate, "mutation_rate": crossover_rate}}
    never_hot = {"diversity.enabled": False, "open_endedness.meta_share": 0}
    report = finish(lora_daemon, task, STALLING | UNGUARDED | rates | never_hot)
    matings, genomes = events(lora_daemon, report, "mating"), list(lora_daemon.client.genomes(report.id))
    assert {len(mating["parents"]) for mating in matings} == {1 + crossover_rate}
    assert {mating["boldness"] > 1 for mating in matings} == {bool(crossover_rate)}
    merges = [genome for genome in genomes if genome.operator == "merge"]
    starts = [genome.id for genome in merges] or [mating["parents"][0] for mating in matings]
    assert bool(merges) == bool(crossover_rate)
    assert set(starts[:-1]) <= {line["parent"] for line in events(lora_daemon, report, "line")}
    assert all(genome.fitness and "novelty" in genome.fitness_terms for genome in genomes)


def test_low_diversity_raises_the_next_lines_step(lora_daemon, task):
    def sigmas(threshold):
        diversity = {"warning_threshold": threshold, "critical_threshold": 0, "check_interval_generations": 1}
        search = {"stall": 0, "rebuild_every": 2}
        overrides = {"checkpoints.validate_every": 1, "search": search, "budget.generations": 13}
        report = finish(lora_daemon, task, overrides | UNGUARDED | {"diversity": diversity, "embedding.model": "auto"})
        return np.array([line["sigma"] for line in events(lora_daemon, report, "line")])

    # Each step is calibrated on random noise, to within a quarter or so.
    ratios = sigmas(2) / sigmas(0)
    assert (ratios[0], ratios[2:].mean()) == (1, pytest.approx(1.5, rel=0.2))


@pytest.fixture
def cycle(lora_daemon, task):
    """Runs a module of the task for so many generations."""
    client = lora_daemon.client

    def run(generations):
        [run] = client.cycles.wait(client.cycles.start(["tiny"], {"generations": generations}).id).runs
        assert run.state == "succeeded", run.reason
        return client.report(run.experiment), list(client.genomes(run.experiment))

    with (task / "experiment.toml").open("a") as file:
        file.write("[guards]\ncoherence = false\ncollapse = false\n")
    client.modules.create(read_task(task))
    yield run
    client.modules.delete("tiny")


def test_a_modules_next_run_starts_from_its_strategies_if_they_fit(lora_daemon, cycle, tmp_path):
    first, _ = cycle(10)
    second, genomes = cycle(1)
    assert (genomes[1].operator, genomes[1].status) == ("strategy", "scored")
    assert second.best_score >= first.best_score - 0.1 > first.baseline_score

    lora_daemon.client.modules.update("tiny", read_task(tiny_task(tmp_path / "other", "gpt2")))
    _, genomes = cycle(1)
    assert (genomes[1].status, "cannot be used" in genomes[1].reason) == ("invalid", True)
    assert genomes[-1].operator == "simplex"


def test_an_inherited_adapter_whose_weights_are_gone_is_invalid(lora_daemon, cycle):
    first, _ = cycle(2)
    [weights] = lora_daemon.client.genome(first.id, 1).blobs.values()
    next(lora_daemon.data.path.rglob(weights)).unlink()
    _, genomes = cycle(1)
    assert "cannot be used" in genomes[1].reason


def test_a_line_has_the_shape_of_the_adapter_that_it_starts_from(lora_daemon, task, cycle):
    first, _ = cycle(5)
    lora_daemon.client.modules.update("tiny", read_task(task, {"adapter": {"targets": ["down_proj"], "layers": [1]}}))
    second, _ = cycle(1)
    [before], [after] = (events(lora_daemon, report, "line") for report in (first, second))
    assert (after["parent"], after["weights"], after["shape"]) == (1, before["weights"], before["shape"])
