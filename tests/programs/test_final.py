"""The rematch of a search's leader with the starting program."""

from types import SimpleNamespace

import numpy as np

from evolutiond.programs.context import START
from evolutiond.programs.evaluation import Evaluations
from evolutiond.programs.final import next_to_play, objection
from evolutiond.programs.spec import CodeSpec
from evolutiond.programs.state import Final, TitleState

ENTRANT = {"id": 7, "first": 1.0}
NO_CHECK = SimpleNamespace(state=SimpleNamespace(title=TitleState()))


def played(merit, **stored):
    """`merit(genome, pair)` scores one run. Gives the final, and who ran in which order."""
    final, order = Final.model_validate({"entrant": ENTRANT, **stored}), []
    while (player := next_to_play(final, 5)) is not None:
        merits = final.start if player == START else final.own
        merits.append(merit(player, len(merits)))
        order.append(player)
    return final, order


def test_noise_is_seldom_upheld_and_a_lead_of_the_noises_size_mostly_is():
    rng = np.random.default_rng(0)

    def upheld(lead, times):
        finals = (played(lambda genome, _: rng.normal() + lead * (genome != START))[0] for _ in range(times))
        return sum(objection(NO_CHECK, final) is None for final in finals)

    assert upheld(0, 200) <= 4
    assert upheld(1, 30) >= 20


def test_a_steady_lead_is_upheld_at_the_first_look_however_the_seeds_differ():
    final, order = played(lambda genome, pair: 100 * pair + genome)
    assert (objection(NO_CHECK, final), order) == (None, [7, 0, 0, 7] * 5)


def test_a_failure_counts_against_the_one_that_fails():
    final, order = played(lambda genome, _: 1 if genome == START else None)
    assert (objection(NO_CHECK, final), order) == ("fails when it is scored again", [7])
    assert objection(NO_CHECK, played(lambda genome, _: None if genome == START else 1)[0]) is None


def test_a_rematch_that_an_earlier_release_stored_goes_on():
    final, order = played(lambda genome, _: genome, rematch=[7, 0, 7])
    assert (final.own, final.start, order[0]) == ([7] * 10, [0] * 10, START)


def test_a_program_that_has_passed_the_tests_is_timed_without_them():
    pipeline = {"pytest": True, "commands": [["make"]], "benchmark": {"workload": "bench.py"}}
    spec = CodeSpec(name="t", kind="code", evolve=["p.py"], pipeline=pipeline)
    evaluations = Evaluations(SimpleNamespace(spec=spec, files={}))
    for tested in (True, False):
        stages = evaluations.job({}, 0, {}, again=True, tested=tested).payload["pipeline"]
        assert [bool(stages[name]) for name in pipeline] == [not tested, not tested, True]
