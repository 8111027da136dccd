"""One adapter as the files of a PEFT folder, both ways."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from peft.tuners.tuners_utils import check_target_module_exists
from peft.utils.other import get_pattern_key
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from evolutiond.core.errors import TaskError
from evolutiond.lm.adapters import Adapters, LowRank

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
PREFIX = "base_model.model."
# With other starts, such as PiSSA, PEFT alters the base weights when it loads the adapter.
PLAIN_STARTS = ("true", "false", "none", "gaussian", "eva", "orthogonal", "mica", "nora")
# With any of these, PEFT computes something other than the base model plus B A x.
VARIANTS = (
    "use_dora",
    "lora_bias",
    "alora_invocation_tokens",
    "layer_replication",
    "target_parameters",
    "trainable_token_indices",
    "use_bdlora",
    "arrow_config",
    "kasa_config",
)
TARGETING = ("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern")
UNUSABLE = (ValueError, TypeError, re.error, SafetensorError)
"""What `parse_adapter` raises for files that are no adapter of this model."""


@dataclass(frozen=True)
class Origin:
    """What an adapter's configuration says beyond its tensors."""

    model: str
    revision: str | None
    scale: float
    """alpha / rank."""
    transposed: bool
    """GPT-2 stores its weights as [inputs, outputs]."""


def write_adapter(adapter: Adapters, origin: Origin) -> tuple[str, bytes]:
    """The text of the configuration, and the weights."""
    tensors = {}
    for name, (a, b) in adapter.modules.items():
        tensors[f"{PREFIX}{name}.lora_A.weight"] = a[0].float().contiguous().cpu()
        tensors[f"{PREFIX}{name}.lora_B.weight"] = (b[0].float().T / origin.scale).contiguous().cpu()
    ranks = {name: a.shape[1] for name, (a, _) in adapter.modules.items()}
    rank = max(ranks.values())
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": origin.model,
        "revision": origin.revision,
        "r": rank,
        "lora_alpha": origin.scale * rank,
        "rank_pattern": {name: own for name, own in ranks.items() if own != rank},
        "alpha_pattern": {name: origin.scale * own for name, own in ranks.items() if own != rank},
        "target_modules": list(ranks),
        "fan_in_fan_out": origin.transposed,
        "inference_mode": True,
    }
    return json.dumps(config, indent=2) + "\n", save(tensors, metadata={"format": "pt"})


def read_adapter(folder: Path, shapes: dict[str, tuple[int, int]]) -> Adapters:
    """`shapes` gives the (outputs, inputs) of the model's modules, which the adapter must fit."""
    try:
        return parse_adapter((folder / CONFIG).read_text("utf-8-sig"), folder / WEIGHTS, shapes)
    except FileNotFoundError:
        raise TaskError(f"the adapter {folder.name!r} needs {CONFIG} and {WEIGHTS}") from None
    except UNUSABLE as error:
        raise TaskError(f"the adapter {folder.name!r} cannot be used: {error}") from None


def parse_adapter(config_text: str, weights: Path, shapes: dict[str, tuple[int, int]]) -> Adapters:
    config = json.loads(config_text)
    if not isinstance(config, dict) or config.get("peft_type") != "LORA":
        raise ValueError("its peft_type is not LORA")
    if str(start := config.get("init_lora_weights")).lower() not in PLAIN_STARTS:
        raise ValueError(f"init_lora_weights = {start!r} alters the base model; have PEFT convert it to a plain LoRA")
    if variant := next(filter(config.get, VARIANTS), None):
        raise ValueError(f"it sets {variant}, and only a plain LoRA can be used")
    targeting = LoraConfig(**{key: config[key] for key in TARGETING if key in config})
    tensors = load_file(weights)
    modules = {}
    for name, (outputs, inputs) in shapes.items():
        a, b = (tensors.pop(f"{PREFIX}{name}.lora_{factor}.weight", None) for factor in "AB")
        if a is None and b is None:
            continue
        if a is None or b is None or a.shape[1:] != (inputs,) or b.shape != (outputs, len(a)):
            raise ValueError(f"its factors for {name} do not fit this model's {outputs} x {inputs}")
        if targeting.target_modules not in (None, "all-linear") and not check_target_module_exists(targeting, name):
            raise ValueError(f"{CONFIG} does not target {name}, so PEFT would ignore its factors")
        if not (torch.isfinite(a).all() and torch.isfinite(b).all()):
            raise ValueError(f"its factors for {name} hold NaN or infinity")
        modules[name] = LowRank(a.float()[None], (b.float().T * _scale(config, name, len(a)))[None])
    if tensors or not modules:
        raise ValueError(
            f"it holds {next(iter(tensors), 'nothing')}, which is no LoRA factor of a linear layer in this model's "
            "blocks; embeddings, the head, biases and modules_to_save are not supported"
        )
    return Adapters(1, modules)


def _scale(config: dict[str, Any], module: str, rank: int) -> float:
    pattern = config.get("alpha_pattern") or {}
    alpha = pattern.get(get_pattern_key(list(pattern), module), config.get("lora_alpha", 8))
    return float(alpha / (math.sqrt(rank) if config.get("use_rslora") else rank))
