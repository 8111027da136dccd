"""What the adapter benchmarks share. Needs only torch, transformers and peft."""

import json
import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from benchmarks.saving import save

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks" / "results"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
CLASSIC = {
    "adapter": {"rank": 32, "alpha": 64, "targets": ["q_proj", "k_proj", "v_proj"]},
    "search": {"space": "full", "algorithm": "cma", "noise": "plain", "sigma": 0.1},
    "guards": {"coherence": False, "collapse": False},
}


class Results:
    """A JSON file that is rewritten after each entry, so an interrupted benchmark loses one entry at most."""

    def __init__(self, path: Path, *, resume: bool = False) -> None:
        self.path = path
        self.entries: dict[str, Any] = json.loads(path.read_text()) if resume and path.exists() else {}
        self.entries["machine"] = {
            "device": torch.cuda.get_device_name() if torch.cuda.is_available() else platform.machine(),
            "threads": torch.get_num_threads(),
            **{library.__name__: library.__version__ for library in (torch, transformers, peft)},
        }

    def once(self, name: str, measure: Callable[[], Any]) -> Any:
        if name not in self.entries:
            self.put(name, measure())
        return self.entries[name]

    def put(self, name: str, value: Any) -> None:
        self.entries[name] = json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.4g}"))
        save(self.path, self.entries)
        print(name, json.dumps(self.entries[name], ensure_ascii=False), flush=True)


def seconds(work: Callable[[], object], repeats: int = 1, warm_up: int = 0) -> float:
    """The median."""
    times = []
    for _ in range(warm_up + repeats):
        started = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times[warm_up:])


def lfm2_350m_shape(**options: Any) -> transformers.PreTrainedModel:
    """Random weights, which is enough for timing."""
    config = transformers.Lfm2Config(
        vocab_size=65536,
        hidden_size=1024,
        intermediate_size=6656,
        num_hidden_layers=16,
        num_attention_heads=16,
        num_key_value_heads=8,
        full_attn_idxs=[2, 5, 8, 10, 12, 14],
        **options,
    )
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
