"""Modules: named tasks that live on between experiments, and what they remember."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from evolutiond.core.heritage import ErrorSignature, Heritage, Specimen
from evolutiond.core.records import Json, Record
from evolutiond.core.spec import Section

MAX_STRATEGIES = 1_000
MAX_LESSON = 2_000
OVERFITTED = "overfitted"
"""A key in a run's status archive. Its `genome` led the search, and then fell at the held-back check."""


class Keepsake(Specimen):
    """A specimen in a module's memory."""

    task_digest: str | None = None
    """Of the task on which it got its score."""


class Strategy(Keepsake):
    id: str
    """From its content, so it is the same on every daemon."""
    merit: float
    champion: bool = False
    experiment: str | None = None
    """The run that found it, which may have been deleted since. None if it was imported."""
    confirmed_at: datetime
    """When it was last among the best of a run, or was imported."""
    untried: bool = False
    """It was imported, and no run has started from it yet."""
    barred_by: int | None = None
    """The number of a version of it that was quarantined, or rejected for a fault. No run starts from it."""


class Memory(Record):
    """All that a module's runs have left."""

    strategies: list[Strategy] = []
    """In the order in which a run should try them."""
    stones: list[Keepsake] = []
    innovations: list[Keepsake] = []
    errors: list[ErrorSignature] = []
    pfv_examples: dict[str, str] = {}
    """Oldest first, each as JSON text: parsing them all in one call would keep every other thread waiting."""
    pfv_network: Json | None = None
    meta_innovation: Json | None = None

    @property
    def champion(self) -> Strategy | None:
        return next((strategy for strategy in self.strategies if strategy.champion), None)

    def heritage(self) -> Heritage:
        return Heritage.model_validate(self.model_dump(include=set(Heritage.model_fields)))


class Module(Record):
    name: str
    kind: str
    active: bool
    """Sleep cycles pass over a module that is not."""
    created_at: datetime
    runs: int
    """How many experiments sleep cycles have started for it."""
    spec: Json
    """The submitted document without its files. Defaults are resolved anew for each run."""
    task_digest: str
    """Of the files, and of the spec without its name, seed, budget and rules of promotion."""
    version: int | None = None
    """The number of the version that is champion."""
    champion_id: str | None = None
    """The id of its strategy."""
    waiting: int | None = None
    """The number of a challenger that has passed its trial, and waits for an operator."""
    mirrored_inputs: int = 0
    best_score: float | None = None
    stale: bool = False
    """That score is from an earlier task."""
    strategies: int = 0
    stones: int = 0
    innovations: int = 0
    errors: list[ErrorSignature] = []
    pfv: Json | None = None
    """How well the PFV network did on lineages that it was not trained on."""


class Pruned(Record):
    id: str
    success: float
    novelty: float
    recency: float

    @property
    def worth(self) -> float:
        return self.success * self.novelty * self.recency


class Consolidation(Record):
    """What one run changed in its module."""

    challenger: int | None = None
    """The number of the version that its winner became."""
    new_champion: str | None = None
    """In a cycle's record, the winner's id if it was promoted before the cycle went on."""
    added: list[str] = []
    """The ids of new strategies."""
    pruned: list[Pruned] = []
    pfv_retrained: bool = False
    error: str | None = None
    """Why nothing could be taken from the run."""


class SharedStrategy(Section):
    files: dict[str, str] = Field(default={}, fail_fast=True)
    """Path to text."""
    blobs: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]] = Field(default={}, fail_fast=True)
    """Path to the SHA-256 of a binary file, which travels apart."""
    score: float | None
    """None if no run has scored it."""
    lesson: str = Field(default="", max_length=MAX_LESSON)
    embedding: list[Annotated[float, Field(ge=-1e6, le=1e6)]] = Field(default=[], max_length=16_384)
    traits: Json = {}


class Bundle(Section):
    """Strategies on their way to another module."""

    format: Literal[1]
    kind: str
    strategies: list[SharedStrategy] = Field(max_length=MAX_STRATEGIES, fail_fast=True)


class Imported(Record):
    added: list[str]
    known: list[str]
    """The ids of those that the module already had."""
