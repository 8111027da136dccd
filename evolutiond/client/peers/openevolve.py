"""An OpenEvolve configuration as an experiment. Where it is silent, OpenEvolve's defaults for evaluating apply."""

from pathlib import Path

from evolutiond.client.peers.reading import Config, Translation, choose, matching, read_bytes
from evolutiond.documents import decode

_DEFAULT_TEMPLATE = "system_message"


def translate(folder: Path, named: str | None) -> Translation:
    found = matching(folder, r"config\.ya?ml", r".*config.*\.ya?ml")
    config = Config(folder, named or (choose(folder, "config", "configuration", found) if found else None))
    cascades = config.take("evaluator.cascade_evaluation", bool) is not False
    thresholds = config.take("evaluator.cascade_thresholds", list[float]) or [0.5, 0.75]
    iterations = config.take("max_iterations", int)
    spec = {
        "goal": _goal(folder, config),
        "seed": config.take("random_seed", int),
        "timeout_seconds": config.take("evaluator.timeout", float) or 300,
        "parallel_evaluations": config.take("evaluator.parallel_evaluations", int) or 1,
        "budget": None if iterations is None else {"evaluations": iterations},
        "openevolve": {
            "cascade_thresholds": thresholds[:2] if cascades else [],
            "feature_dimensions": config.take("database.feature_dimensions", list[str]) or ["complexity", "diversity"],
            **({"evaluator_args": keywords} if (keywords := config.take("evaluator.evaluator_args", dict)) else {}),
        },
    }
    return Translation("OpenEvolve", [config.name] if config.name else [], spec, config.unused)


def _goal(folder: Path, config: Config) -> str | None:
    """The message can be the name of a template. Only one inside the task is read, as the goal is sent on."""
    message = config.take("prompt.system_message", str) or config.take("llm.system_message", str) or _DEFAULT_TEMPLATE
    if (templates := config.take("prompt.template_dir", str)) and message.isidentifier():
        # It may be given from the root of the repository that the task came from.
        for place in (folder / templates, folder / Path(templates).name):
            inside = place.is_dir() and place.resolve().is_relative_to(folder.resolve())
            if inside and (names := matching(place, rf"{message}\.txt")) and not (place / names[0]).is_symlink():
                return decode(read_bytes(place, "prompt.template_dir", names[0]), names[0])
    return None if message == _DEFAULT_TEMPLATE else message
