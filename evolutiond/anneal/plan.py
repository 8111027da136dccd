"""What is worked out once, before the first phase: the curriculum's ranks, and the texts of the varied data."""

import numpy as np
from pydantic import BaseModel

from evolutiond.anneal.data import number_in
from evolutiond.anneal.schedule import first_stage_draws
from evolutiond.anneal.session import AnnealSession
from evolutiond.core.errors import TaskError
from evolutiond.lm.adapters import Adapters
from evolutiond.lm.datasets import Example
from evolutiond.lm.sampling import Sampling
from evolutiond.lora.exemplars import Text
from evolutiond.lora.rewards.scorer import Rollouts
from evolutiond.lora.spec import Reward

OWN_ANSWER_TOKENS = 24
ROWS_AT_ONCE = 256


class Plan(BaseModel):
    rows: dict[str, list[int]]
    """Each skill's training rows, the top first if there is a curriculum."""
    varied: list[Text]


def make_plan(session: AnnealSession, memory_tokens: int) -> Plan:
    spec, splits, rows = session.spec, session.skills, session.skills.rows
    if spec.curriculum.enabled:
        parts = (splits.train[first : first + ROWS_AT_ONCE] for first in range(0, len(splits.train), ROWS_AT_ONCE))
        merits = np.concatenate([_merits(session, part) for part in parts]) * (-1 if spec.curriculum.reverse else 1)
        merits[~np.isfinite(merits)] = -np.inf
        rows = {name: sorted(own, key=lambda row: -merits[row]) for name, own in rows.items()}
    return Plan(rows=rows, varied=_varied_texts(session, memory_tokens) if spec.uses_varied_data else [])


def unmet_rows(session: AnnealSession) -> list[str]:
    """Warnings. Each stage of a curriculum begins at the top, so one that is short never gets to the rest."""
    spec, rows, warnings = session.spec, session.skills.rows, []
    for phase in spec.schedule.phases if spec.curriculum.enabled else ():
        names = phase.skills or list(rows)
        draws = first_stage_draws(spec.schedule, phase.skills) * spec.lamarckian.size
        if phase.type == "gradient" and draws < (total := sum(len(rows[name]) for name in names)):
            warnings.append(
                f"the curriculum's first stage gets to only the top {draws} of the {total} rows of {', '.join(names)}; "
                "raise schedule.cycles, updates or batch to train on the rest"
            )
    return list(dict.fromkeys(warnings))


def _merits(session: AnnealSession, examples: list[Example]) -> np.ndarray:
    session.check()
    lm, curriculum = session.lm, session.spec.curriculum
    if curriculum.column:
        return np.array([number_in(example, curriculum.column) for example in examples])
    prompts, references = [*map(lm.prompt_tokens, examples)], [*map(lm.reference_tokens, examples)]
    rollouts = Rollouts(Adapters(), examples, prompts, references, [example.reference or "" for example in examples])
    session.scorer.add_up([Reward(name=curriculum.function or "reference_likelihood")], rollouts, 0)
    return np.asarray(rollouts.total[0])


def _varied_texts(session: AnnealSession, memory_tokens: int) -> list[Text]:
    lm, examples = session.lm, session.skills.varied
    prompts = [lm.prompt_tokens(each) if session.spec.recovery.data else lm.ask(each.question) for each in examples]
    answers = {row: lm.reference_tokens(each) for row, each in enumerate(examples) if each.reference}
    for row, prompt in enumerate(prompts):
        if memory_tokens + len(prompt) + (len(answers.get(row, ())) or OWN_ANSWER_TOKENS) > lm.engine.context:
            raise TaskError(f"{examples[row].source or 'varied data'}: the row passes the model's context")
    if unanswered := [row for row in range(len(examples)) if row not in answers]:
        sampling = Sampling(OWN_ANSWER_TOKENS, stop_tokens=lm.stop_tokens)
        own = lm.engine.generate(Adapters(), [prompts[row] for row in unanswered], sampling)[0]
        answers |= zip(unanswered, own, strict=True)
    return [(prompt, answers[row]) for row, prompt in enumerate(prompts)]
