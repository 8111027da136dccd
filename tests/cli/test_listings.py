from evolutiond.cli.listings import print_archive, print_cycle
from evolutiond.core.cycles import Cycle
from evolutiond.protocol import Archived


def test_a_cycle_prints_a_traceback_whole_below_its_table(capsys):
    reason = "The start failed:\n" + '  File "evaluator.py", line 1\n' * 100 + "OSError: down"
    runs = [{"module": "a", "state": "failed", "reason": reason}, {"module": "b", "state": "skipped", "reason": "idle"}]
    print_cycle(Cycle(id="c", state="failed", schedule=None, budget={}, runs=runs, created_at=0, finished_at=1))
    assert capsys.readouterr().out.endswith(f"idle\n\na: {reason}\n")


def test_an_archive_marks_a_score_from_an_earlier_task(capsys):
    print_archive(
        [Archived(id="ab12", genome=None, score=2.5, stale=stale, lesson="", traits={}) for stale in (True, False)]
    )
    assert capsys.readouterr().out.splitlines()[2:] == ["ab12  2.5 (stale)", "ab12  2.5"]


def test_an_archive_prints_no_empty_column_or_table(capsys):
    print_archive([])
    print_archive([Archived(id="ab12", genome=None, score=2.5, stale=False, lesson="", traits={})])
    assert capsys.readouterr().out.splitlines()[:2] == ["none yet", "id    score"]
