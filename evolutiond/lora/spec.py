"""The experiment document of the kind `lora`."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, model_validator

from evolutiond.core.settings import Mechanisms, PopulationSettings
from evolutiond.core.spec import ExperimentSpec, Section
from evolutiond.core.suggest import did_you_mean
from evolutiond.lm.sentences import Embedding

REWARD_OPTIONS = {
    "reference_likelihood": (),
    "exact_match": (),
    "contains": ("text",),
    "regex": ("pattern",),
    "json_valid": ("keys",),
    "tool_call": (),
    "length": ("min", "max", "unit"),
    "markers": ("preset", "markers"),
    "similarity": ("model", "revision"),
    "judge": ("rubric", "endpoint"),
    "coherence": (),
    "separation": (),
}
MAX_ROWS_PER_GENERATION = 65_536
MEMORY_FILE = "memory_tokens.safetensors"


class Reward(Section):
    name: str
    """A built-in reward, or `FILE.py:FUNCTION`."""
    weight: float = 1.0
    text: str | None = Field(default=None, min_length=1)
    pattern: str | None = Field(default=None, max_length=10_000)
    keys: list[str] | None = Field(default=None, max_length=1000)
    min: NonNegativeInt | None = None
    max: NonNegativeInt | None = None
    unit: Literal["characters", "words", "tokens"] | None = None
    preset: Literal["agl", "tonight", "depth"] | None = None
    markers: list[str] | None = Field(default=None, min_length=1, max_length=1000)
    model: str | None = None
    revision: str | None = None
    rubric: str | None = None
    endpoint: str | None = None

    @property
    def is_function(self) -> bool:
        return ":" in self.name

    @property
    def reads_text(self) -> bool:
        return self.name not in ("reference_likelihood", "separation")

    @property
    def needs_references(self) -> bool:
        compares = self.name in ("reference_likelihood", "exact_match", "similarity", "contains")
        return compares and self.text is None

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if not self.is_function and self.name not in REWARD_OPTIONS:
            hint = did_you_mean(self.name, REWARD_OPTIONS) or f"; built in are {', '.join(REWARD_OPTIONS)}"
            raise ValueError(f"{self.name!r} is neither a built-in reward nor FILE.py:FUNCTION{hint}")
        given = self.model_dump(exclude={"name", "weight"}, exclude_none=True)
        if stray := set(given) - set(REWARD_OPTIONS.get(self.name, ())):
            raise ValueError(f"the reward {self.name} takes no {', '.join(sorted(stray))}")
        needs = {"regex": ["pattern"], "length": ["min", "max"], "markers": ["preset", "markers"], "judge": ["rubric"]}
        if self.name in needs and not set(needs[self.name]) & set(given):
            raise ValueError(f"the reward {self.name} needs {' or '.join(needs[self.name])}")
        if self.markers and (self.preset or not all(self.markers)):
            raise ValueError("give either a preset or a list of markers, none of them empty")
        if self.max is not None and (self.min or 0) > self.max:
            raise ValueError("min is above max")
        try:
            re.compile(self.pattern or "")
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"pattern: {error}") from None
        return self


def _bare_names(value: Any) -> Any:
    rewards = value if isinstance(value, list) else [value]
    return [{"name": reward} if isinstance(reward, str) else reward for reward in rewards]


Rewards = Annotated[list[Reward], Field(min_length=1, max_length=32), BeforeValidator(_bare_names)]


class Columns(Section):
    """Where the data's own columns go. `system` and `user` make a conversation, and `prompt` is text to continue."""

    system: str | None = Field(default=None, min_length=1)
    user: str | None = Field(default=None, min_length=1)
    prompt: str | None = Field(default=None, min_length=1)
    completion: str | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if self.user and self.prompt:
            raise ValueError("give either user, for a chat message, or prompt, for text to continue")
        if self.system and not self.user:
            raise ValueError("system needs user")
        return self

    @property
    def named(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True)


class GenerationSpec(Section):
    max_new_tokens: int = Field(default=32, ge=1, le=8192)
    min_new_tokens: NonNegativeInt = 0
    temperature: float = Field(default=0.0, ge=0, le=100)
    """0 is greedy."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    repetition_penalty: PositiveFloat = 1.0

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.min_new_tokens > self.max_new_tokens:
            raise ValueError("min_new_tokens is above max_new_tokens")
        return self


class AdapterSpec(Section):
    rank: int = Field(default=8, ge=1, le=256)
    alpha: PositiveFloat | None = None
    """By default the rank."""
    targets: list[str] | None = Field(default=None, min_length=1, max_length=1000)
    """Ends of module names; by default every linear layer but `q_proj`, `k_proj` and the head."""
    layers: list[NonNegativeInt] | None = Field(default=None, min_length=1, max_length=1000)
    init: str | None = None
    """A PEFT adapter's folder, in the task or under a model root. It decides the shape."""

    @property
    def scale(self) -> float:
        return (self.alpha or self.rank) / self.rank


class ShapeSpec(Section):
    """The outer loop over rank, targets and layers."""

    trials: int = Field(default=0, ge=0, le=1000)
    generations: int = Field(default=10, ge=1)
    """Of each trial."""
    size_penalty: float = Field(default=0.05, ge=0, le=1)
    """The share of a trial's gain that each doubling of the weights costs."""


class SearchSpec(Section):
    space: Literal["auto", "full", "projected", "spectral"] = "auto"
    algorithm: Literal["auto", "simplex", "es", "cma"] = "auto"
    sigma: PositiveFloat | None = None
    """Turns calibration off: the ES keeps this step size, and CMA-ES starts from it."""
    noise: Literal["shaped", "plain"] = "shaped"
    covariance: Literal["auto", "full", "diagonal"] = "auto"
    rebuild_every: NonNegativeInt = 10
    """Generations after which a shaped `projected` space takes its directions anew; 0 is never."""
    stall: NonNegativeInt = 2
    """A line's validations in a row without a better score, after which the next is bred; 0 is never."""
    restarts: NonNegativeInt = 2
    plateau: int = Field(default=5, ge=1)
    """Validations in a row without a better score, after which the search restarts or stops."""


class PopulationSpec(PopulationSettings):
    size: int = Field(default=16, ge=2, le=4096)
    """The members of a generation. The other keys apply to the population of checkpoints."""


class GuardSpec(Section):
    coherence: bool = True
    collapse: bool = True
    collapse_ceiling: PositiveFloat | None = None
    """By default 2.0 for 15 probes, and the same share of the pairs for any other number."""
    probes: list[str] | None = Field(default=None, min_length=4, max_length=256)
    """Ordinary prompts, unlike each other and the task."""

    @property
    def ceiling(self) -> float:
        return self.collapse_ceiling or ((len(self.probes) - 1) / 7 if self.probes else 2.0)


class CheckpointSpec(Section):
    population: int = Field(default=4, ge=2, le=64)
    validate_every: int = Field(default=5, ge=1)
    keep_every: int = Field(default=25, ge=1)
    """Generations between the adapters that are kept whether or not they may yet breed."""
    keep_most: NonNegativeInt = 8


class LoraSpec(ExperimentSpec, Mechanisms):
    session: ClassVar[str] = "evolutiond.lora.session:Session"
    """The class through which device jobs read this spec, its data and its rewards."""

    model: str = Field(min_length=1, max_length=1000)
    revision: str | None = None
    """Pinned to a commit at submission."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    train: str = "train.jsonl"
    validation: str | None = None
    columns: Columns = Columns()
    prompts_per_generation: int = Field(default=8, ge=1, le=4096)
    rewards: Rewards = [Reward(name="reference_likelihood")]
    timeout_seconds: PositiveFloat = Field(default=120, le=7 * 24 * 3600)
    """For one call of a reward function."""
    generation: GenerationSpec = GenerationSpec()
    adapter: AdapterSpec = AdapterSpec()
    shape: ShapeSpec = ShapeSpec()
    search: SearchSpec = SearchSpec()
    population: PopulationSpec = PopulationSpec()
    guards: GuardSpec = GuardSpec()
    checkpoints: CheckpointSpec = CheckpointSpec()
    embedding: Embedding = Embedding()
    compare: dict[str, str] = Field(default={}, max_length=64)
    """Names with adapters' folders. These are scored beside the start, and nothing is evolved."""

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.population.size * self.prompts_per_generation > MAX_ROWS_PER_GENERATION:
            raise ValueError(f"population.size x prompts_per_generation may be at most {MAX_ROWS_PER_GENERATION:,}")
        if self.adapter.init and self.shape.trials:
            raise ValueError("adapter.init fixes the shape, so shape.trials must be 0")
        return self

    @property
    def method(self) -> str:
        """How the adapter was made, for its model card."""
        return f"evolved by evolutiond ({self.search.algorithm} in the {self.search.space} space)"

    @property
    def learns_references(self) -> bool:
        """By gradients, which need no signal from the start's own completions."""
        return False

    @property
    def generates(self) -> bool:
        """Whether any reward reads generated text."""
        return any(reward.reads_text for reward in self.rewards)
