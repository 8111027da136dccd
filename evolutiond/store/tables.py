"""The schema. Change it together with a new file in `migrations/versions`."""

import json
import zlib
from typing import Any

import sqlalchemy as sa
from pydantic_core import PydanticSerializationError, from_json, to_json
from sqlalchemy.engine import Dialect


class Prose(sa.TypeDecorator[str]):
    """Text from users' programs, which can hold what databases refuse: NUL and halves of surrogate pairs."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "?").encode(errors="replace").decode()


class Document(sa.TypeDecorator[Any]):
    """JSON as text. The databases' own JSON types refuse the infinities that a search's state may hold."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else _encode(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else _decode(value)


class Packed(sa.TypeDecorator[Any]):
    """Compressed JSON, so that a candidate's files need no blob, and no fsync, of their own."""

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> bytes | None:
        return None if value is None else zlib.compress(_encode(value), level=3)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Any:
        return None if value is None else _decode(zlib.decompress(value))


def _encode(value: Any) -> bytes:
    try:
        return to_json(value, inf_nan_mode="constants")
    except PydanticSerializationError:  # Half a surrogate pair, which only the much slower `json` lets through.
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _decode(text: str | bytes) -> Any:
    try:
        return from_json(text)
    except ValueError:  # Over 200 levels deep, which only the much slower `json` reads.
        return json.loads(text)


def _owner() -> sa.Column[str]:
    return sa.Column("experiment_id", sa.ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True)


def _module(*, primary_key: bool) -> sa.Column[str]:
    owner = sa.ForeignKey("modules.name", ondelete="CASCADE")
    return sa.Column("module", owner, primary_key=primary_key, nullable=False)


metadata = sa.MetaData(
    naming_convention={  # SQLite can only alter a constraint that has a name.
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
    }
)

# One row, on PostgreSQL only: see `postgres.py`.
custody = sa.Table(
    "custody",
    metadata,
    sa.Column("store", sa.Text, primary_key=True),
    sa.Column("daemon", sa.Text, nullable=False),
    sa.Column("commits", sa.BigInteger, nullable=False),
)

experiments = sa.Table(
    "experiments",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("idempotency_key", sa.Text, unique=True),
    sa.Column("request_digest", sa.Text, nullable=False),
    sa.Column("spec", Document, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("error", Prose),
    sa.Column("retrying", sa.Boolean, nullable=False),
    sa.Column("usage", Document, nullable=False),
    sa.Column("next_genome_id", sa.Integer, nullable=False),
    sa.Column("champion_id", sa.Integer),
    sa.Column("best_score", sa.Double),
    sa.Column("baseline_score", sa.Double),
    sa.Column("raw_logs_since", sa.Double),  # When it finished, until its raw logs have expired.
    sa.Column("challenger_passed", sa.Boolean),
    sqlite_autoincrement=True,  # A cursor must stay valid when the newest experiment is deleted.
)

# The task's `files`, the search's `state` and the `report`: large, and each written at its own pace.
documents = sa.Table(
    "documents",
    metadata,
    _owner(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("body", Document, nullable=False),
)

genomes = sa.Table(
    "genomes",
    metadata,
    _owner(),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("generation", sa.Integer, nullable=False),
    sa.Column("parents", Document, nullable=False),
    sa.Column("operator", Prose, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("score", sa.Double),
    sa.Column("fitness", sa.Double),
    sa.Column("reason", Prose),
    sa.Column("metrics", Document, nullable=False),
    sa.Column("fingerprint", sa.Text),
    sa.Column("detail", Packed, nullable=False),
    sa.Column("fitness_terms", Document, nullable=False, server_default="{}"),
    sa.Index("ix_genomes_fingerprint", "experiment_id", "fingerprint", "id"),
)

generations = sa.Table(
    "generations",
    metadata,
    _owner(),
    sa.Column("generation", sa.Integer, primary_key=True),
    sa.Column("seconds", sa.Double, nullable=False),
    sa.Column("best_score", sa.Double),
    sa.Column("mean_score", sa.Double),
    sa.Column("diversity", sa.Double),
    sa.Column("metrics", Document, nullable=False),
    sa.Column("usage", Document),
)

events = sa.Table(
    "events",
    metadata,
    _owner(),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("data", Document, nullable=False),
    sa.Index("ix_events_type", "experiment_id", "type", "id"),
)

archive_entries = sa.Table(
    "archive_entries",
    metadata,
    _owner(),
    sa.Column("archive", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("body", Packed, nullable=False),
)

# Jobs that were asked for and not yet told. `outcome` is a result that came in while nothing could be told.
jobs = sa.Table(
    "jobs",
    metadata,
    _owner(),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("job", Document, nullable=False),
    sa.Column("outcome", Document),
)

blob_references = sa.Table(
    "blob_references",
    metadata,
    _owner(),
    sa.Column("holder", sa.Text, primary_key=True),
    sa.Column("blob", sa.Text, primary_key=True),
    sa.Index("ix_blob_references_blob", "blob"),
)

# Blobs that were sent for an experiment that has not been submitted yet.
uploads = sa.Table(
    "uploads",
    metadata,
    sa.Column("blob", sa.Text, primary_key=True),
    sa.Column("expires_at", sa.Double, nullable=False),
)

endpoint_calls = sa.Table(
    "endpoint_calls",
    metadata,
    sa.Column("endpoint", sa.Text, primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("calls", sa.Integer, nullable=False),
)

modules = sa.Table(
    "modules",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("active", sa.Boolean, nullable=False),
    sa.Column("runs", sa.Integer, nullable=False),
    sa.Column("spec", Document, nullable=False),
    sa.Column("task_digest", sa.Text, nullable=False),
    sa.Column("summary", Document, nullable=False),
    sqlite_autoincrement=True,
)

# The task's `files`, and each field of the module's `Memory`.
module_parts = sa.Table(
    "module_parts",
    metadata,
    _module(primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("body", Packed),
)

module_blobs = sa.Table(
    "module_blobs",
    metadata,
    _module(primary_key=True),
    sa.Column("holder", sa.Text, primary_key=True),
    sa.Column("blob", sa.Text, primary_key=True),
    sa.Index("ix_module_blobs_blob", "blob"),
)

# `record` is a `Version`. `release` is apart from it and from the bulky `contents`, since every handle polls it.
module_versions = sa.Table(
    "module_versions",
    metadata,
    _module(primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("record", Document, nullable=False),
    sa.Column("contents", Packed, nullable=False),
    sa.Column("release", Document, nullable=False),
    sa.Column("signals", Packed),
    sa.Index("ix_module_versions_state", "state", "module"),
)

# The columns are those of `runs.Link`, in its order.
module_runs = sa.Table(
    "module_runs",
    metadata,
    _owner(),
    _module(primary_key=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("task_digest", sa.Text, nullable=False),
    sa.Column("unsettled", sa.Integer, nullable=False),
    sa.Column("counted_genomes", sa.Integer, nullable=False),
    sa.Column("consolidation", Document),
    sa.Index("ix_module_runs_unsettled", "unsettled"),
)

cycles = sa.Table(
    "cycles",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("schedule", sa.Text),
    sa.Column("budget", Document, nullable=False),
    sa.Column("runs", Document, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("finished_at", sa.Double),
    sa.Index("ix_cycles_finished_at", "finished_at"),
    sqlite_autoincrement=True,
)

schedules = sa.Table(
    "schedules",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("request", Document, nullable=False),
    sa.Column("next_at", sa.Double, nullable=False),
    sa.Column("last_cycle", sa.Text),
    sa.Column("skipped", sa.Integer, nullable=False),
    sqlite_autoincrement=True,
)
