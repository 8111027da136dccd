"""`release_0_N` is a dump of a data folder that version 0.N.0 wrote, until `kill -9` stopped its last experiment."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from evolutiond.cli.manage import reading
from evolutiond.client import Unreachable
from evolutiond.core.settings import TelemetrySettings
from evolutiond.store.store import Store


def unpack(release, folder):
    dump = Path(__file__).with_name(release)
    folder.mkdir(mode=0o700, exist_ok=True)
    shutil.copytree(dump / "evolutiond.blobs", folder / "evolutiond.blobs")
    with closing(sqlite3.connect(folder / "evolutiond.db")) as connection:
        connection.executescript((dump / "evolutiond.sql").read_text())
        return set(connection.execute("SELECT experiment_id, id, status FROM genomes WHERE status != 'pending'"))


def move_to_postgresql(folder, url, revision):
    source, target = (
        sa.create_engine(each, poolclass=sa.NullPool) for each in (f"sqlite:///{folder}/evolutiond.db", url)
    )
    with source.connect() as rows, target.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "evolutiond:migrations")
        command.upgrade(config, revision)
        (old := sa.MetaData()).reflect(rows)
        for table in old.sorted_tables:
            if table.name != "alembic_version" and (found := rows.execute(table.select()).mappings().all()):
                connection.execute(table.insert(), found)
        connection.execute(old.tables["custody"].insert(), {"store": "old", "daemon": "gone", "commits": 0})
    (folder / "evolutiond.db").unlink()
    (folder / "evolutiond.blobs").rename(folder / "evolutiond.blobs-old")


def test_a_data_folder_of_the_first_release_opens_and_resumes(make_daemon):
    daemon = make_daemon()
    scored = unpack("release_0_1", daemon.data.path)
    client = daemon.start().client
    finished, interrupted = client.experiments()
    assert (finished.state, finished.evaluations) == ("succeeded", 6)
    assert "def guess" in client.champion(finished.id).files["guess.py"]
    assert (client.diversity(finished.id).mandate, list(client.stepping_stones(finished.id))) == (None, [])
    assert client.genome(finished.id, 1).fitness_terms == {}

    client.resume(finished.id, {"evaluations": 20})
    for experiment_id, evaluations in ((finished.id, 20), (interrupted.id, 60)):
        ended = daemon.wait(experiment_id)
        assert (ended.state, ended.error, ended.evaluations) == ("succeeded", None, evaluations)
    now = {(each.id, genome.id, genome.status) for each in client.experiments() for genome in client.genomes(each.id)}
    assert scored <= now


def test_the_second_releases_noisy_run_resumes_and_its_challenger_can_be_promoted(make_daemon):
    daemon = make_daemon()
    unpack("release_0_2", daemon.data.path)
    daemon.query("UPDATE schedules SET next_at = 1e10")  # Or one day it would be due.
    client = daemon.start().client
    assert [each.state for each in client.modules.versions("guess")] == ["champion", "passed"]
    assert client.modules.promote("guess", 2).state == "champion"
    assert [each.name for each in (*client.schedules, *client.tokens)] == ["nightly", "shop", "v"]
    *_, interrupted = client.experiments()
    ended = daemon.wait(interrupted.id)
    assert (ended.state, ended.error, ended.evaluations) == ("succeeded", None, 60)


def test_a_daemon_migrates_the_second_releases_rows_and_a_command_that_reads_does_not(tmp_path, database_url):
    unpack("release_0_2", tmp_path)
    (config := tmp_path / "config.toml").write_text(
        f'telemetry.database_url = "{database_url}"' if database_url else ""
    )
    if database_url:
        move_to_postgresql(tmp_path, database_url, "0006")
    with pytest.raises(Unreachable, match="from an earlier release"):
        reading(config, tmp_path)
    with closing(Store(tmp_path, TelemetrySettings(database_url=database_url))) as store:
        found = [(each.state, each.challenger_passed) for each in store.experiments.page(None, 9).items]
    assert found == [("succeeded", None)] * 3 + [("running", None)]
