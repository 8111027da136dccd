"""Checks a task against its model, and measures the starting point, before any search."""

from evolutiond.core.errors import TaskError
from evolutiond.core.records import Json
from evolutiond.lm import basin
from evolutiond.lm.adapters import Adapters
from evolutiond.lora.coherence import surprise_limit
from evolutiond.lora.exemplars import typical_texts
from evolutiond.lora.paired_test import LEAST_PROMPTS
from evolutiond.lora.session import Calibration, Session
from evolutiond.lora.validation import Limits, assess


def check_lengths(session: Session, memory_tokens: int = 0) -> None:
    lm, spec = session.lm, session.spec
    scores_references = spec.learns_references or any(each.name == "reference_likelihood" for each in spec.rewards)
    for example in session.splits.all:
        prompt = memory_tokens + len(lm.prompt_tokens(example))
        reference = len(lm.reference_tokens(example)) if scores_references and example.reference else 0
        new = max(spec.generation.max_new_tokens, reference)
        if prompt + new > lm.engine.context:
            raise TaskError(
                f"{example.source}: the prompt's {prompt:,} tokens and {new:,} more for its completion "
                f"pass the model's context of {lm.engine.context:,}"
            )
    longest_probe = memory_tokens + max(len(lm.ask(probe)) for probe in session.scorer.probes)
    if longest_probe + spec.generation.max_new_tokens > lm.engine.context:
        raise TaskError(f"guards.probes: a probe and its answer pass the model's context of {lm.engine.context:,}")


def calibrate_start(session: Session, start: Adapters) -> Calibration:
    lm, scorer = session.lm, session.scorer
    texts = typical_texts(session, start, session.seed())
    limits = Limits(
        surprise=surprise_limit(lm, *zip(*texts, strict=True)),
        cosine=basin.calibrate_threshold(basin.probe_states(lm, Adapters(), scorer.probes)[0]),
    )
    scorer.surprise_limit = limits.surprise
    selection = assess(scorer, start, session.splits.selection, limits)
    test = assess(scorer, start, session.splits.test, limits, thorough=True)
    for found in (selection, test):
        if found.score is None:
            gave = "NaN or infinity" if found.invalid else "None"
            names = ", ".join(reward.name for reward in scorer.spec.rewards)
            raise TaskError(f"the rewards ({names}) gave {gave} for every completion of the starting model")
    return Calibration(texts=texts, limits=limits, selection=selection, test=test)


def findings(session: Session, calibration: Calibration) -> Json:
    spec, splits, test = session.scorer.spec, session.splits, calibration.test
    warnings, searches, limit = [], not session.spec.learns_references, spec.generation.max_new_tokens
    if searches and spec.generates and test.cut_off:
        warnings.append(
            f"{test.cut_off:.0%} of the starting model's completions are cut off at generation.max_new_tokens = {limit}"
        )
    longest = max((len(session.lm.reference_tokens(each)) - 1 for each in splits.test if each.reference), default=0)
    if longest > limit and any(reward.reads_text and reward.needs_references for reward in spec.rewards):
        warnings.append(f"references have up to {longest} tokens, and generation.max_new_tokens allows {limit}")
    if searches and len(values := {*calibration.selection.scores, *test.scores} - {None}) == 1:
        warnings.append(f"the reward is {values.pop():g} on every held-out prompt, so the search may find no signal")
    if test.invalid:
        warnings.append(f"a reward gave NaN or infinity for {test.invalid:.0%} of completions, which rank last")
    if splits.dropped:
        where = spec.validation or "held-out data"
        warnings.append(f"{splits.dropped} training rows were left out, as their prompts are in {where}")
    if (prompts := len({example.key for example in splits.test})) < LEAST_PROMPTS:
        warnings.append(f"{prompts} test prompts cannot confirm a champion; hold out at least {2 * LEAST_PROMPTS}")
    rows = {name: len(getattr(splits, name)) for name in ("train", "selection", "test")}
    return {"rows": rows, **test.metrics(), "warnings": warnings}
