import io
import sqlite3
import tempfile
import zipfile
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from evolutiond.core.errors import TaskError
from evolutiond.core.records import GenomeDetail
from evolutiond.store import backups
from evolutiond.store.errors import Conflict
from evolutiond.store.ledger import BufferedLedger
from evolutiond.store.store import Store

FIRST_RELEASE = Path(__file__).parents[1] / "daemon/release_0_1"


def save(store):
    with tempfile.TemporaryDirectory(dir=store.folder) as workspace:
        return b"".join(backups.gather(store, Path(workspace)))


def restore(store, data, replace=True):
    with tempfile.TemporaryDirectory(dir=store.folder) as workspace:
        Path(workspace, "backup.zip").write_bytes(data)
        with backups.unpacked(store, Path(workspace, "backup.zip")) as rows:
            backups.restore(store, rows, replace=replace)
    store.collector.sweep()


def zip_of(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def members_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def database_after(script, folder):
    with closing(sqlite3.connect(folder / "made.db")) as connection:
        connection.executescript(script)
    return (folder / "made.db").read_bytes()


def contents(store):
    experiments = store.experiments.page(None, 100).items
    return experiments, [store.telemetry.genome(each.id, 0) for each in experiments], store.blobs.names()


@pytest.fixture
def filled(store, create):
    for n in range(3):
        ledger = BufferedLedger(store, create({"task": store.collector.upload(b"task")}))
        blobs = {"w": store.blobs.put(bytes([n]) * 2**19 * (n + 1))}
        ledger.put_genome(GenomeDetail(id=0, generation=0, operator="x", score=0.1, files={"a": "é\0"}, blobs=blobs))
        ledger.commit({})
    return store


def test_a_backup_goes_to_the_embedded_database_and_back(filled, create, tmp_path_factory):
    before = contents(filled)
    with closing(Store(tmp_path_factory.mktemp("other"))) as other:
        restore(other, save(filled))
        assert contents(other) == before
        data = save(other)
    filled.experiments.delete(before[0][0].id)
    create({"later": filled.collector.upload(b"later")})
    assert filled.calls.take("a", date(2027, 1, 4), 1)
    restore(filled, data)
    assert contents(filled) == before
    assert not filled.calls.take("a", date(2027, 1, 4), 1)


def test_without_replace_an_experiment_that_came_during_the_upload_is_kept(store, create):
    data = save(store)
    backups.require_unused(store)
    experiment_id = create()
    with pytest.raises(Conflict, match="--replace"):
        restore(store, data, replace=False)
    assert store.experiments.get(experiment_id)


def test_a_backup_of_an_old_schema_is_migrated_and_numbering_goes_on(store, create, tmp_path):
    blobs = {path.name: path.read_bytes() for path in (FIRST_RELEASE / "evolutiond.blobs").iterdir()}
    rows = database_after((FIRST_RELEASE / "evolutiond.sql").read_text(), tmp_path)
    restore(store, zip_of({"evolutiond.db": rows, "../outside": b"ignored", **blobs}))
    newest = create()
    experiments, genomes, names = contents(store)
    assert [each.id for each in experiments][2:] == [newest]
    assert ("def guess" in genomes[0].files["guess.py"], names) == (True, set(blobs))
    assert not (tmp_path / "outside").exists()


def test_a_damaged_backup_is_refused_and_changes_nothing(filled, tmp_path_factory):
    before, data = contents(filled), save(filled)
    members, blob = members_of(data), min(filled.blobs.names())
    newer = "CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('9999')"
    damaged = {
        "not a zip": data[: len(data) // 2],
        "CRC": data.replace(bytes([1]) * 64, bytes([7]) * 64, 1),
        "has no evolutiond.db": zip_of({"program.py": b""}),
        "not a database": zip_of({"evolutiond.db": b"my notes\n" * 100}),
        "not evolutiond's": zip_of({"evolutiond.db": b""}),
        "newer evolutiond": zip_of({"evolutiond.db": database_after(newer, tmp_path_factory.mktemp("newer"))}),
        f"{blob} is damaged": zip_of({**members, blob: b"other"}),
    }
    for cause, backup in damaged.items():
        with pytest.raises(TaskError, match=f"nothing was restored.*{cause}"):
            restore(filled, backup)
    filled.collector.sweep()
    assert contents(filled) == before
    for experiment in before[0]:
        filled.experiments.delete(experiment.id)
    filled.collector.sweep()
    with pytest.raises(TaskError, match=f"lacks 1 of its files, such as {blob}"):
        restore(filled, zip_of({name: each for name, each in members.items() if name != blob}))


def test_a_backup_that_was_unpacked_and_packed_again_in_a_folder_is_restored(filled):
    before, members = contents(filled), members_of(save(filled))
    restore(
        filled, zip_of({"__MACOSX/b/._evolutiond.db": b"", **{f"b/{name}": data for name, data in members.items()}})
    )
    assert contents(filled) == before
