"""Runs inside the sandbox: calls a task's evaluator and hands back whatever it returned."""

import json
import numbers
import os
import subprocess
import sys
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from evolutiond.programs.candidate import load_module

_LINES_SEARCHED = 200


def evaluate(evaluator: str | list[str], program: str) -> Any:
    program_path = os.path.abspath(program)  # noqa: PTH100  In a fresh fork, pathlib costs a tenth of a small run.
    if not isinstance(evaluator, str):
        return _run_command([word.replace("{program}", program_path) for word in evaluator])
    result = call_evaluator(load_module(evaluator), "evaluate", program_path)
    if isinstance(result, dict | Mapping):
        return {str(key): plain(value) for key, value in result.items()}
    return plain(result)


def with_roots(roots: list[str], function: str, arguments: dict[str, Any]) -> Any:
    """Calls `module:name`. Here and in all that it starts, the task's packages come before any installed copy."""
    module, _, name = function.partition(":")
    target = getattr(import_module(module), name)
    folders = list(map(os.path.abspath, roots))
    sys.path[1:1] = folders  # After the task folder.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))
    # A preloaded library may have imported the installed copy, as pandas does dateutil.
    for package in sys.modules.keys() & _packages_in(folders):
        for loaded in [each for each in sys.modules if each.partition(".")[0] == package]:
            del sys.modules[loaded]
    return target(**arguments)


def _packages_in(folders: list[str]) -> set[str]:
    found = {
        entry.name.removesuffix(".py")
        for folder in folders
        for entry in os.scandir(folder)
        if entry.name.endswith(".py") or os.access(f"{entry.path}/__init__.py", os.F_OK)
    }
    return found - sys.stdlib_module_names - {"evolutiond", "__main__"}


def call_evaluator(module: ModuleType, name: str, program_path: str, /, **keywords: Any) -> Any:
    function = getattr(module, name, None)
    if function is None:
        raise AttributeError(f"{module.__name__}.py defines no {name}(program_path)")
    result = function(program_path, **keywords)
    if not hasattr(result, "__await__"):
        return result
    import asyncio  # Late, since all that the fork parent has imported makes every fork dearer.

    return asyncio.run(_awaited(result))


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


def plain(value: Any) -> Any:
    """An odd extra in the result, such as a path or an array, must not cost a candidate its score."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, numbers.Number) and hasattr(value, "__float__"):
        return float(value)
    return str(value)


def _run_command(command: list[str]) -> Any:
    finished = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
    lines = finished.stdout.decode("utf-8-sig", errors="replace").strip().split("\n")
    if finished.returncode == 0:
        # The result is the JSON that ends the output, on one line or several.
        starts = [index for index, line in enumerate(lines) if line.startswith("{")][-_LINES_SEARCHED:]
        for start in [len(lines) - 1, *reversed(starts)]:
            with suppress(ValueError):
                return json.loads("\n".join(lines[start:]))
    print("\n".join(lines[-20:]))
    problem = (
        f"exited with status {finished.returncode}" if finished.returncode else "printed no JSON result at its end"
    )
    raise RuntimeError(f"the evaluator command {problem}")
