"""A task's examples in three parts that share no prompt. Imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from evolutiond.core.errors import TaskError
from evolutiond.core.jobs import Blobs
from evolutiond.lm.datasets import Example, read_examples, split
from evolutiond.lora.spec import LoraSpec

HELD_OUT_SHARE = 0.3
MOST_HELD_OUT = 512


@dataclass(frozen=True)
class Splits:
    train: list[Example]
    selection: list[Example]
    """Chooses among checkpoints."""
    test: list[Example]
    """Takes no part in choosing, and confirms the choice."""
    dropped: int
    """Training rows left out because their prompt is also in the validation file."""

    @property
    def all(self) -> list[Example]:
        return [*self.train, *self.selection, *self.test]


def load_splits(spec: LoraSpec, files: Mapping[str, str], blobs: Blobs) -> Splits:
    rows = read_examples(blobs.path(files[spec.train]), spec.train, spec.columns.named)
    if spec.validation:
        held_out = read_examples(blobs.path(files[spec.validation]), spec.validation, spec.columns.named)
        held_keys = {example.key for example in held_out}
        train, held_out = [e for e in rows if e.key not in held_keys], split(held_out, 1, MOST_HELD_OUT, 0)[1]
    else:
        train, held_out = split(rows, HELD_OUT_SHARE, MOST_HELD_OUT, 0)
    selection, test = split(held_out, 0.5, MOST_HELD_OUT, 0)
    if not train and spec.validation:
        raise TaskError(f"every prompt of {spec.train} is also in {spec.validation}, so none is left to train on")
    if not (train and selection):
        raise TaskError(
            f"{spec.validation or spec.train} has too few distinct prompts: "
            "a validation file needs 2, and a training file without one needs 5"
        )
    return Splits(train, selection, test, len(rows) - len(train) if spec.validation else 0)


def draw(spec: LoraSpec, available: int, generation: int) -> list[int]:
    """The training rows of a generation: shuffled passes over them, so that each is seen equally often."""
    places = range((generation - 1) * spec.prompts_per_generation, generation * spec.prompts_per_generation)
    return [int(_order(spec.seed, available, place // available)[place % available]) for place in places]


@lru_cache(maxsize=8)
def _order(seed: int, available: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(available)
