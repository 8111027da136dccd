"""What each of the two databases promises."""

import importlib
import pkgutil
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

import evolutiond.migrations
import evolutiond.store
from evolutiond.core.settings import TelemetrySettings
from evolutiond.store import schema
from evolutiond.store.calls import EndpointCalls
from evolutiond.store.errors import NotFound, StoreError
from evolutiond.store.ledger import BufferedLedger
from evolutiond.store.store import configured_database
from evolutiond.store.tables import experiments, metadata
from evolutiond.store.telemetry import append_events

MONDAY, TUESDAY = date(2027, 1, 4), date(2027, 1, 5)


@pytest.fixture
def behind_its_back(tmp_path, database_url):
    return sa.create_engine(database_url or f"sqlite:///{tmp_path}/evolutiond.db", poolclass=sa.NullPool)


def everything(engine):
    found = sa.MetaData()
    found.reflect(engine)
    with engine.connect() as connection:
        return {name: connection.execute(table.select()).all() for name, table in found.tables.items()}


def test_the_migrations_make_exactly_the_tables(store):
    for module in pkgutil.iter_modules(evolutiond.store.__path__, "evolutiond.store."):
        importlib.import_module(module.name)
    with store.database.read() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, metadata) == []
        for name, table in metadata.tables.items():  # Alembic leaves primary keys out.
            assert sa.inspect(connection).get_pk_constraint(name)["constrained_columns"] == table.primary_key.c.keys()


def test_a_newer_database_is_refused_untouched(open_store, behind_its_back):
    with open_store() as store, store.database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    before = everything(behind_its_back)
    with pytest.raises(StoreError, match=r"newer evolutiond.*9999"):
        open_store()
    assert everything(behind_its_back) == before


def test_an_interrupted_migration_leaves_no_table(open_store, behind_its_back, monkeypatch):
    upgrade = command.upgrade

    def interrupted(*arguments):
        upgrade(*arguments)
        raise StoreError("interrupted")

    monkeypatch.setattr(command, "upgrade", interrupted)
    with pytest.raises(StoreError):
        open_store()
    assert everything(behind_its_back) == {}


def test_a_database_can_be_described_before_it_is_opened_and_while_it_is(open_store, tmp_path, database_url):
    database = configured_database(tmp_path, TelemetrySettings(database_url=database_url))
    assert database.describe().endswith("empty")
    assert list(tmp_path.iterdir()) == []
    with open_store():
        assert database.describe().endswith(f"schema {schema.revisions()[0]}")
    database.close()


def test_a_database_without_its_blobs_is_refused(open_store):
    with open_store() as store:
        store.collector.upload(b"a task's file")
    store.blobs.folder.rename(store.folder / "elsewhere")
    with pytest.raises(StoreError, match=f"{store.blobs.folder}, which is missing"):
        open_store()


def test_a_reader_sees_one_moment(store, create):
    count = sa.select(sa.func.count()).select_from(experiments)
    with store.database.read() as connection:
        assert connection.scalar(count) == 0
        create()
        assert connection.scalar(count) == 0


def test_a_cursor_skips_nothing_while_several_threads_write(store, create):
    experiment_id, events, listed = create(), [], []

    def write():
        for _ in range(15):
            create()
            with store.database.write() as connection:
                append_events(connection, experiment_id, [("a", {}), ("b", {})])

    with ThreadPoolExecutor(4) as threads:
        writers, done = [threads.submit(write) for _ in range(4)], False
        while not done:
            done = all(writer.done() for writer in writers)
            events += store.telemetry.events(experiment_id, events[-1].id if events else None, 1000).items
            listed += store.experiments.page(len(listed), 1000).items
    assert [event.id for event in events] == list(range(1, 122))
    assert len({each.id for each in listed}) == len(listed) == 61


def test_nul_in_a_key_or_a_type_is_no_error(store, create):
    with pytest.raises(NotFound):
        store.experiments.get("a\0b")
    ledger = BufferedLedger(store, experiment_id := create())
    ledger.add_event("a\0b", {"text": "a\0b"})
    ledger.commit({"text": "a\0b"})
    assert store.telemetry.events(experiment_id, None, 9, only=["a\0b"]).items[0].data == {"text": "a\0b"}
    assert BufferedLedger(store, experiment_id).search_state == {"text": "a\0b"}


def test_calls_are_capped_by_endpoint_and_day_across_a_restart(open_store):
    with open_store() as store:
        assert [store.calls.take("a", MONDAY, 2) for _ in range(3)] == [True, True, False]
    with open_store() as store:
        assert not store.calls.take("a", MONDAY, 2)
        assert store.calls.take("a", MONDAY, 3)
        assert store.calls.take("b", MONDAY, 2)
        assert store.calls.take("a", TUESDAY, 2)
        assert store.calls.take("uncapped", MONDAY, 10**18)


def test_booking_ahead_passes_no_cap_and_loses_calls_only_in_a_crash(open_store):
    def take(calls, most):
        return sum(calls.take("a", MONDAY, 2_507) for _ in range(most))

    with open_store() as store:
        assert take(store.calls, 3) == 3
        assert take(EndpointCalls(store.database), 1) == 1  # It never gives back the other 4 of its block.
    with open_store() as store:
        assert take(store.calls, 2_507) == 2_507 - 3 - 5


def test_the_revisions_are_alembics_which_a_current_database_does_not_need(open_store, monkeypatch):
    scripts = ScriptDirectory(evolutiond.migrations.__path__[0])
    assert schema.revisions() == [each.revision for each in scripts.walk_revisions()]
    with open_store():
        monkeypatch.setitem(sys.modules, "alembic", None)
    with open_store() as store:
        assert store.experiments.unfinished() == []
