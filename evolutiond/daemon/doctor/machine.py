"""The doctor's checks of where jobs run: the sandbox, the devices and the cluster."""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from evolutiond.core.errors import TaskError, Unavailable
from evolutiond.core.records import cause_of
from evolutiond.core.settings import Settings
from evolutiond.data_folder import DataFolder
from evolutiond.protocol import Finding
from evolutiond.workers.cluster.connection import look_at_cluster
from evolutiond.workers.hardware import Device, evaluations_at_once, plan_devices, usable_cores
from evolutiond.workers.sandbox import Sandbox

_PATIENCE_SECONDS = 100
_TRY_DEVICE = """
import sys, torch
device = torch.device(sys.argv[1])
(torch.ones(8, 8, device=device) @ torch.ones(8, 8, device=device)).sum().item()
print(f"torch {torch.__version__} computes on", torch.cuda.get_device_name(device) if device.type == "cuda" else device)
"""


def check_sandbox(settings: Settings, folder: DataFolder) -> list[Finding]:
    """Runs something in it, and has it try to list the folder that holds the token."""
    policy = settings.sandbox
    try:
        with (
            tempfile.TemporaryDirectory() as task,
            tempfile.TemporaryDirectory() as elsewhere,
            Sandbox(Path(task), policy, python=policy.python) as sandbox,
        ):
            private = str(folder.path) if os.access(folder.path, os.R_OK) else elsewhere
            plain = sandbox.run("builtins:dict", {}, timeout=_PATIENCE_SECONDS)
            prying = sandbox.run("os:listdir", {"path": private}, timeout=_PATIENCE_SECONDS)
    except (TaskError, Unavailable, OSError) as error:
        mend = "Correct what it names under [sandbox], or use a kernel or container that allows Landlock and seccomp."
        return [Finding.failed("sandbox", error, mend)]
    if plain.status != "ok":
        mend = "Raise the limit that it names under [sandbox], or correct sandbox.python."
        return [Finding.failed("sandbox", f"an empty task ends as {plain.status}: {plain.reason}", mend)]
    if not policy.enabled:
        mend = "Remove `enabled = false` from [sandbox], unless you trust every task and every model."
        return [Finding.warning("sandbox", "it is off: tasks can do all that the daemon's user can", mend)]
    if prying.status == "ok":
        mend = "Move the data folder, or narrow sandbox.readable so that it does not hold it."
        return [Finding.failed("sandbox", f"tasks can read {private}, and with it the token", mend)]
    return [Finding.ok("sandbox", f"tasks run confined here, {'with' if policy.network else 'without'} the network")]


def check_workers(settings: Settings) -> list[Finding]:
    workers, cores = settings.workers, usable_cores()
    if workers.backend == "ray":
        return [_check_cluster(workers.ray_address)]
    findings = [
        Finding.ok("workers", f"evaluations at once: {workers.cpu or evaluations_at_once()}; usable cores: {cores}")
    ]
    findings += [
        Finding.failed("model roots", f"{root} is not a folder", "Make it, or take it out of workers.model_roots.")
        for root in workers.model_roots
        if not root.is_dir()
    ]
    if not find_spec("torch"):
        mend = 'For model experiments, install the `lora` extra: pip install ".[lora]" in a checkout.'
        return [*findings, Finding.warning("devices", "torch is not installed, so only code can be evolved", mend)]
    return [*findings, *map(_check_device, dict.fromkeys(plan_devices(workers.devices, cores)))]


def _check_cluster(address: str) -> Finding:
    try:
        nodes = look_at_cluster(address)
    except TaskError as error:
        return Finding.failed("ray", error, 'Install it, or set workers.backend = "local".')
    except Unavailable as error:
        mend = "Correct workers.ray_address, and join this machine to the cluster with `ray start --address HOST:PORT`."
        return Finding.failed("ray", error, mend)
    cpus, gpus = (sum(node.get(resource, 0) for node in nodes) for resource in ("CPU", "GPU"))
    detail = f"the cluster at {address} has {cpus:g} CPUs and {gpus:g} GPUs on {len(nodes)} nodes"
    if not cpus:
        return Finding.warning("ray", detail, "Add a node with CPUs, unless an autoscaler will.")
    return Finding.ok("ray", detail)


def _check_device(device: Device) -> Finding:
    """In a process of its own, since the daemon's never imports torch."""
    check, line = f"device {device.name}", [sys.executable, "-P", "-c", _TRY_DEVICE, device.name]
    mend = "Correct workers.devices, or install a build of torch that fits the device and its driver."
    try:
        tried = subprocess.run(line, capture_output=True, text=True, errors="replace", timeout=_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        return Finding.failed(check, f"torch gave no answer within {_PATIENCE_SECONDS} s", mend)
    if tried.returncode == 0:
        return Finding.ok(check, tried.stdout.strip().rpartition("\n")[2])
    cause = cause_of(tried.stderr) or f"torch ended with code {tried.returncode}"
    if device.detected and device.name != "cpu":
        return Finding.warning(check, f"{cause}; the CPU will take its place", mend)
    return Finding.failed(check, cause, mend)
