"""The part of an experiment document that every kind has."""

from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, model_validator

from evolutiond.core.records import Usage
from evolutiond.core.suggest import did_you_mean


def _not_a_truth_value(value: Any) -> Any:
    """pydantic would read `patience = true` as 1."""
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


Count = Annotated[int, Field(gt=0, le=2**63 - 1), BeforeValidator(_not_a_truth_value)]


class Section(BaseModel):
    """A table of a user's document: an unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        known, tables = cls.model_fields, _tables(cls)
        for key, value in data.items() if isinstance(data, dict) else ():
            if key not in known:
                homes = " or ".join(f"[{name}]" for name, table in tables.items() if key in table.model_fields)
                hint = f"; it belongs under {homes}" if homes else did_you_mean(str(key).lower(), known)
                raise ValueError(f"unknown key {key!r}{hint or '; known keys: ' + ', '.join(known)}")
            for inner in value if key in tables and isinstance(value, dict) else ():
                if inner in known and inner not in tables[key].model_fields:
                    raise ValueError(f"unknown key {inner!r} in [{key}]; move it out of that table, above its heading")
        return data


@cache
def _tables(section: type[Section]) -> dict[str, type[Section]]:
    """The keys that hold one table."""
    return {
        name: each
        for name, field in section.model_fields.items()
        for each in (get_args(field.annotation) if isinstance(field.annotation, UnionType) else [field.annotation])
        if isinstance(each, type) and issubclass(each, Section)
    }


class Limits(Section):
    """What may be spent, under the names that `Usage` counts by."""

    evaluations: Count | None = None
    generations: Count | None = None
    seconds: PositiveFloat | None = None
    llm_calls: Count | None = None
    llm_tokens: Count | None = None
    cost: PositiveFloat | None = None

    def spent(self, usage: Usage) -> str | None:
        """The name of the first counted limit that `usage` has reached. The kind judges target and patience."""
        for name in Usage.model_fields:
            limit = getattr(self, name)
            if limit is not None and getattr(usage, name) >= limit:
                return name
        return None


class Budget(Limits):
    """The first limit reached ends the run."""

    target: float | None = None
    """Stop once the best score is this good."""
    patience: Count | None = None
    """Stop after this many generations without a better score."""


class ExperimentSpec(Section):
    """Each kind extends this with its own keys."""

    name: str = Field(min_length=1, max_length=200)
    kind: str
    seed: int = Field(default=0, ge=0, lt=2**63)
    budget: Budget = Budget()
    priority: int = Field(default=1, ge=1, le=100)
    """Experiments that want the same workers get them in proportion to this."""
    promote: Literal["operator", "auto"] = "operator"
    """For a module: whether a challenger that has passed its trial waits for an operator."""

    def merit(self, score: float) -> float:
        """The score, turned so that more is better."""
        return score
