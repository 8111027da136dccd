"""Modules and sleep cycles, in a real daemon."""

import signal
import threading
import time

import pytest

from evolutiond.api.archives import get_stone_files, listed
from evolutiond.client import ApiError, read_task
from evolutiond.core.heritage import INNOVATIONS, STONES, Specimen
from evolutiond.core.settings import Settings
from evolutiond.core.spec import Budget, Limits
from evolutiond.daemon.lifecycle import open_service
from evolutiond.daemon.sleep_cycle import SleepCycles
from evolutiond.daemon.trials import Trials
from evolutiond.data_folder import DataFolder
from evolutiond.store.archives import EntryChanges
from evolutiond.store.retention import expire_raw_logs
from tests.programs.tasks import PROGRAM, evaluator
from tests.support.daemon import PATIENCE_SECONDS, eventually
from tests.support.lab import AUTO
from tests.support.tasks import quick_task
from tests.support.toy import KINDS
from tests.support.toys import CONFIG, Heir, Toy, finished, let_go


def test_each_run_starts_from_what_the_last_left_even_if_that_was_deleted(toy_daemon):
    client, heir = toy_daemon.client, Heir(toy_daemon, seed=7)
    first = heir.sleep()
    assert (first.state, first.best_score, first.consolidation.pfv_retrained) == ("succeeded", 4, True)
    assert first.consolidation.new_champion == heir.module.champion_id == client.modules.champion(heir.name).id
    client.delete(first.experiment)

    second = heir.sleep()
    report = client.report(second.experiment)
    assert (report.spec["seed"], report.inherited) == (8, ["w4", "w3"])
    assert report.heritage["strategies"][0]["lesson"] == (
        "all is well Scored 4 against the start's 0 (steps: 4 count). Adds `n = 4`. Drops `n = 0`."
    )
    assert sorted(stone["files"]["n.txt"] for stone in report.heritage["stones"]) == [f"n = {n}\r\n" for n in (0, 3, 4)]
    assert [(each["signature"], each["count"]) for each in report.heritage["errors"]] == [("KeyError: '...'", 2)]
    assert (report.heritage["meta_innovation"], report.heritage["pfv_network"]["examples"]) == ({"seed": 7}, 60)
    module = heir.module
    assert (module.runs, module.best_score, module.strategies, module.pfv["examples"]) == (2, 9, 4, 120)
    assert sorted(stone.score for stone in client.modules.stepping_stones(heir.name)) == [5, 8, 9]


def test_a_run_that_is_deleted_the_moment_it_ends_still_leaves_its_champion(tmp_path):
    with open_service(Settings(), DataFolder(tmp_path), KINDS) as service:
        service.modules.create({"name": "hasty", "kind": "heir", "promote": "auto"})
        cycle = service.store.cycles.create(["hasty"], Limits())
        SleepCycles(service).step([cycle], wanted=False)
        [link] = eventually(service.store.runs.unsettled, "the run to end")
        service.delete(link.experiment_id)
        Trials(service).step()
        assert service.store.blobs.path(service.modules.champion("hasty").blobs["weights"]).read_text() == "w4"


def test_a_worse_run_leaves_the_champion_and_a_changed_task_makes_its_score_stale(toy_daemon):
    client, heir = toy_daemon.client, Heir(toy_daemon, handicap=3)
    assert heir.sleep().best_score == 1
    client.modules.update(heir.name, {**heir.document, "budget": {"evaluations": 1}})
    assert (heir.sleep().best_score, heir.module.best_score) == (-1, 1)
    assert not any(each.stale for each in heir.strategies())

    client.modules.update(heir.name, {**heir.document, "handicap": 20, "files": {"data.txt": "new"}})
    run = heir.sleep()
    inherited = client.report(run.experiment).heritage
    assert {each["stale"] for each in (*inherited["strategies"], *inherited["stones"])} == {True}
    assert heir.module.best_score == -16
    assert (1, True) in [(each.score, each.stale) for each in heir.strategies()]


def test_a_lesson_quotes_the_searchs_own_scores_and_not_those_of_the_crowning(toy_daemon):
    heir = Heir(toy_daemon, handicap=3)
    assert heir.sleep().baseline_score == 0
    assert "Scored 1 against the start's -3 " in heir.strategies()[0].lesson


def test_the_budget_is_shared_out_and_what_is_unspent_passes_on(toy_daemon):
    names = [Heir(toy_daemon, own).name for own in (2, 100, 100)]
    for total, expected in ((12, [2, 5, 5]), (2, [1, 1, 0])):
        cycle = finished(toy_daemon, toy_daemon.client.cycles.start(names, {"evaluations": total}).id)
        assert (cycle.state, [run.usage.evaluations for run in cycle.runs]) == ("succeeded", expected)
    assert (cycle.runs[2].state, cycle.runs[2].reason) == ("skipped", "the cycle's budget.evaluations is spent")


def test_no_paused_failed_or_unreadable_run_holds_up_a_cycle_or_the_next(toy_daemon):
    client = toy_daemon.client
    heirs = [Heir(toy_daemon, 9, faults={8: fault}) for fault in ("bad-key", "task", "outage")]
    heirs += [Heir(toy_daemon, litter=True), Heir(toy_daemon)]
    first, second = client.cycles.start([heir.name for heir in heirs]), client.cycles.start([heirs[-1].name])
    first, second = finished(toy_daemon, first.id), finished(toy_daemon, second.id)
    assert [run.state for run in first.runs] == ["paused", "failed", "paused", "succeeded", "succeeded"]
    assert (first.state, second.state) == ("failed", "succeeded")
    assert first.runs[2].reason == "its sleep cycle stopped waiting: the toy is away"
    assert "ValidationError" in first.runs[3].consolidation.error
    assert heirs[0].strategies()
    assert heirs[0].module.champion_id is None

    let_go(heirs[0].controls)
    client.resume(first.runs[0].experiment)
    eventually(lambda: heirs[0].module.best_score == 8, "the resumed run to be consolidated")


@pytest.mark.parametrize("how", ["cycle", "module", "experiment"])
def test_cancelling_or_deleting_ends_the_run(toy_daemon, how):
    client, heir, other = toy_daemon.client, Heir(toy_daemon, held=True), Heir(toy_daemon)
    cycle_id = client.cycles.start([heir.name, other.name]).id
    heir.wait_for_a_job()
    client.modules.deactivate(other.name)
    if how == "cycle":
        assert client.cycles.cancel(cycle_id).state == "cancelled"
    elif how == "module":
        client.modules.delete(heir.name)
    else:
        client.delete(client.cycles.get(cycle_id).runs[0].experiment)
    cycle = finished(toy_daemon, cycle_id)
    assert [run.state for run in cycle.runs] == ["cancelled", "skipped"]
    assert cycle.state == ("cancelled" if how == "cycle" else "failed")


def test_kill_9_after_every_step_neither_loses_nor_doubles_anything(make_toy_daemon):
    daemon = make_toy_daemon(env={"TOY_DIES": "1"}).start()
    heir = Heir(daemon)
    daemon.client.schedules.put("soon", every_seconds=1)
    # The steps: the schedule fires, the run starts, its winner is entered, it is consolidated, the winner
    # is promoted, and the cycle ends.
    assert daemon.process.wait(PATIENCE_SECONDS) == -signal.SIGKILL
    lives = iter(range(20))
    while not daemon.query("SELECT 1 FROM cycles WHERE finished_at"):
        assert next(lives, None) is not None, "a step is taken again and again"
        daemon.query("DELETE FROM schedules")
        assert daemon.spawn("serve", "--port", "0").wait(PATIENCE_SECONDS) == -signal.SIGKILL
    client = daemon.start().client
    [cycle], [experiment] = client.cycles, client.experiments()
    assert (cycle.state, cycle.runs[0].experiment, experiment.evaluations) == ("succeeded", experiment.id, 5)
    assert sum(event.type == "consolidation" for event in client.events(experiment.id)) == 1
    assert (heir.module.runs, heir.module.best_score, heir.module.errors[0].count) == (1, 4, 2)


def test_the_api_and_other_experiments_go_on_while_pfv_is_trained(make_toy_daemon, tmp_path):
    daemon = make_toy_daemon(env={"TOY_TRAINING": str(training := tmp_path / "training")}).start()
    heir, cycle_id = Heir(daemon), daemon.client.cycles.start().id
    eventually(training.exists, "the training to begin")
    assert heir.strategies() == []
    assert len(list(daemon.client.stepping_stones(daemon.client.cycles.get(cycle_id).runs[0].experiment))) == 3
    daemon.client.modules.update(heir.name, heir.document)
    Toy(daemon).assert_each_told_once(5)
    training.unlink()
    assert finished(daemon, cycle_id).runs[0].consolidation.pfv_retrained


def test_a_schedule_fires_by_itself_never_overlaps_and_catches_up_once(make_toy_daemon):
    daemon = make_toy_daemon().start()
    heir = Heir(daemon, held=True)
    daemon.client.modules.deactivate(Heir(daemon).name)
    nightly = daemon.client.schedules.put("nightly", cron="0 3 1 1 *", timezone="europe/paris")
    daemon.client.schedules.put("often", every_seconds=1)
    eventually(lambda: daemon.client.schedules.get("often").skipped, "a turn to be skipped")
    [cycle] = daemon.client.cycles
    assert (cycle.schedule, [run.module for run in cycle.runs]) == ("often", [heir.name])
    daemon.client.schedules.delete("often")
    ahead = daemon.client.schedules.put("ahead", cron="0 4 1 1 *")

    daemon.kill()
    let_go(heir.controls)
    daemon.query("UPDATE schedules SET next_at = next_at - 3 * 366 * 86400")  # Three years of downtime.
    daemon.query("UPDATE schedules SET next_at = next_at + 9 * 366 * 86400 WHERE name = 'ahead'")  # A wrong clock.
    client = daemon.start().client
    caught_up = finished(daemon, eventually(lambda: client.schedules.get("nightly").last_cycle))
    assert client.schedules.get("nightly") == nightly.model_copy(update={"last_cycle": caught_up.id})
    assert (nightly.timezone, f"{nightly.next_at:%m-%d %H:%M}") == ("Europe/Paris", "01-01 02:00")
    assert [(each.schedule, each.state) for each in client.cycles] == [("often", "succeeded"), ("nightly", "succeeded")]
    assert heir.module.best_score == 9
    assert client.schedules.get("ahead") == ahead


def test_raw_logs_expire_and_strategies_move_to_another_daemon_with_their_blobs(toy_daemon, make_toy_daemon, tmp_path):
    source = Heir(toy_daemon)
    source.sleep()
    toy_daemon.client.modules.export_strategies(source.name, file := tmp_path / "strategies.zip")

    daemon = make_toy_daemon(f"{CONFIG}[sleep]\nmax_strategies = 2\n").start()
    heir, ids = Heir(daemon, handicap=10), [each.id for each in source.strategies()]
    assert daemon.client.modules.import_strategies(heir.name, file).added == ids
    assert daemon.client.modules.import_strategies(heir.name, file).known == ids
    assert {(each.stale, each.untried, each.champion) for each in heir.strategies()} == {(True, True, False)}
    old, recent = heir.sleep(), heir.sleep()
    assert daemon.client.report(old.experiment).inherited == ["w4", "w3"]
    assert (len(old.consolidation.pruned), heir.module.strategies) == (2, 2)

    before = daemon.client.genome(old.experiment, 3)
    submitted = daemon.client.wait(daemon.client.submit({"name": "by hand", "kind": "heir"}).id).id
    daemon.stop()
    daemon.query("UPDATE experiments SET raw_logs_since = raw_logs_since - 31 * 86400 WHERE id != ?", recent.experiment)
    client = daemon.start().client
    eventually(lambda: "retention" in [event.type for event in client.events(old.experiment)])
    emptied = {"prompt": [], "reply": "", "form": "diff"}
    assert client.genome(old.experiment, 3) == before.model_copy(update={"notes": emptied})
    assert client.genome(recent.experiment, 3).notes == client.genome(submitted, 3).notes == before.notes
    client.delete(submitted)

    for run in (old, recent):
        client.delete(run.experiment)
    assert (tmp_path / "out/weights") in client.modules.export(heir.name, tmp_path / "out")
    client.modules.delete(heir.name)
    eventually(lambda: not list((daemon.data.path / "evolutiond.blobs").iterdir()), "the blobs to go")


def test_a_run_serves_its_inherited_stones_until_they_expire_and_the_module_keeps_its_own(tmp_path):
    with open_service(Settings(), DataFolder(tmp_path), KINDS) as service:
        store, stone, changes = service.store, Specimen(files={"old.txt": "old"}, score=1), EntryChanges()
        service.modules.create({"name": "aged", "kind": "heir", "budget": {"evaluations": 5}})
        SleepCycles(service).step([store.cycles.create(["aged"], Limits())], wanted=False)
        run = eventually(store.runs.unsettled, "the run to end")[0].experiment_id
        for archive in (STONES, INNOVATIONS):
            changes.put(archive, "inherited-0", 0, stone.model_dump())
        with store.database.write() as connection:
            changes.write(connection, run)
        service.modules.consolidate()
        assert b"old.txt" in get_stone_files(service, run, listed(stone).id).body

        expire_raw_logs(store.database, time.time() + 1, threading.Event())
        assert (
            set(store.archives.entries(run, STONES)) == set(store.archives.entries(run, INNOVATIONS)) == {"0", "3", "4"}
        )
        service.resume(run, Budget(evaluations=6))
        eventually(store.runs.unsettled, "the resumed run to end")
        service.modules.consolidate()
        assert service.modules.strategies("aged")[0].score == 5
        assert stone.files in [each.files for each in store.modules.memory("aged").stones]


def test_a_code_module_goes_on_from_its_champion(daemon, tmp_path):
    client = daemon.client
    keys = {"name": "lasting", "budget.evaluations": 30, "repeatable": True}
    client.modules.create(read_task(quick_task(tmp_path), keys | AUTO))
    first, second = (finished(daemon, client.cycles.start(["lasting"]).id).runs[0] for _ in range(2))
    assert (first.consolidation.error, second.consolidation.error) == (None, None)
    assert second.best_score >= first.best_score > first.baseline_score
    champion = client.modules.champion("lasting")
    assert (champion.score, list(champion.files)) == (second.best_score, ["guess.py"])
    assert "Adds `" in champion.lesson
    assert len(list(client.modules.strategies("lasting"))) > 2
    with pytest.raises(ApiError, match="is the champion"):
        client.modules.delete_strategy("lasting", champion.id)


def test_only_what_beats_the_start_is_kept_and_the_start_only_as_champion(daemon):
    files = {"program.py": PROGRAM, "evaluator.py": evaluator("return abs(value - 3)")}
    document = {"name": "picky", "kind": "code", "evolve": "program.py", "direction": "minimize", "files": files}
    modules, cycles = daemon.client.modules, daemon.client.cycles
    modules.create(document := document | {"repeatable": True} | AUTO)
    finished(daemon, cycles.start(["picky"], {"evaluations": 5}).id)  # Nothing can beat this start.
    [start] = modules.strategies("picky")
    assert (start.champion, start.files) == (True, {"program.py": PROGRAM})
    assert modules.version("picky", 1).score == start.score == 0

    modules.update("picky", document | {"files": files | {"evaluator.py": evaluator("return abs(value - 4)")}})
    [run] = finished(daemon, cycles.start(["picky"], {"evaluations": 30}).id).runs
    assert any((each.score or 0) > run.baseline_score for each in daemon.client.genomes(run.experiment))
    [run] = finished(daemon, cycles.start(["picky"], {"evaluations": 10}).id).runs  # The start has lost its title.
    assert max(each.score for each in modules.strategies("picky")) < run.baseline_score
    assert (start.id, 0) in [(each.id, each.success) for each in run.consolidation.pruned]


def test_a_champion_that_is_beaten_side_by_side_loses_its_title_whatever_it_once_scored(make_daemon):
    """As on a timed task, when the machine is busier than on the champion's night."""
    daemon = make_daemon('[sandbox]\nenvironment = ["LOAD"]', {"LOAD": "0"}).start()
    files = {"program.py": PROGRAM, "evaluator.py": evaluator("return -abs(value - 70) - int(os.environ['LOAD'])")}
    document = {"name": "mark", "kind": "code", "evolve": "program.py", "repeatable": True, "files": files}
    daemon.client.modules.create(document | AUTO)
    [first] = finished(daemon, daemon.client.cycles.start(budget={"evaluations": 5}).id).runs
    daemon.kill()
    daemon.env["LOAD"] = "1000"
    [second] = finished(daemon.start(), daemon.client.cycles.start(budget={"evaluations": 25}).id).runs
    assert first.baseline_score < first.best_score < second.best_score + 1000
    assert daemon.client.modules.champion("mark").files == daemon.client.champion(second.experiment).files


def test_a_leader_that_fails_the_held_back_check_is_not_handed_on_and_nor_are_its_kin(daemon):
    files = {"program.py": PROGRAM, "evaluator.py": evaluator("return value"), "check.py": evaluator("return -value")}
    document = {"name": "overfit", "kind": "code", "evolve": "program.py", "check": {"evaluator": "check.py"}}
    daemon.client.modules.create(document | {"repeatable": True, "files": files})
    [run] = finished(daemon, daemon.client.cycles.start(["overfit"], {"evaluations": 12}).id).runs
    assert "is worse on the held-back check" in daemon.client.report(run.experiment).verdict
    assert [each.score for each in daemon.client.modules.strategies("overfit")] == [run.baseline_score]
