"""Fills a store with a long, made-up history, far faster than a search could."""

import hashlib
import random

import sqlalchemy as sa

from evolutiond.core.heritage import Specimen
from evolutiond.core.records import Generation, GenomeDetail
from evolutiond.store.ledger import BufferedLedger
from evolutiond.store.store import Store
from evolutiond.store.tables import experiments, genomes

POPULATION = 10
_BLOCK = 1000
_OPERATORS = ("llm", "structural", "constants", "crossover")
_TERMS = ("valid", "perf", "novelty", "frontier", "radical")
_RULE = """def rule_{}(load, gap):
    if gap > {:.3f} * load:
        return {:.3f} * gap - load
    return max(load, {:.3f}) / (1 + gap)
"""


def program(seed: int) -> str:
    """4 KB of Python. Any two differ in two functions."""
    sources = (random.Random(30 + seed if number == seed % 30 else number) for number in range(30))
    return "\n\n".join(_RULE.format(n, *(each.random() for _ in range(3))) for n, each in enumerate(sources))


def specimen(seed: int) -> Specimen:
    chance = random.Random(seed)
    return Specimen(
        score=chance.random(),
        embedding=[round(chance.gauss(0, 0.04), 4) for _ in range(512)],
        lesson="It weighs the gap more than the load.",
        traits={"novelty": chance.random(), "pfv": chance.random(), "features": [chance.random()] * 17},
    )


def add_generations(store: Store, experiment_id: str, count: int) -> None:
    ledger, chance = BufferedLedger(store, experiment_id), random.Random(0)
    first = ledger.usage.generations + 1
    for number in range(first, first + count):
        ledger.usage.evaluations += POPULATION
        ledger.usage.seconds += 1
        scores = {"best_score": number / (number + 500), "mean_score": chance.random(), "diversity": chance.random()}
        metrics = {f"weight_{term}": chance.random() for term in _TERMS}
        ledger.add_generation(Generation(generation=number, seconds=1, metrics=metrics, **scores))
    ledger.commit(ledger.search_state or {})


def add_specimens(store: Store, experiment_id: str, archive: str, count: int) -> None:
    """They stand for the first genomes."""
    ledger = BufferedLedger(store, experiment_id)
    for genome in range(count):
        ledger.put_entry(archive, str(genome), specimen(genome).model_dump() | {"genome": genome})
    ledger.commit(ledger.search_state or {})


def add_genomes(store: Store, experiment_id: str, count: int) -> None:
    """A thousand go through the ledger, and the database copies those. `count` is a multiple of a thousand."""
    ledger, chance = BufferedLedger(store, experiment_id), random.Random(0)
    ids = [ledger.new_genome_id() for _ in range(_BLOCK)]
    for each in ids:
        genome = GenomeDetail(id=each, generation=each // POPULATION, operator=chance.choice(_OPERATORS))
        genome.parents, genome.files = [max(0, each - POPULATION)] if each else [], {"program.py": program(each)}
        if chance.random() < 0.2:
            genome.status, genome.reason = "crashed", "ZeroDivisionError: division by zero"
        else:
            genome.status, genome.score, genome.fitness = "scored", chance.random(), chance.random()
            genome.fitness_terms = {term: round(chance.random(), 4) for term in _TERMS}
        ledger.put_genome(genome, hashlib.sha256(str(each).encode()).hexdigest())
    ledger.commit(ledger.search_state or {})

    old, shift = genomes.c, sa.bindparam("shift", type_=sa.Integer)
    changed = {
        "id": old.id + shift,
        "generation": old.generation + shift // POPULATION,
        "parents": "[" + sa.cast(old.id + shift - POPULATION, sa.Text) + "]",
        "fingerprint": old.fingerprint + sa.cast(shift, sa.Text),
    }
    block = sa.select(*(changed.get(column.name, column) for column in old))
    block = block.where(old.experiment_id == experiment_id, old.id.between(ids[0], ids[-1]))
    with store.database.write() as connection:
        for offset in range(_BLOCK, count, _BLOCK):
            connection.execute(genomes.insert().from_select(old.keys(), block.params(shift=offset)))
        own = experiments.update().where(experiments.c.id == experiment_id)
        connection.execute(own, {"next_genome_id": ids[0] + count})
