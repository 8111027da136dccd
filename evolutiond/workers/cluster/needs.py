"""Which workers a cluster can give, and what each asks of Ray."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evolutiond.core.records import Json
from evolutiond.core.settings import Settings
from evolutiond.workers.hardware import Device, name_devices

# As on one machine, a device worker shares cores with the evaluations, or a long code experiment could keep it out.
# It still asks for a sliver, so that it lands on no node that was started with --num-cpus=0.
_DEVICE_CPU = 0.001
_EVALUATION_CPU = 1 - _DEVICE_CPU


@dataclass(frozen=True)
class Need:
    device: Device
    cpus: float
    gpus: int

    @property
    def options(self) -> Json:
        return {"num_cpus": self.cpus, "num_gpus": self.gpus, "scheduling_strategy": "SPREAD"}


@dataclass(frozen=True)
class Plan:
    needs: list[Need]
    """One for each worker that a lane may have."""
    threads: int = 1
    """The size of each one's thread pools."""


def plan_workers(settings: Settings, nodes: Sequence[Json]) -> dict[str, Plan]:
    """`workers.cpu` may be more than the cluster has, which makes its autoscaler add nodes."""
    workers, on_gpu = settings.workers, settings.sandbox.gpu
    fit = sum(min(node["CPU"], node["GPU"]) if on_gpu else node["CPU"] for node in nodes)
    evaluation = Need(Device("cpu", 1, detected=False), _EVALUATION_CPU, int(on_gpu))
    # Ray shows each worker only the GPU that it was given.
    devices = [
        Need(Device("cpu" if name == "cpu" else "cuda:0", 1, detected), _DEVICE_CPU, int(name != "cpu"))
        for name, detected in name_devices(workers.devices, lambda: sum(node["GPU"] for node in nodes))
    ]
    hosts = [node["CPU"] for node in nodes if node["CPU"] and node["GPU"] >= devices[0].gpus] or [1]
    sharers = math.ceil(len(devices) / len(hosts))
    return {
        "cpu": Plan([evaluation] * (workers.cpu or fit or 1)),
        "device": Plan(devices, max(1, min(hosts) // sharers)),
    }
