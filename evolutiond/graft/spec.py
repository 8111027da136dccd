"""The experiment document of the kind `graft`."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from evolutiond.core.spec import ExperimentSpec, Section
from evolutiond.graft.states import MAX_NUMBERS, MAX_STEPS

OSCILLATORS = "oscillators"
CONFIG, WEIGHTS = "graft.json", "graft.safetensors"
HalfLife = Annotated[float, Field(ge=0.1, le=10_000)]
Strength = Annotated[float, Field(ge=0.001, le=10)]


class StatesSpec(Section):
    source: str = Field(default=OSCILLATORS, min_length=1, max_length=1000)
    """Or a file of states, or `FILE.py:FUNCTION`, which returns an iterable of them."""
    cells: Literal[4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048] = 256
    steps: int = Field(default=12_000, ge=1, le=MAX_STEPS)
    """How many states are taken from the oscillators or a function."""
    spacing: int = Field(default=50, ge=1, le=MAX_STEPS)
    """Steps between the states that a test tells apart."""

    @property
    def is_function(self) -> bool:
        return ":" in self.source

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.source == OSCILLATORS and 2 * self.cells * self.steps > MAX_NUMBERS:
            raise ValueError(f"cells x steps may be at most {MAX_NUMBERS // 2:,}")
        return self


class TrainingSpec(Section):
    rank: int = Field(default=16, ge=1, le=256)
    """How many directions of the state reach the model."""
    gate_strength: Strength = 0.15
    texts: int = Field(default=512, ge=16, le=65_536)
    """Samples of the ungated model, which give the contexts, the fluency budget and the starting projection."""
    mixture_steps: int = Field(default=100, ge=0, le=1_000_000)
    """The generations that use the mixture signal. All later ones use swap-InfoNCE."""
    fluency_price: float = Field(default=2.0, ge=0, le=1000)
    """The weight of the extra loss beside the mixture signal."""


class TuningSpec(Section):
    half_life: tuple[HalfLife, HalfLife] = (2.0, 50.0)
    strength: tuple[Strength, Strength] = (0.05, 0.3)
    generations: int = Field(default=4, ge=1, le=100)

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if self.half_life[0] > self.half_life[1] or self.strength[0] > self.strength[1]:
            raise ValueError("a range is [lowest, highest]")
        return self


class AcceptanceSpec(Section):
    """How many of the test prompts each measurement takes, if there are so many."""

    prompts: int = Field(default=32, ge=2, le=512)
    control_prompts: int = Field(default=24, ge=2, le=512)
    sweep_prompts: int = Field(default=6, ge=2, le=512)
    selector_control_prompts: int = Field(default=4, ge=2, le=512)


class GraftSpec(ExperimentSpec):
    model: str = Field(min_length=1, max_length=1000)
    revision: str | None = None
    """Pinned to a commit at submission."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    prompts: str = "prompts.jsonl"
    timeout_seconds: PositiveFloat = Field(default=120, le=7 * 24 * 3600)
    """For a state function to give all its states."""
    states: StatesSpec = StatesSpec()
    training: TrainingSpec = TrainingSpec()
    tuning: TuningSpec = TuningSpec()
    acceptance: AcceptanceSpec = AcceptanceSpec()
