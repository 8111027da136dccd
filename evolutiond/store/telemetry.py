"""Queries on what experiments have recorded: generations, genomes and events."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from evolutiond.core.records import Generation, Genome, GenomeDetail, Json, Record
from evolutiond.protocol import Event, Page
from evolutiond.store.database import Database
from evolutiond.store.paging import read_page, read_rows
from evolutiond.store.tables import events, generations, genomes

# Built once: these run for every candidate, and building a statement costs more than SQLite takes to run it.
_OWN_GENOMES = genomes.c.experiment_id == sa.bindparam("experiment")
_GENOME = sa.select(genomes).where(_OWN_GENOMES, genomes.c.id == sa.bindparam("id"))
_ANCESTOR = _GENOME.with_only_columns(*(genomes.c[name] for name in Genome.model_fields))
_FINGERPRINT = sa.select(sa.func.min(genomes.c.id)).where(_OWN_GENOMES, genomes.c.fingerprint == sa.bindparam("value"))
_OWN_EVENTS = events.c.experiment_id == sa.bindparam("experiment")
_LAST_EVENT = sa.select(sa.func.max(events.c.id)).where(_OWN_EVENTS)
_NEXT_TYPE = sa.select(sa.func.min(events.c.type)).where(_OWN_EVENTS, events.c.type > sa.bindparam("type"))
_OF_TYPE = sa.select(events.c.id).where(_OWN_EVENTS, events.c.type == sa.bindparam("type")).limit(sa.bindparam("most"))
_LATER = _OF_TYPE.where(events.c.id > sa.bindparam("after")).order_by(events.c.id)
_EARLIER = _OF_TYPE.where(events.c.id < sa.bindparam("after")).order_by(events.c.id.desc())
_PAST_EVERY_ID = 2**31 - 1
_ADD_EVENT = events.insert()
_LONGEST_DESCENT = 200


class Telemetry:
    def __init__(self, database: Database) -> None:
        self._database = database

    def generations(self, experiment_id: str, after: int | None, limit: int) -> Page[Generation]:
        query = _select(Generation, generations, experiment_id)
        with self._database.read() as connection:
            return read_page(connection, query, generations.c.generation, after, limit, Generation.model_validate)

    def sampled_generations(self, experiment_id: str, count: int) -> list[Generation]:
        """At most `count`, spread evenly from the first to the last."""
        query, number = _select(Generation, generations, experiment_id), generations.c.generation
        with self._database.read() as connection:
            # Two queries, because SQLite reads the whole index to find both ends in one.
            first, last = (
                connection.scalar(query.with_only_columns(end(number))) or 0 for end in (sa.func.min, sa.func.max)
            )
            wanted = {first + (last - first) * step // (count - 1) for step in range(count)}
            rows = read_rows(connection, query.where(number.in_(wanted)).order_by(number))
        return [Generation.model_validate(row) for row in rows]

    def genomes(self, experiment_id: str, after: int | None, limit: int, *, newest: bool = False) -> Page[Genome]:
        query = _select(Genome, genomes, experiment_id)
        with self._database.read() as connection:
            return read_page(connection, query, genomes.c.id, after, limit, Genome.model_validate, newest=newest)

    def events(
        self,
        experiment_id: str,
        after: int | None,
        limit: int,
        *,
        newest: bool = False,
        only: Collection[str] = (),
        without: Collection[str] = (),
    ) -> Page[Event]:
        query = _select(Event, events, experiment_id)
        with self._database.read() as connection:
            if only or without:
                types = set(only or _event_types(connection, experiment_id)).difference(without)
                query = query.where(events.c.id.in_(_event_ids(connection, experiment_id, types, after, limit, newest)))
            return read_page(connection, query, events.c.id, after, limit, Event.model_validate, newest=newest)

    def genome(self, experiment_id: str, genome_id: int) -> GenomeDetail | None:
        with self._database.read() as connection:
            row = connection.execute(_GENOME, {"experiment": experiment_id, "id": genome_id}).mappings().first()
        return None if row is None else GenomeDetail.model_validate({**row, **row["detail"]})

    def find_fingerprint(self, experiment_id: str, fingerprint: str) -> int | None:
        with self._database.read() as connection:
            found: int | None = connection.scalar(_FINGERPRINT, {"experiment": experiment_id, "value": fingerprint})
        return found

    def ancestors(self, experiment_id: str, genome_id: int, limit: int) -> list[Genome]:
        """A genome, its first parent, and so on back to the starting point."""
        line: list[Genome] = []
        with self._database.read() as connection:
            while len(line) < limit:
                row = connection.execute(_ANCESTOR, {"experiment": experiment_id, "id": genome_id}).mappings().first()
                if row is None:
                    break
                line.append(Genome.model_validate(row))
                if not line[-1].parents:
                    break
                genome_id = line[-1].parents[0]
        return line

    def descent(self, experiment_id: str, genome_id: int) -> list[str]:
        """The operators that made a genome and its first parents, newest first and without the starting point."""
        return [each.operator for each in self.ancestors(experiment_id, genome_id, _LONGEST_DESCENT) if each.id]

    def failures(self, experiment_id: str, first: int, stop: int) -> Iterator[str]:
        """The reasons why the genomes in this range of ids failed."""
        failed = genomes.c.status.in_(["invalid", "timeout", "crashed"]) & genomes.c.reason.is_not(None)
        query = sa.select(genomes.c.reason).where(_OWN_GENOMES, failed, genomes.c.id >= first, genomes.c.id < stop)
        with self._database.read() as connection:
            yield from connection.scalars(query.order_by(genomes.c.id), {"experiment": experiment_id})


def _select(record: type[Record], table: sa.Table, experiment_id: str) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(table.c[name] for name in record.model_fields)).where(table.c.experiment_id == experiment_id)


def _event_types(connection: sa.Connection, experiment_id: str) -> Iterator[str]:
    """It hops through the index, where DISTINCT would read all of it."""
    found: str | None = ""
    while found := connection.scalar(_NEXT_TYPE, {"experiment": experiment_id, "type": found}):
        yield found


def _event_ids(
    connection: sa.Connection, experiment_id: str, types: set[str], after: int | None, limit: int, newest: bool
) -> list[int]:
    """Of a page and one more. Each type is read from the index, so rare events cost no walk past the others."""
    query, end = (_EARLIER, _PAST_EVERY_ID) if newest else (_LATER, 0)
    values = {"experiment": experiment_id, "after": end if after is None else after, "most": limit + 1}
    ids = (each for name in types for each in connection.scalars(query, values | {"type": name}))
    return sorted(ids, reverse=newest)[: limit + 1]


def genome_row(genome: GenomeDetail, fingerprint: str | None) -> Json:
    detail = {"files": genome.files, "blobs": genome.blobs, "notes": genome.notes}
    return {name: getattr(genome, name) for name in Genome.model_fields} | {
        "fingerprint": fingerprint,
        "detail": detail,
    }


def read_fingerprints(connection: sa.Connection, experiment_id: str) -> Iterator[str]:
    query = sa.select(genomes.c.fingerprint).where(_OWN_GENOMES, genomes.c.fingerprint.is_not(None))
    return iter(connection.scalars(query, {"experiment": experiment_id}))


def append_events(connection: sa.Connection, experiment_id: str, new: Sequence[tuple[str, Json]]) -> None:
    last = connection.scalar(_LAST_EVENT, {"experiment": experiment_id}) or 0
    rows = [
        {"experiment_id": experiment_id, "id": event_id, "type": event_type, "data": data}
        for event_id, (event_type, data) in enumerate(new, start=last + 1)
    ]
    connection.execute(_ADD_EVENT, rows)
