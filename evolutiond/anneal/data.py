"""The skills' examples, in parts that share no prompt, not even between skills. Imports no torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evolutiond.anneal.curriculum import merge
from evolutiond.anneal.spec import AnnealSpec
from evolutiond.core.errors import TaskError
from evolutiond.core.jobs import Blobs
from evolutiond.documents import read_number
from evolutiond.lm.datasets import Example, read_examples, split
from evolutiond.lora.data import MOST_HELD_OUT, Splits
from evolutiond.lora.paired_test import LEAST_PROMPTS

HELD_OUT_SHARE, MOST_SHARE = 0.1, 0.3
QUESTIONS = Path(__file__).with_name("varied.txt")


@dataclass(frozen=True)
class SkillExample(Example):
    skill: str


@dataclass(frozen=True)
class SkillSplits(Splits):
    """In each part the skills take turns, so that its first few rows show them all."""

    rows: dict[str, list[int]]
    """Each skill's places in `train`."""
    checks: list[Example]
    varied: list[Example]


def skill_of(example: Example) -> str:
    assert isinstance(example, SkillExample)
    return example.skill


def load_skills(spec: AnnealSpec, files: Mapping[str, str], blobs: Blobs) -> SkillSplits:
    def read(path: str, skill: str) -> list[Example]:
        examples = read_examples(blobs.path(files[path]), path, spec.columns.named)
        return [SkillExample(**vars(each), skill=skill) for each in examples]

    training, selections, tests, chosen_by = [], [], [], set[str]()
    for skill in spec.skills:
        rows = read(skill.train, skill.name)
        if skill.validation:
            held_out = split(read(skill.validation, skill.name), 1, MOST_HELD_OUT, 0)[1]
        else:
            rows, held_out = split(rows, _held_out_share(len(_keys(rows)), len(spec.skills)), MOST_HELD_OUT, 0)
        test, selection = split(held_out, 0.5, spec.schedule.selection_prompts, 0)
        training.append(rows)
        selections.append(selection)
        tests.append(test)
        chosen_by |= _keys(selection)
    checks = [e for check in spec.verification.checks for e in read(check.data, check.name)[:MOST_HELD_OUT]]
    tests = [[e for e in test if e.key not in chosen_by] for test in tests]
    unseen = chosen_by | _keys(checks) | _keys([e for test in tests for e in test])
    kept = [[e for e in rows if e.key not in unseen] for rows in training]
    for skill, rows, test in zip(spec.skills, kept, tests, strict=True):
        if not (rows and test):
            raise TaskError(
                f"the skill {skill.name} has too few distinct prompts: it needs 2 to hold out, and others to train on"
            )
    train, places = _in_turn(kept), {skill.name: list[int]() for skill in spec.skills}
    for place, example in enumerate(train):
        places[skill_of(example)].append(place)
    varied = [e for e in (read(spec.recovery.data, "") if spec.recovery.data else _questions()) if e.key not in unseen]
    if not varied:
        raise TaskError("recovery.data: every prompt is also held out, so none is left to train on")
    dropped = sum(map(len, training)) - len(train)
    return SkillSplits(train, _in_turn(selections), _in_turn(tests), dropped, places, checks, varied)


def number_in(example: Example, column: str) -> float:
    """CSV cells are text, and their columns may be in any letter case."""
    cell = {name.lower(): value for name, value in example.columns.items()}.get(column.lower())
    number = read_number(str(cell))
    if number is None or not math.isfinite(number):
        found = f"{str(cell)[:40]!r}; write it as 1234.5"
        raise TaskError(f"{example.source}: curriculum.column needs a number in {column!r}, not {found}")
    return number


def _held_out_share(prompts: int, skills: int) -> float:
    """More than a tenth of a small set, where the final test would otherwise have too few prompts to pass."""
    wanted = 2 * math.ceil((LEAST_PROMPTS + 1) / skills)
    return max(HELD_OUT_SHARE, min(MOST_SHARE, wanted / prompts), min(1, 2 / prompts))


def _keys(examples: Sequence[Example]) -> set[str]:
    return {example.key for example in examples}


def _in_turn(sets: Sequence[Sequence[Example]]) -> list[Example]:
    flat, ends = [example for rows in sets for example in rows], np.cumsum([len(rows) for rows in sets])
    return [flat[place] for place in merge(np.split(np.arange(len(flat)), ends[:-1]))]


def _questions() -> list[Example]:
    lines = QUESTIONS.read_text("utf-8").splitlines()
    return [Example([{"role": "user", "content": line}], None, {}, "") for line in lines]
