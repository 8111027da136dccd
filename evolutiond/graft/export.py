"""A graft's two files: its tensors, and the settings that it was tested with."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from evolutiond.core.errors import TaskError
from evolutiond.graft.bridge import Bridge
from evolutiond.graft.spec import CONFIG, WEIGHTS


@dataclass(frozen=True)
class Config:
    model: str
    revision: str | None
    dtype: str
    half_life: float
    strength: float
    selector_strength: float
    oscillators: dict[str, int] | None
    """The arguments of `oscillate`, if that was the state source."""
    passed: bool

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"


def to_bytes(tensors: dict[str, Tensor]) -> bytes:
    return save({name: tensor.contiguous() for name, tensor in tensors.items()})


def read_export(folder: Path) -> tuple[Config, Bridge]:
    if not (folder / CONFIG).exists():
        raise TaskError(
            f"{folder} has no {CONFIG}. A graft that failed a test is not the champion, "
            "but `evolutiond export ID --genome N` writes it"
        )
    try:
        settings = json.loads((folder / CONFIG).read_text("utf-8-sig"))
        config = Config(**{field.name: settings[field.name] for field in fields(Config)})
        bridge = Bridge(**load_file(folder / WEIGHTS))
        if not (config.half_life > 0 and config.strength >= 0 and config.selector_strength >= 0):
            raise ValueError("half_life must be above 0, and no strength below it")
        code = bridge.codes(bridge.mean + 1)
        if not bridge.gate(code, 0 * code, config.strength + config.selector_strength).isfinite().all():
            raise ValueError("it holds NaN or infinity")
    except KeyError as error:
        raise TaskError(f"{folder / CONFIG} lacks the key {error}") from None
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        raise TaskError(f"{folder} is not a usable graft: {error}") from None
    return config, bridge
