"""The `projected` space of a task whose references are labels.

The main directions of a module's inputs are much the same for every prompt, so noise along them favours one label for
all prompts at once. Here A reads what sets the prompts of one label apart from those of another.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from evolutiond.lm.activations import Texts, batches, main_directions, trace
from evolutiond.lm.adapters import Adapters
from evolutiond.lm.engine import Engine
from evolutiond.lora.spaces import Block, Space, levelled

DAMPING = 0.3
"""The ridge of a regression, in mean squared lengths of an input."""
LEVELLING_TEXTS = 16


def build_label_space(engine: Engine, start: Adapters, modules: Collection[str], texts: Texts, rank: int) -> Space:
    """A gene is a gain on one row of B, which points where the tokens that its row of A responds to want to go."""
    model, parts = engine.model, defaultdict(list)
    adapter = start.to(model.device, model.dtype)
    for batch in batches(texts, engine.gradient_tokens):
        for name, part in trace(model, adapter, modules, batch, tail=1, resample=False):
            parts[name].append(part)
    blocks = {}
    for name in modules:
        x, gradient, y = (torch.cat(rows).float() for rows in zip(*parts.pop(name), strict=True))
        if name in start.modules:
            a, b = (factor[0].to(model.device) for factor in start.modules[name])
        else:
            weights = _regression(x, gradient)
            a = normalize(normalize(main_directions(x @ weights, rank), dim=1) @ weights.T, dim=1)
            b = a.new_zeros(rank, y.shape[1])
        read = x @ a.T
        spread = read.square().mean(0).sqrt().clamp(min=1e-12)  # or the ridge would silence the quiet rows
        b_unit = _regression(read / spread, gradient) / spread[:, None]
        blocks[name] = Block(a, b, a.new_tensor(0.0), b_unit * (y.norm() / (read @ b_unit).norm().clamp(min=1e-12)))
    space = levelled(Space("labels", blocks), model, list(batches(texts[:LEVELLING_TEXTS], engine.gradient_tokens)))
    return replace(space, prefix=start.prefix)


def _regression(inputs: Tensor, targets: Tensor) -> Tensor:
    """[input size, target size]. Solved over the rows, which are fewer than most modules' inputs."""
    products = inputs @ inputs.T
    products.diagonal().add_(DAMPING * products.diagonal().mean().clamp(min=1e-12))
    weights: Tensor = inputs.T @ torch.linalg.solve(products, targets)
    return weights
