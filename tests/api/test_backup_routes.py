"""Backup and restore on real daemons, while experiments run."""

import json

import pytest

from evolutiond.client import ApiError, Client
from tests.support.daemon import eventually
from tests.support.toys import Heir, Toy


def advance(toy):
    goal = toy.daemon.client.experiment(toy.id).evaluations + 5
    return toy.daemon.until(toy.id, lambda experiment: experiment.evaluations >= goal).evaluations


def missing_blobs(daemon):
    named = daemon.query("SELECT blob FROM blob_references UNION SELECT blob FROM module_blobs")
    assert named
    return [blob for (blob,) in named if not (daemon.blobs / blob).exists()]


def test_a_backup_taken_under_load_goes_from_sqlite_to_postgresql_and_back(make_toy_daemon, postgres, tmp_path):
    first, second = make_toy_daemon().start(), make_toy_daemon(database_url=postgres.new_database()).start()
    heir = Heir(first)
    run = heir.sleep().experiment
    strategies, secret = heir.strategies(), first.client.tokens.create("viewer", "viewer").token
    first.client.delete(run)
    toys = [Toy(first, 10**6) for _ in range(2)]  # Each result replaces a blob, so some go during the backup.
    seen = [advance(toy) for toy in toys]
    (file,) = json.loads(first.command("backup", tmp_path, "--json").stdout)
    advance(toys[0])

    second.client.backups.restore(file)
    with Client(second.url, secret) as viewer:
        assert all(viewer.experiment(toy.id).evaluations >= count for toy, count in zip(toys, seen, strict=True))
    for toy in toys:
        toy.daemon = second
    seen = [advance(toy) for toy in toys]
    second.client.backups.save(tmp_path / "second.zip")
    assert (tmp_path / "second.zip").stat().st_mode & 0o777 == 0o600
    advance(toys[0])
    second.stop()

    later = Toy(first, 10**6)
    first.client.tokens.revoke("viewer")
    with pytest.raises(ApiError, match="--replace"):
        first.client.backups.restore(tmp_path / "second.zip")
    advance(later)
    restored = first.command("restore", tmp_path / "second.zip", "--replace")
    assert [line.split()[0] for line in restored.stdout.splitlines()] == ["Restored", *[str(len(toys))] * 2, "1", "0"]
    assert [each.id for each in first.client.experiments()] == [toy.id for toy in toys]
    assert first.http.get("/v1/experiments", headers={"Authorization": f"Bearer {secret}"}).status_code == 401
    for toy, before in zip(toys, seen, strict=True):
        toy.daemon = first
        assert advance(toy) > before
        count = first.client.pause(toy.id).evaluations + 10
        first.client.resume(toy.id, {"evaluations": count})
        toy.assert_each_told_once(count)

    assert heir.strategies() == strategies
    assert missing_blobs(first) == []
    assert first.client.report(heir.sleep().experiment).inherited  # The champion's blob has outlived its experiment.
    eventually(lambda: not list((first.data.path / "evolutiond.transfers").iterdir()), "the workspaces to go")
    assert "Traceback" not in first.log.read_text() + second.log.read_text()


def test_a_refused_restore_leaves_the_work_running(toy_daemon):
    toy = Toy(toy_daemon, held=True)
    answer = toy_daemon.http.post("/v1/restore?replace=true", content=b"PK and nothing more")
    assert (answer.status_code, "nothing was restored" in answer.text) == (422, True)
    toy.let_go()
    toy.assert_each_told_once(5)
