from contextlib import closing

import pytest

from evolutiond.core.records import Generation, GenomeDetail
from evolutiond.store.ledger import BufferedLedger
from evolutiond.store.store import Store
from evolutiond.store.telemetry import append_events


@pytest.fixture
def run(store, create):
    """Genome n is the child of n // 2 and 0, and ends generation n + 1."""
    ledger = BufferedLedger(store, experiment_id := create())
    for n in range(21):
        ledger.put_genome(GenomeDetail(id=n, generation=n, operator=f"op{n}", parents=[n // 2, 0] if n else []))
        ledger.usage.evaluations += 3
        ledger.add_generation(Generation(generation=n + 1, seconds=1, best_score=n, mean_score=n, diversity=None))
        if n % 10 == 0:
            ledger.crown(n, n, 0)
    ledger.commit({})
    return experiment_id


def test_a_sample_of_generations_has_both_ends_and_what_was_spent_by_each(store, create, run):
    sample = store.telemetry.sampled_generations(run, 5)
    assert [(each.generation, each.usage.evaluations) for each in sample] == [(n, 3 * n) for n in (1, 6, 11, 16, 21)]
    assert store.telemetry.sampled_generations(run, 1000) == store.telemetry.generations(run, None, 1000).items
    assert store.telemetry.sampled_generations(create(), 5) == []


def test_pages_go_backwards_and_events_can_be_picked_by_type(store, run):
    first = store.telemetry.genomes(run, None, 15, newest=True)
    second = store.telemetry.genomes(run, int(first.next), 15, newest=True)
    assert ([each.id for each in first.items + second.items], second.next) == (list(range(20, -1, -1)), None)
    champions = store.telemetry.events(run, None, 2, newest=True, only=["champion"]).items
    assert [each.data["genome"] for each in champions] == [20, 10]
    others = store.telemetry.events(run, None, 9, without=["generation"]).items
    assert [each.type for each in others] == ["state", "champion", "champion", "champion"]


def test_ancestors_follow_the_first_parent(store, run):
    assert [each.id for each in store.telemetry.ancestors(run, 20, 100)] == [20, 10, 5, 2, 1, 0]
    assert [each.id for each in store.telemetry.ancestors(run, 20, 2)] == [20, 10]
    assert store.telemetry.ancestors(run, 21, 100) == []
    assert store.telemetry.descent(run, 5) == ["op5", "op2", "op1"]


@pytest.mark.parametrize("newest", [False, True])
@pytest.mark.parametrize(
    "picking", [{"only": ["state", "champion", "none"]}, {"without": ["champion"]}, {"only": ["a"], "without": ["a"]}]
)
def test_pages_of_picked_events_leave_out_and_repeat_none(store, run, newest, picking):
    found, after = [], None
    while (page := store.telemetry.events(run, after, 3, newest=newest, **picking)).next:
        found, after = found + page.items, int(page.next)
    every = store.telemetry.events(run, None, 1000, newest=newest).items
    types = set(picking.get("only", [each.type for each in every])) - set(picking.get("without", []))
    assert found + page.items == [each for each in every if each.type in types]


def test_rare_events_cost_no_walk_past_the_others(tmp_path):
    with closing(Store(tmp_path)) as store:
        run, steps = store.experiments.create({"name": "a", "kind": "toy"}, {}, None, "").id, []
        with store.database.write() as connection:
            append_events(connection, run, [("generation", {})] * 5000)
            connection.connection.set_progress_handler(lambda: steps.append(1), 1)
        assert [each.type for each in store.telemetry.events(run, None, 9, without=["generation"]).items] == ["state"]
    assert 0 < len(steps) < 1000
