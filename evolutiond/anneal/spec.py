"""The experiment document of the kind `anneal`: that of `lora`, with skills and a schedule."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from evolutiond.core.spec import Section
from evolutiond.core.suggest import did_you_mean
from evolutiond.lora.spec import LoraSpec, Reward, Rewards, SearchSpec, ShapeSpec

Name = Annotated[str, Field(min_length=1, max_length=100)]
Symbols = Annotated[list[Name], Field(max_length=1000)]
Preset = Literal["scaffold", "hybrid", "golden", "sequential", "lamarckian"]
EXACT = [Reward(name="exact_match")]
MOST_SKILLS = 64
# lora's rules for when a line of its search ends. Here the schedule decides that.
SEARCH_KEYS_OF_LORA = ("rebuild_every", "stall", "restarts", "plateau")


class Skill(Section):
    name: Name
    train: str
    validation: str | None = None
    """By default a tenth of `train`."""
    check: Rewards = EXACT
    """Scores the held-out prompts."""


class Phase(Section):
    type: Literal["gradient", "evolution", "recovery"] = "gradient"
    name: Name | None = None
    skills: list[Name] | None = Field(default=None, min_length=1, max_length=MOST_SKILLS)
    """By default all."""
    updates: int | None = Field(default=None, ge=1, le=1_000_000)
    """By default `schedule.updates`."""
    generations: int | None = Field(default=None, ge=1, le=10_000)
    """Of an evolution phase; by default `schedule.generations`."""

    @property
    def label(self) -> str:
        return self.name or (" + ".join(self.skills) if self.skills and self.type == "gradient" else self.type)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        stray = {"gradient": ["generations"], "evolution": ["updates"], "recovery": ["generations", "skills"]}
        if given := [key for key in stray[self.type] if getattr(self, key)]:
            raise ValueError(f"a phase of type {self.type} takes no {given[0]}")
        return self


class Schedule(Section):
    """A preset gives its own defaults to these keys."""

    preset: Preset = "scaffold"
    cycles: int = Field(default=10, ge=1, le=100_000)
    phases: list[Phase] = Field(default=[], max_length=256)
    """One cycle; by default the preset's."""
    updates: int = Field(default=4, ge=1, le=1_000_000)
    generations: int = Field(default=3, ge=1, le=10_000)
    batch: int = Field(default=6, ge=1, le=4096)
    rehearse: int = Field(default=0, ge=0, le=4096)
    """Rows of the varied data that are added to each batch of a gradient phase."""
    rate: float = Field(default=1e-3, gt=0, le=1)
    final_rate: float | None = Field(default=None, ge=0, le=1)
    """Where the cosine ends; by default a twentieth of `rate`."""
    weight_decay: float = Field(default=0.01, ge=0, le=1)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    selection_prompts: int = Field(default=16, ge=1, le=256)
    """The most of a skill's held-out prompts that are scored after every phase."""


class Recovery(Section):
    data: str | None = None
    """Varied rows; by default some ordinary questions. A row with no completion gets the base model's own."""
    tolerance: NonNegativeFloat = 0.2
    """A skill has regressed when its score is further than this below its best."""


class Curriculum(Section):
    enabled: bool = False
    column: Name | None = None
    """Ranks by this number, highest first. With no column and no function, by the base model's loss, lowest first."""
    function: str | None = Field(default=None, pattern=":")
    """`FILE.py:FUNCTION`: a reward function, which is given the references as completions. Highest first."""
    reverse: bool = False

    @model_validator(mode="after")
    def _one_ranking(self) -> Self:
        if self.column and self.function:
            raise ValueError("give either a column or a function")
        return self


class Memory(Section):
    enabled: bool = False
    tokens: int = Field(default=32, ge=1, le=256)
    buffer: int = Field(default=512, ge=2, le=8192)


class Losses(Section):
    ci_weight: NonNegativeFloat = 0.0
    """The weight of the CI reward, which rises to this as the rate falls."""
    ci_band: tuple[NonNegativeFloat, NonNegativeFloat] = (0.07, 0.33)
    resonance_weight: NonNegativeFloat = 0.0
    ontology: str | None = None

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        if self.ci_band[0] > self.ci_band[1]:
            raise ValueError("ci_band is [lowest, highest]")
        if self.resonance_weight and not self.ontology:
            raise ValueError("resonance_weight needs an ontology")
        return self


class Lamarckian(Section):
    size: int = Field(default=1, ge=1, le=64)
    mutation: float = Field(default=0.3, ge=0, le=3)
    """The standard deviation of the change in the logarithms of a child's rate and mix."""


class Grammar(Section):
    thought: Name = "💭"
    tools: Symbols = list("⚡📁🔍")
    glyphs: Symbols = list("●◕◑◔○∃∀∄Δ⟳⧖φψλΩ◎∞")
    operators: Symbols = list("→←↔∧∨⊕⊗∩∪~")  # noqa: RUF001
    """Stand between two terms."""
    prefixes: Symbols = list("¬∴∵")
    """Stand before a term."""


class Check(Section):
    name: Name
    data: str
    check: Rewards = EXACT


class Verification(Section):
    grammar: Grammar = Grammar()
    checks: list[Check] = Field(default=[], max_length=MOST_SKILLS)
    """Are reported for the start and the result, and take no part in training or choosing."""


class AnnealSpec(LoraSpec):
    """`rewards`, `search`, `population` and `prompts_per_generation` steer the evolution phases."""

    session: ClassVar[str] = "evolutiond.anneal.session:AnnealSession"

    skills: list[Skill] = Field(default=[], max_length=MOST_SKILLS)
    """By default one, of `train` and `validation`."""
    schedule: Schedule = Schedule()
    recovery: Recovery = Recovery()
    curriculum: Curriculum = Curriculum()
    memory: Memory = Memory()
    losses: Losses = Losses()
    lamarckian: Lamarckian = Lamarckian()
    verification: Verification = Verification()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [each.name for each in self.skills] + [each.name for each in self.verification.checks]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two skills or checks are named {twice!r}")
        known = [skill.name for skill in self.skills]
        for name in (name for phase in self.schedule.phases for name in phase.skills or ()):
            if name not in known:
                raise ValueError(f"schedule.phases: there is no skill {name!r}{did_you_mean(name, known)}")
        return self

    @model_validator(mode="after")
    def _refuse_keys_without_effect(self) -> Self:
        if self.skills and (self.validation or self.train != LoraSpec.model_fields["train"].default):
            raise ValueError("with skills, train and validation are keys of each skill")
        changed = [
            f"search.{key}" for key in SEARCH_KEYS_OF_LORA if getattr(self.search, key) != getattr(SearchSpec(), key)
        ]
        if changed := changed + ["shape"] * (self.shape != ShapeSpec()):
            raise ValueError(f"{changed[0]} is a key of the kind lora only")
        return self

    @property
    def checks(self) -> dict[str, list[Reward]]:
        """What scores each skill, and each check of the verification."""
        return {each.name: each.check for each in self.skills} | {
            each.name: each.check for each in self.verification.checks
        }

    @property
    def learns_references(self) -> bool:
        return any(phase.type != "evolution" for phase in self.schedule.phases)

    @property
    def uses_varied_data(self) -> bool:
        return bool(self.schedule.rehearse) or any(phase.type == "recovery" for phase in self.schedule.phases)

    @property
    def method(self) -> str:
        return f"trained by evolutiond (the {self.schedule.preset} schedule)"
