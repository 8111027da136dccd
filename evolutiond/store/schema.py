"""Brings a database to this release's schema. Alembic is slow to import, so only a migration does that."""

from functools import cache
from pathlib import Path

import sqlalchemy as sa

from evolutiond import migrations
from evolutiond.store.errors import StoreError

_VERSION = sa.table("alembic_version", sa.column("version_num", sa.Text))


@cache
def revisions() -> list[str]:
    """Newest first. A migration's file is named `REVISION_about.py`."""
    files = Path(migrations.__file__).parent.glob("versions/[0-9]*.py")
    return sorted((file.name.partition("_")[0] for file in files), reverse=True)


def revision(connection: sa.Connection) -> str | None:
    """None for an empty database. Raises StoreError for one from a newer release."""
    current: str | None = (
        connection.scalar(sa.select(_VERSION)) if sa.inspect(connection).has_table(_VERSION.name) else None
    )
    if current is not None and current not in revisions():
        raise StoreError(f"a newer evolutiond wrote it (schema {current}), so it was left as it is; upgrade evolutiond")
    return current


def migrate(connection: sa.Connection) -> None:
    if revision(connection) != revisions()[0]:
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "evolutiond:migrations")
        command.upgrade(config, "head")
