"""What a feature is, and the steps that several share."""

import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.features_scene import Scene
from evolutiond.client import read_task
from evolutiond.protocol import MAX_PAGE

Step = Callable[[Scene], object]
RUN, PAUSED, MAIN = "/v1/experiments/{run}", "/v1/experiments/{paused}", "/v1/modules/{module}"
_NEXT = re.compile(rb'"next":"(\d+)"}$')


@dataclass
class Feature:
    name: str
    http: Step | None = None
    client: Step | None = None
    command: str | None = None
    """It may start with variables, as in a shell."""
    before: Step | None = None
    """Is not timed, and nor is `after`. What it returns becomes the scene's `it`."""
    after: Step | None = None


def ask(scene: Scene, line: str, **options: Any) -> bytes:
    """`line` is `[METHOD] PATH`. The answer is read, and not parsed."""
    method, _, path = line.format_map(vars(scene)).rpartition(" ")
    return scene.daemon.http.request(method or "GET", path, **options).raise_for_status().content


def request(*lines: str, body: Step | None = None, **options: Any) -> Step:
    return lambda scene: [ask(scene, line, json=body and body(scene), **options) for line in lines]


def pages(path: str) -> Step:
    def read_all(scene: Scene) -> None:
        query: dict[str, object] = {"limit": MAX_PAGE}
        while more := _NEXT.search(ask(scene, path, params=query)[-40:]):
            query["after"] = int(more[1])

    return read_all


def submission(scene: Scene) -> dict[str, Any]:
    files: dict[str, Any] = {}
    for path in scene.it.iterdir():
        if path.suffix in (".bin", ".jsonl"):
            files[path.name] = json.loads(ask(scene, "PUT /v1/blobs", content=path.read_bytes()))
        else:
            files[path.name] = path.read_text()
    return {**tomllib.loads(files.pop("experiment.toml")), "files": files}


def adding_a_module(name: str, folder: str) -> Feature:
    return Feature(
        name,
        request("POST /v1/modules", body=submission),
        lambda s: s.client.modules.create(read_task(s.it)),
        "module add {it}",
        lambda s: s.new_task(getattr(s, folder)),
    )


def listing(name: str, path: str, command: str) -> Feature:
    return Feature(f"list {name}", pages(path), lambda s: list(getattr(s.client, name)), command)


def own_files(scene: Scene) -> dict[str, str]:
    return {"program.py": scene.it.read_text()}
