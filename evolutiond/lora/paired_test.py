"""Whether one adapter beats another on the same prompts by more than luck."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from evolutiond.core.records import Json
from evolutiond.evolution.verdict import RESAMPLES, chance

SIGNIFICANCE = 0.01
LEAST_PROMPTS = 7
"""With fewer, even a gain on every prompt has a chance above the significance."""


def paired_test(
    keys: Sequence[str], before: Sequence[float | None], after: Sequence[float | None], attempt: int = 1
) -> Json:
    """A one-sided sign-flip test with a bootstrap interval. Rows with one key count as one prompt.

    Each further attempt on the same prompts is held to half the significance, so that retrying buys little.
    """
    by_prompt = defaultdict(list)
    for key, *scores in zip(keys, before, after, strict=True):
        if None not in scores:
            by_prompt[key].append(scores)
    pairs = np.array([np.array(rows).mean(0) for rows in by_prompt.values()] or [[0.0, 0.0]])
    gains = pairs[:, 1] - pairs[:, 0]
    p_value = chance(gains)
    interval = np.quantile(np.random.default_rng(0).choice(gains, (RESAMPLES, len(gains))).mean(1), [0.025, 0.975])
    return {
        "before": float(pairs[:, 0].mean()),
        "after": float(pairs[:, 1].mean()),
        "gain": float(gains.mean()),
        "interval": interval.tolist(),
        "p_value": p_value,
        "prompts": len(by_prompt),
        "passed": p_value <= SIGNIFICANCE / 2 ** (attempt - 1),
    }
