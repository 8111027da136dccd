"""CMA-ES from `cma`, with a state that is plain arrays."""

from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evolutiond.core.errors import TaskError
from evolutiond.lora.signal import RECOVERY, Array, Evidence, agreement, prompt_medians, standings

# A full covariance takes about dimensions squared evaluations to learn, and as many numbers to store.
AUTO_FULL_DIMENSIONS = 256
MOST_FULL_DIMENSIONS = 4096
# All that `cma` carries from one iteration to the next. A test holds a restored run equal to an unbroken one.
_CARRIED = (
    *("mean", "sigma", "countiter", "countevals", "pc", "pc2", "sigma_vec.scaling", "sigma_vec.is_identity"),
    *("adapt_sigma.ps", "adapt_sigma.delta", "adapt_sigma._ps_updated_iteration"),
)
_CARRIED_WHEN_FULL = ("sm.C", "sm.B", "sm.D", "sm.count_tell", "sm.last_update")


class CmaES:
    def __init__(
        self, dimensions: int, size: int, sigma: float, device: str, *, adaptive: bool, covariance: str
    ) -> None:
        """Unless `adaptive`, it is the textbook algorithm: no bound on its step, and an update on any rewards."""
        import cma  # slow to import, and only this algorithm needs it

        if covariance == "full" and dimensions > MOST_FULL_DIMENSIONS:
            raise TaskError(
                f"search.covariance: a full matrix for {dimensions:,} dimensions takes {dimensions**2 * 8e-9:,.1f} GB"
                f" and the limit is {MOST_FULL_DIMENSIONS:,} dimensions; use diagonal, or a smaller adapter"
            )
        if dimensions < 2:
            raise TaskError("search.algorithm: CMA-ES needs at least 2 dimensions; raise adapter.rank")
        full = covariance == "full" or (covariance == "auto" and dimensions <= AUTO_FULL_DIMENSIONS)
        self.device, self.adaptive = device, adaptive
        self.ceiling, self.evidence, self.reach = sigma, Evidence(), 1.0
        self._carried = _CARRIED + (_CARRIED_WHEN_FULL if full else ())
        self._random = np.random.default_rng(0)
        self._asked: list[Array] = []
        options = {
            "popsize": size,
            "CMA_diagonal": not full,
            "CMA_mirrors": 0,
            "AdaptSigma": cma.sigma_adaptation.CMAAdaptSigmaCSA,
            "randn": lambda *shape: self._random.standard_normal(shape),
            "seed": np.nan,
            "verbose": -10,
        }
        self._cma = cma.CMAEvolutionStrategy(np.zeros(dimensions), sigma, options)
        # `cma` sets these up in its first iteration, which a restored run never has.
        self._cma.adapt_sigma.initialize(self._cma)
        self._cma.timer = cma.utilities.utils.ElapsedWCTime()
        self._cma.mean_old = self._cma.mean.copy()

    @property
    def mean(self) -> Tensor:
        return torch.tensor(self._cma.mean, dtype=torch.float32, device=self.device)

    @property
    def sigma(self) -> float:
        return float(self.ceiling)

    def ask(self, seed: int) -> Tensor:
        self._random = np.random.default_rng(seed)
        self._asked = self._cma.ask()
        return torch.from_numpy(np.array(self._asked, dtype=np.float32)).to(self.device)

    def tell(self, rewards: Array) -> dict[str, float]:
        ranks = standings(rewards)
        agreed = agreement(ranks)
        self.evidence = self.evidence if agreed is None else self.evidence.plus(agreed)
        known = np.where(np.isnan(rewards), prompt_medians(rewards), rewards).clip(min=-1e100)
        merits = (ranks if self.adaptive else known).sum(1)
        moved = not self.adaptive or (self.evidence.enough and np.ptp(merits) > 1e-9)
        if moved:
            self._cma.tell(self._asked, (-merits).tolist())
            self.reach = min(1.0, self.reach * RECOVERY)
            self.calibrate(self.ceiling)
        self._cma.sent_solutions.truncate(0)  # or a large population is remembered for generations
        return {"sigma": float(self._cma.sigma), "signal": self.evidence.recent, "updated": float(moved)}

    def calibrate(self, sigma: float) -> None:
        """CMA-ES adapts its own step below this, which bounds its updates too."""
        self.ceiling = sigma
        if self.adaptive:
            spread = np.sqrt(np.mean(np.square(self._cma.sigma_vec.scaling) * self._cma.sm.variances))
            self._cma.sigma = min(self._cma.sigma, float(sigma * self.reach / spread))

    def retreat(self) -> None:
        self.reach /= 2
        self._cma.sigma /= 2

    def state(self) -> dict[str, Tensor]:
        state = {path: torch.from_numpy(np.array(getattr(*self._place(path)), order="C")) for path in self._carried}
        return state | {"numbers": torch.tensor([self.ceiling, self.reach, *self.evidence], dtype=torch.float64)}

    def restore(self, state: dict[str, Tensor]) -> None:
        self.ceiling, self.reach, *evidence = state["numbers"].tolist()
        self.evidence = Evidence(*evidence)
        for path in self._carried:
            setattr(*self._place(path), state[path].numpy().copy() if state[path].dim() else state[path].item())

    def _place(self, path: str) -> tuple[Any, str]:
        *owners, name = path.split(".")
        return reduce(getattr, owners, self._cma), name
