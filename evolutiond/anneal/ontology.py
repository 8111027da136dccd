"""An ontology in the Semantic Interchange Format, and the signatures that it gives to texts. Imports no torch."""

import re
from collections import Counter
from itertools import count, islice
from math import isqrt
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError, model_validator

from evolutiond.core.errors import TaskError
from evolutiond.core.suggest import did_you_mean, folded
from evolutiond.documents import describe, field_errors, read_text

MOST_ENTITIES = 4096
MOST_BYTES = 16 * 2**20


class _Part(BaseModel):
    """Other keys are passed over, so one in another letter case would be lost in silence."""

    @model_validator(mode="before")
    @classmethod
    def _lower_keys(cls, data: Any) -> Any:
        return {key.strip().lower(): value for key, value in data.items()} if isinstance(data, dict) else data


class Entity(_Part):
    id: str = Field(min_length=1)
    name: str | None = None
    aliases: list[str] = []
    importance: float = Field(ge=0, le=1)


class Relationship(_Part):
    source: str = Field(validation_alias=AliasChoices("source", "entity_a"))
    target: str = Field(validation_alias=AliasChoices("target", "entity_b"))
    strength: float = Field(ge=0, le=1)


class Graph(_Part):
    entities: list[Entity] = Field(min_length=1, max_length=MOST_ENTITIES)
    relationships: list[Relationship] = []


class Ontology:
    def __init__(self, graph: Graph) -> None:
        entities = sorted(graph.entities, key=lambda entity: -entity.importance)
        self.primes = dict(zip((entity.id for entity in entities), _primes(len(entities)), strict=True))
        """By id. The more important an entity, the smaller its prime."""
        if len(self.primes) < len(entities):
            [(twice, _)] = Counter(entity.id for entity in entities).most_common(1)
            raise ValueError(f"two entities have the same id, {twice[:100]!r}")
        self._importance = {entity.id: entity.importance for entity in entities}
        self._names = [
            (folded(name.strip()), entity.id)
            for entity in entities
            for name in (entity.name or entity.id, *entity.aliases)
            if name.strip()
        ]
        self._neighbours: dict[str, dict[str, float]] = {entity.id: {} for entity in entities}
        for link in graph.relationships:
            for one, other in ((link.source, link.target), (link.target, link.source)):
                if one not in self.primes:
                    raise ValueError(
                        f"a relationship names the unknown id {one[:100]!r}{did_you_mean(one.lower(), self.primes)}"
                    )
                self._neighbours[one][other] = link.strength

    def signature(self, text: str) -> dict[int, float]:
        """Prime to weight: an entity's importance if the text names it, and that times the strength if a neighbour."""
        weights: dict[int, float] = {}
        text = folded(text)
        for named in (entity for name, entity in self._names if name in text and _stands_alone(name, text)):
            for entity, strength in (self._neighbours[named] | {named: 1.0}).items():
                prime = self.primes[entity]
                weights[prime] = max(weights.get(prime, 0.0), strength * self._importance[entity])
        return weights

    def vector(self, text: str) -> list[float]:
        """The signature, with an axis for each prime."""
        weights = self.signature(text)
        return [weights.get(prime, 0.0) for prime in self.primes.values()]


def read_ontology(path: Path, name: str) -> Ontology:
    text = read_text(path, name, MOST_BYTES)
    try:
        return Ontology(Graph.model_validate_json(text))
    except ValidationError as error:
        raise TaskError(f"{name}: {describe(field_errors(error.errors()[:1]))}") from None
    except ValueError as error:
        raise TaskError(f"{name}: {error}") from None


def _stands_alone(name: str, text: str) -> bool:
    """Not inside a longer Latin word. A glyph may touch one."""
    boundary = "(?:(?<![a-z0-9])|(?![a-z0-9]))"
    return re.search(f"{boundary}{re.escape(name)}{boundary}", text) is not None


def _primes(wanted: int) -> list[int]:
    return list(islice((n for n in count(2) if all(n % factor for factor in range(2, isqrt(n) + 1))), wanted))
