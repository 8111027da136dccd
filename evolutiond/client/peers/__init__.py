"""Writes the experiment document for a folder that was made for OpenEvolve or ShinkaEvolve. None of it is run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evolutiond.client.peers import openevolve, shinka
from evolutiond.client.peers.reading import YAML_SUFFIXES, Translation, choose, matching, read_bytes
from evolutiond.core.errors import TaskError

__all__ = ["CONFIG_KEY", "YAML_SUFFIXES", "Translation", "matching", "translate"]

CONFIG_KEY = "config"
"""The override that names the peer's configuration. It is no key of an experiment."""
# The usual names, and then those that are tried where a folder has none of them.
_PROGRAMS = (r"initial(_program)?\.\w+", r"init(ial)?([_-].*)?\.(?!ya?ml$|md$|pyc$|bak$|orig$)\w+")
_EVALUATORS = (r"evaluat(or|e)\.py", r".*eval.*\.py")


def translate(folder: Path, overrides: Mapping[str, Any]) -> Translation | None:
    """None for a folder that looks like neither tool's."""
    programs, evaluators = matching(folder, *_PROGRAMS), matching(folder, *_EVALUATORS)
    if not (programs or "evolve" in overrides or matching(folder, _EVALUATORS[0])):
        return None
    for key in ("evaluator", CONFIG_KEY):
        if not isinstance(overrides.get(key, ""), str):
            raise TaskError(f"{key}: in a folder with no experiment.toml, this must name one file")
    evaluator = overrides.get("evaluator") or choose(folder, "evaluator", "evaluator", evaluators)
    if not (programs or "evolve" in overrides) and (folder / "initial_program").is_dir():
        raise TaskError(
            f"{folder} has a folder for its starting program, where OpenEvolve takes one file. Name the files that may "
            """change: --set 'evolve=["initial_program/FILE", ...]'. The evaluator gets the path of the first"""
        )
    program = overrides.get("evolve") or choose(folder, "evolve", "starting program", programs)
    script = read_bytes(folder, "evaluator", evaluator)
    is_script = b"results_dir" in script and (b"--program_path" in script or evaluator.lower() == "evaluate.py")
    translation = (shinka.translate if is_script else openevolve.translate)(folder, overrides.get(CONFIG_KEY))
    given = {key: value for key, value in translation.spec.items() if value is not None}
    name = folder.resolve().name[:200] or "task"
    translation.spec = {"name": name, "kind": "code", "evolve": program, "evaluator": evaluator, **given}
    return translation
