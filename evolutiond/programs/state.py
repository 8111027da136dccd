"""All that a search needs to go on after a restart. None of it grows with the history."""

from typing import Any

from pydantic import BaseModel, model_validator

from evolutiond.core.spec import Budget
from evolutiond.evolution.bandit import Arm
from evolutiond.evolution.contest import Entrant
from evolutiond.evolution.habitat import EvolverState
from evolutiond.evolution.member import Origin
from evolutiond.evolution.shares import Yield
from evolutiond.programs.constants import Tuning
from evolutiond.programs.outcome import Outcome


class Ticket(BaseModel):
    """Goes with a candidate from its proposal to its outcome."""

    genome: int
    parent_merit: float | None
    origin: Origin = Origin()
    seconds: float = 0.0
    """Spent on it before its evaluation."""
    trial: int | None = None
    """Its place in the round of the `constants` operator."""


class Spending(BaseModel):
    tokens: int = 0
    cost: float = 0.0


class LlmState(BaseModel):
    in_flight: dict[int, Spending] = {}
    """What each call that is out may come to, by genome. Calls that make no genome have keys below 0."""
    arms: dict[str, Arm] = {}
    """By endpoint."""
    next_endpoint: str | None = None
    """Chosen, and waiting for room."""
    longest_reply_tokens: int = 0
    to_repair: list[int] = []
    last_reply_checksum: int | None = None
    repeats_in_a_row: int = 0
    refusals_in_a_row: int = 0
    wasted: dict[str, float] = {}
    """By endpoint, the recent share of full prompts that got a refusal or a duplicate."""


class Final(BaseModel):
    """The last test of a search's best program, against the starting program."""

    entrant: Entrant
    own: list[float | None] = []
    """The entrant's fresh merits; None for a failure."""
    start: list[float | None] = []
    """The starting program's, on the same seeds."""
    check: Outcome | None = None
    objection: str | None = None
    """Why it is not better after all."""

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: Any) -> Any:
        """Earlier releases stored the two's merits in turn."""
        if isinstance(stored, dict) and "rematch" in stored:
            return {**stored, "own": stored["rematch"][::2], "start": stored["rematch"][1::2]}
        return stored


class TitleState(BaseModel):
    baseline: float | None = None
    start_check: Outcome | None = None
    leader: Entrant | None = None
    """The best program by the search's own scores. It is the champion unless its final objects."""
    challengers: list[Entrant] = []
    """The first is being scored again, and the others wait, best first."""
    crowned_in_generation: int = 0
    noisy: bool = False
    busy: bool = False
    final: Final | None = None
    """The leader's."""
    upheld: Final | None = None
    """The last that had no objection, which a resumed search falls back on."""


class AppraisalState(BaseModel):
    to_judge: list[int] = []
    to_prove: list[int] = []
    proving: bool = False


class Advice(BaseModel):
    """The operator's hint."""

    id: int
    text: str


class SearchState(EvolverState):
    budget: Budget
    started: bool = False
    draws: int = 0
    """How many generators have been drawn from the experiment's seed."""
    generation_began: float = 0.0
    pending: int = 0
    """Candidates without an outcome. Each holds one of the budget's evaluations."""
    ready: list[Ticket] = []
    """Candidates that have had their reply or their embedding, and wait for a worker."""
    next_operator: str | None = None
    """Drawn, and waiting for its resource."""
    yields: dict[str, Yield] = {}
    advice: Advice | None = None
    failures: int = 0
    """Candidates that got no score, other than duplicates."""
    defects: list[str] = []
    opening_failures: list[str] | None = []
    """The cause of each failure, until a candidate is scored or the experiment has paused for them."""
    tuning: Tuning | None = None
    embedding: int = 0
    """Genomes that are out to the sentence model."""
    appraisal: AppraisalState = AppraisalState()
    llm: LlmState = LlmState()
    title: TitleState = TitleState()
