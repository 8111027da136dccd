"""A ShinkaEvolve launcher and configuration as an experiment. What the launcher sets wins, as it does there."""

import re
from pathlib import Path
from typing import TypeVar

from evolutiond.client.peers.launcher import Launcher
from evolutiond.client.peers.reading import Config, Translation, choose, matching, read_bytes
from evolutiond.core.errors import TaskError

T = TypeVar("T")
_DEFAULT_SECONDS = 600  # ShinkaEvolve has no limit by default.


def translate(folder: Path, named: str | None) -> Translation:
    scripts = matching(folder, r"run_evo\.py")[:1]
    launcher = Launcher(read_bytes(folder, "launcher", scripts[0]) if scripts else b"")
    found = matching(folder, r"(shinka|config)\.ya?ml", r".*(shinka|config).*\.ya?ml")
    found = [name for name in found if launcher.mentions(name)] or found
    config = Config(folder, named or (choose(folder, "config", "configuration", found) if found else None))

    def setting(key: str, expected: type[T]) -> T | None:
        configured, coded = config.take(key, expected), launcher.value(key.rpartition(".")[2])
        return coded if isinstance(coded, expected) else configured

    generations = setting("evo_config.num_generations", int)
    arguments = setting("job_config.extra_cmd_args", dict) or {}
    if any(isinstance(value, list | dict) for value in arguments.values()):
        raise TaskError("extra_cmd_args: each value must be a number or a text")
    limit = launcher.value("time")
    spec = {
        "goal": setting("evo_config.task_sys_msg", str),
        "timeout_seconds": _seconds(config.take("job_config.time", object), limit) or _DEFAULT_SECONDS,
        "parallel_evaluations": setting("max_evaluation_jobs", int),
        "budget": None if generations is None else {"evaluations": generations},
        "shinka": {"arguments": [word for key, value in arguments.items() for word in (f"--{key}", str(value))]},
    }
    read, unread = ([], [f"{scripts[0]} ({launcher.fault})"]) if launcher.fault else (scripts, [])
    return Translation("ShinkaEvolve", [*read, *filter(None, [config.name])], spec, [*unread, *config.unused])


def _seconds(configured: object, coded: object) -> int | None:
    for limit in (coded, configured):
        if isinstance(limit, str) and (parts := re.fullmatch(r"(\d{1,6}):(\d\d?):(\d\d?)", limit.strip())):
            return 3600 * int(parts[1]) + 60 * int(parts[2]) + int(parts[3])
    if not isinstance(configured, int | None):  # YAML reads a bare 1:00:00 as 3600.
        raise TaskError(f"job_config.time: {configured!r:.40} must look like 00:10:00")
    return configured
