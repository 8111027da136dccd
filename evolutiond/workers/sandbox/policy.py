"""What a sandbox allows, worked out in the daemon and handed to its processes as JSON."""

from __future__ import annotations

import json
import os
import site
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import landlockpy

from evolutiond.core.errors import TaskError
from evolutiond.workers.processes import KERNEL_LISTS_CHILDREN
from evolutiond.workers.sandbox import gpu
from evolutiond.workers.sandbox.interpreter import ask_interpreter, own_interpreter

if TYPE_CHECKING:
    from evolutiond.core.settings import SandboxSettings

MEGABYTE = 1 << 20
PACKAGE = Path(__file__).resolve().parents[2]

# Never a whole prefix: /usr/src/app, or a project made into a virtual environment, may hold the configuration.
_PREFIX_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "pyvenv.cfg")
_SYSTEM = """
    /usr/share /usr/local/go /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/localtime /etc/os-release
    /etc/mime.types /etc/fonts /etc/ssl/openssl.cnf /dev/random /dev/urandom
    /proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime
    /sys/devices/system/cpu /sys/devices/system/node /sys/kernel/mm/transparent_hugepage
    /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us /sys/fs/cgroup/cpu/cpu.cfs_period_us
"""
_NETWORK = "/etc/resolv.conf /etc/hosts /etc/nsswitch.conf /etc/gai.conf /etc/services /etc/ssl/certs /etc/pki/ca-trust"
_INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH")
_THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "NUMBA", "RAYON")


@dataclass(frozen=True)
class Policy:
    task: str
    python: str | None
    """The fork parent's interpreter, where it is not the daemon's."""
    preload: list[str]
    readable: list[str]
    landlock_abi: int
    """0 when the operator has opted out."""
    network: bool
    devices: list[str]
    """The GPUs' device files, where the operator has granted them."""
    memory_mb: int
    processes: int
    file_mb: int
    disk_mb: int
    output_mb: int

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Policy:
        return cls(**json.loads(text))


def refusal(cause: str) -> TaskError:
    return TaskError(
        f"Tasks cannot be sandboxed here: {cause}. To run them unconfined, set `enabled = false` under [sandbox] "
        "in evolutiond.toml, or EVOLUTIOND_SANDBOX__ENABLED=false."
    )


def has_unix_sockets(landlock_abi: int, network: bool) -> bool:
    """Before ABI 9 the broker guards them, and it cannot tell them safely from network ones."""
    return landlock_abi >= 9 or not network


def make_policy(task: Path, settings: SandboxSettings, preload: Sequence[str], python: Path | None = None) -> Policy:
    granted = [path.expanduser().absolute() for path in settings.readable]
    for path in granted:
        if not path.exists():
            raise TaskError(f"sandbox.readable names {path}, which does not exist")
    interpreters = [own_interpreter(), *([ask_interpreter(python)] if python else [])]
    prefixes = {"/", "/usr", "/usr/local", *(prefix for each in interpreters for prefix in each.prefixes)}
    paths = [
        *(Path(prefix, part) for prefix in prefixes for part in _PREFIX_PARTS),
        *map(Path, (_SYSTEM + (_NETWORK if settings.network else "")).split()),
        *Path("/etc").glob("python3*"),
        *Path("/etc").glob("java*"),
        *(Path(path) for each in interpreters for path in (each.executable, *each.site_folders)),
        *(gpu.readable() if settings.gpu else ()),
        PACKAGE,
        *granted,
    ]
    own_modules = {entry.name.removesuffix(".py") for entry in task.iterdir()} - {PACKAGE.name}
    abi = _landlock_abi() if settings.enabled else 0
    return Policy(
        task=str(task.absolute()),
        python=interpreters[-1].executable if python else None,
        preload=[name for name in preload if name.partition(".")[0] not in own_modules],
        readable=_outermost(paths),
        landlock_abi=abi,
        devices=gpu.devices(unix_sockets=has_unix_sockets(abi, settings.network)) if settings.gpu and abi else [],
        **settings.model_dump(include={"network", "memory_mb", "processes", "file_mb", "disk_mb", "output_mb"}),
    )


def make_environment(settings: SandboxSettings, python: str | None) -> dict[str, str]:
    """All but the variables that name a run's own folders."""
    folders = [*settings.readable, *map(Path, gpu.TOOLCHAINS if settings.gpu else ())]
    toolchains = [str(path.expanduser().absolute() / "bin") for path in folders]
    inherited = (*_INHERITED, *settings.environment, *(gpu.VARIABLES if settings.gpu else ()))
    own = own_interpreter()
    programs = [str(Path(python or own.executable).parent), *toolchains, "/usr/local/bin", "/usr/bin", "/bin"]
    return {
        "PATH": os.pathsep.join(programs),
        "USER": "sandbox",
        "PYTHONPATH": os.pathsep.join(folder for folder in own.site_folders if folder not in site.getsitepackages()),
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUTF8": "1",
        "MPLBACKEND": "Agg",
        "GIT_CONFIG_NOSYSTEM": "1",  # It may hold credentials, and git gives up if it cannot read it.
        **{f"{pool}_NUM_THREADS": str(settings.threads) for pool in _THREAD_POOLS},
        **{name: os.environ[name] for name in inherited if name in os.environ},
    }


def _outermost(paths: Sequence[Path]) -> list[str]:
    real = {Path(os.path.realpath(path)) for path in paths if os.access(path, os.F_OK)}
    return sorted(str(path) for path in real if real.isdisjoint(path.parents))


def _landlock_abi() -> int:
    try:
        abi = landlockpy.abi_version()
    except OSError as error:
        raise refusal(f"Landlock is blocked ({error})") from error
    if not abi:
        raise refusal("Landlock is missing (it needs Linux 5.13 or later, with `landlock` among the security modules)")
    if not KERNEL_LISTS_CHILDREN:
        raise refusal("/proc does not list a process's children (CONFIG_PROC_CHILDREN)")
    return abi
