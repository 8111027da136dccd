"""Job functions for the pool's tests."""

import ctypes
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from evolutiond.core.errors import Cancelled, TaskError, Unavailable
from evolutiond.workers.sandbox import Sandbox


def look(payload, worker):
    print("noise")
    os.write(1, b'{"result": "noise"}\n')
    return {"pid": os.getpid(), "device": worker.device, "environment": dict(os.environ), "payload": payload}


def fail(payload, worker):
    errors = {"task": TaskError("wrong"), "away": Unavailable("away", 7), "cancelled": Cancelled()}
    raise {**errors, "bug": KeyError("oops"), "exit": SystemExit(0)}[payload["how"]]


def die(payload, worker):
    deaths = Path(payload["folder"])
    if (count := len(list(deaths.iterdir()))) < payload["times"]:
        (deaths / str(count)).touch()
        print("last words")
        os.kill(os.getpid(), signal.SIGKILL)
    return {"deaths": count}


def wait(payload, worker):
    """Until a file exists or the job is cancelled."""
    Path(payload["started"]).write_text(str(os.getpid()))
    while not Path(payload["started"] + ".go").exists():
        if worker.cancelled.wait(0.01):
            raise Cancelled
    return {"pid": os.getpid()}


def hold_the_interpreter(payload, worker):
    Path(payload["started"]).write_text(str(os.getpid()))
    ctypes.PyDLL(None).sleep(120)


def stamp(payload, worker):
    return {"at": time.monotonic_ns()}


def hold(payload, worker):
    @contextmanager
    def resource():
        with Path(payload["log"]).open("a", buffering=1) as log:
            log.write("opened ")
            log.flush()
            yield worker.task_folder(payload["files"])
            log.write("closed")

    assert worker.keep("resource", resource) == worker.task_folder(payload["files"])
    return {"folder": str(worker.task_folder(payload["files"]))}


def reward(payload, worker):
    sandbox = worker.keep("sandbox", lambda: Sandbox(worker.task_folder(payload["files"]), worker.settings.sandbox))
    return asdict(worker.keep("session", sandbox.session).call("reward:pid", {}, timeout=20))


def chat(payload, worker):
    def ask(prompt):
        return worker.chat(payload.get("endpoint", "default"), [{"role": "user", "content": prompt}]).content

    with ThreadPoolExecutor(8) as threads:
        return {"replies": list(threads.map(ask, payload["prompts"]))}


def chat_and_die(payload, worker):
    return chat(payload, worker) | die(payload, worker)


def reverse_blob(payload, worker):
    path = worker.blobs.path(payload["blob"])
    seen = {"path": str(path), "settings": worker.settings.model_dump_json(), "environment": dict(os.environ)}
    return {"blob": worker.blobs.put(path.read_bytes()[::-1]), "sees": Path(payload["look_for"]).exists(), **seen}


def kill_the_supervisor(payload, worker):
    """After a run that went well, which makes the sandbox forget its failures."""
    settings = worker.settings.sandbox.model_copy(update={"enabled": False})
    sandbox = worker.keep("sandbox", lambda: Sandbox(worker.task_folder(payload["files"]), settings))
    assert sandbox.run("builtins:dict", {}, timeout=60).status == "ok"
    return asdict(sandbox.run("killer:kill", {}, timeout=60))
