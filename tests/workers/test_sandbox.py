"""The sandbox's interface and settings."""

import math
import os
import resource
import shutil
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import landlockpy
import psutil
import pytest

from evolutiond.core.errors import Cancelled, TaskError, Unavailable, WorkerLost
from evolutiond.core.settings import SandboxSettings
from evolutiond.workers.sandbox import Sandbox
from tests.support.daemon import eventually
from tests.workers.waiting import gone

DEFAULTS = SandboxSettings()


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    task = shutil.copytree(Path(__file__).parent / "sandbox_task", tmp_path_factory.mktemp("sandbox") / "task")
    (task / "held").mkdir()
    (task / "held" / "answers.txt").write_text("42")
    return task


@pytest.fixture(scope="module")
def sandbox(task):
    with Sandbox(task, DEFAULTS, preload=["numpy", "no_such_library"]) as shared:
        yield shared


def execute(sandbox, code, timeout=20, **options):
    return sandbox.run("probes:execute", {"code": code}, timeout=timeout, **options)


def sleepers():
    return [child for child in psutil.Process().children(recursive=True) if child.name() == "sleep"]


def test_values_come_back_as_plain_data(sandbox):
    code = "import numpy as n; result = {n.int64(1): n.eye(2), 'x': [n.float32(.5), n.True_, -n.inf], 'nan': n.nan}"
    value = execute(sandbox, code).value
    assert math.isnan(value.pop("nan"))
    assert value == {"1": [[1, 0], [0, 1]], "x": [0.5, True, -math.inf]}
    assert "not plain data" in execute(sandbox, "result = object()").reason


def test_large_arguments_and_results(sandbox):
    text = "é" * 1_000_000
    assert execute(sandbox, f"result = '{text}'").value == text


def test_an_exception_comes_with_its_traceback_and_output(sandbox):
    result = execute(sandbox, "print('out'); os.write(2, b'\\xff'); raise ValueError('bad')")
    assert (result.status, result.output) == ("raised", "out\n\ufffd")
    assert "probes.py" in result.reason
    assert result.reason.endswith("ValueError: bad\n")


def test_a_signal_is_named(sandbox):
    assert "SIGSEGV" in execute(sandbox, "import ctypes; ctypes.string_at(0)").reason


def test_a_crash_starts_no_crash_reporter(sandbox):
    """The kernel ignores a limit of 0 where dumps are piped to one."""
    if resource.getrlimit(resource.RLIMIT_CORE)[1] == 0:
        pytest.skip("the limit cannot be raised")
    assert execute(sandbox, "import resource; result = resource.getrlimit(resource.RLIMIT_CORE)[0]").value == 1


@pytest.mark.parametrize("command", ["make", "git init"])
def test_build_tools_work(sandbox, command):
    if not shutil.which(command.split()[0], path=os.defpath):
        pytest.skip("it is not installed")
    code = f"subprocess.run({command.split()}, check=True)"
    result = execute(sandbox, code, files={"Makefile": "all:\n\ttouch made\n"})
    assert result.status == "ok", result.output


def test_a_signal_does_not_repeat_a_call_that_the_warden_has_made(sandbox):
    from seccompy import FilterFlag, flag_supported

    if not flag_supported(FilterFlag.NEW_LISTENER | FilterFlag.WAIT_KILLABLE_RECV):
        pytest.skip("it needs Linux 5.19")
    code = """
signal.signal(signal.SIGALRM, lambda *_: None); signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, .0005, .0005)
for _ in range(200): os.close(os.open('/dev/shm/a', os.O_RDWR | os.O_CREAT | os.O_EXCL)); os.unlink('/dev/shm/a')
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    result = execute(sandbox, code, 120)
    assert result.status == "ok", result.reason


def test_stray_writes_to_the_result_stream_are_a_crash(sandbox):
    code = "for fd in os.listdir('/proc/self/fd'):\n try: os.write(int(fd), b'[1]\\n')\n except OSError: pass"
    assert execute(sandbox, code).status == "crashed"


def test_files_are_overlaid_and_hidden_for_one_run(sandbox):
    code = "result = {str(path): path.read_text() for path in Path().rglob('*.txt')}"
    assert execute(sandbox, code, files={"a/b.txt": "x\r\n"}, hidden=["held"]).value == {"a/b.txt": "x\n"}
    assert execute(sandbox, code, files={"./held/answers.txt": "0"}).value == {"held/answers.txt": "0"}
    assert execute(sandbox, code, hidden=["held/answers.txt"]).value == {}
    assert execute(sandbox, code).value == {"held/answers.txt": "42"}


@pytest.mark.parametrize("name", ["../x", "/x", "", "a/../../x"])
def test_files_cannot_leave_the_task(sandbox, name):
    with pytest.raises(TaskError, match="not a path inside"):
        execute(sandbox, "", files={name: ""})


def test_each_run_is_seeded(sandbox):
    code = "import random, numpy; result = random.random(), numpy.random.rand()"
    first, again, other = (execute(sandbox, code, seed=seed).value for seed in (1, 1, 2**62))
    assert first == again
    assert set(first).isdisjoint(other)


def test_only_libraries_that_are_safe_to_fork_stay_preloaded(task, tmp_path, monkeypatch):
    libraries = tmp_path / "site-packages"
    libraries.mkdir()
    sources = {
        "calm": "",
        "threaded": "import threading, time; threading.Thread(target=time.sleep, args=[60], daemon=True).start()",
        "fatal": "import os; os._exit(1)",
        "probes": "",  # The task's module of this name must win.
    }
    for name, source in sources.items():
        (libraries / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(libraries)
    with Sandbox(task, DEFAULTS, preload=list(sources)) as sandbox:
        assert execute(sandbox, "result = list({'calm', 'threaded', 'fatal'} & set(sys.modules))").value == ["calm"]


def test_threads_share_a_sandbox(sandbox):
    with ThreadPoolExecutor(3) as threads:
        values = threads.map(lambda n: execute(sandbox, "result = open('n').read()", files={"n": n}).value, "abcdefghi")
    assert "".join(values) == "abcdefghi"


@pytest.mark.parametrize("how", ["cancel", "close", "kill the warden", "kill the fork parent"])
def test_an_interrupted_run_raises_and_leaves_no_process(task, how):
    cancelled = threading.Event()
    with ThreadPoolExecutor() as threads, Sandbox(task, DEFAULTS) as sandbox:
        run = threads.submit(execute, sandbox, "detach(); time.sleep(60)", 60, cancelled=cancelled)
        [sleeper] = eventually(sleepers)
        warden = next(parent for parent in sleeper.parents() if parent.ppid() == psutil.Process().pid)
        processes = [warden, *warden.children(recursive=True)]
        kills = {"kill the warden": warden.kill, "kill the fork parent": warden.children()[0].kill}
        {"cancel": cancelled.set, "close": sandbox.close, **kills}[how]()
        assert type(run.exception()) is (WorkerLost if how in kills else Cancelled)
        eventually(lambda: all(gone(process.pid) for process in processes))
        if how != "close":
            assert execute(sandbox, "result = 1").value == 1


@pytest.mark.parametrize("broken", ["warden", "fork parent", "folder"])
def test_a_sandbox_that_cannot_start_is_tried_again_and_then_fails_with_the_cause(task, tmp_path, monkeypatch, broken):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\n[ "$1" = -I ] && exec {sys.executable} "$@"\necho "no libpython" >&2; exit 7')
    python.chmod(0o700)
    with Sandbox(task, DEFAULTS, python=python if broken == "fork parent" else None) as sandbox:
        if broken == "warden":
            monkeypatch.setattr(sys, "executable", str(python))
        if broken == "folder":
            monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
        cause = "No such file" if broken == "folder" else r"(?s)exited with status 7.*no libpython"
        for error in (Unavailable, Unavailable, TaskError):
            with pytest.raises(error, match=cause):
                execute(sandbox, "pass")


def test_a_killed_fork_parent_is_replaced(sandbox):
    parent = psutil.Process(execute(sandbox, "result = os.getppid()").value)
    parent.kill()
    eventually(lambda: gone(parent.pid))
    assert execute(sandbox, "result = 1").value == 1


def test_a_session_keeps_its_state_until_it_fails(sandbox):
    with sandbox.session() as session:
        for code, timeout, status, count in [
            ("pass", 20, "ok", 1),
            ("1 / 0", 20, "raised", 2),
            ("time.sleep(60)", 0.1, "timeout", 1),
            ("pass", 20, "ok", 2),
            ("os._exit(0)", 20, "crashed", 1),
        ]:
            assert session.call("probes:execute", {"code": code}, timeout=timeout).status == status
            assert session.call("probes:count", {}, timeout=20).value == count
        pid = session.call("probes:detach", {}, timeout=20).value
        assert not gone(pid)
    assert gone(pid)


def test_limits_hold_between_the_calls_of_a_session(task):
    code = "import threading; threading.Timer(.1, lambda: [print('x' * 999) for _ in range(9999)]).start()"
    with Sandbox(task, SandboxSettings(output_mb=1)) as sandbox, sandbox.session() as session:
        pid = session.call("probes:execute", {"code": f"result = os.getpid(); {code}"}, timeout=20).value
        eventually(lambda: gone(pid))
        assert session.call("probes:count", {}, timeout=20).value == 1


def test_a_session_can_use_torch_and_transformers(task):
    pytest.importorskip("transformers")
    code = "import torch; from transformers import AutoTokenizer; result = torch.ones(2) @ torch.ones(2)"
    with Sandbox(task, DEFAULTS) as sandbox, sandbox.session() as session:
        assert session.call("probes:execute", {"code": code}, timeout=120).value == 2


def test_grants_of_paths_variables_and_threads(task, tmp_path, monkeypatch):
    for name in ("first", "second", "neither"):
        (tmp_path / name).write_text(name)
    monkeypatch.setenv("GRANTED", "yes")
    settings = SandboxSettings(readable=[tmp_path / "first", tmp_path / "second"], environment=["GRANTED"], threads=3)
    with Sandbox(task, settings) as sandbox:
        for name, expected in {"first": "first", "second": "second", "neither": None}.items():
            assert execute(sandbox, f"result = open('{tmp_path / name}').read()").value == expected
        assert "PermissionError" in execute(sandbox, f"open('{tmp_path}/first', 'w')").reason
        assert execute(sandbox, "result = os.environ['GRANTED'] + os.environ['OMP_NUM_THREADS']").value == "yes3"
    with pytest.raises(TaskError, match=r"sandbox\.readable names .*missing"):
        Sandbox(task, SandboxSettings(readable=[tmp_path / "missing"]))


def test_without_landlock_only_the_opt_out_runs(task, tmp_path, monkeypatch):
    monkeypatch.setattr(landlockpy, "abi_version", lambda: 0)
    with pytest.raises(TaskError, match="EVOLUTIOND_SANDBOX__ENABLED=false"):
        Sandbox(task, DEFAULTS)
    with Sandbox(task, SandboxSettings(enabled=False)) as sandbox:
        assert gone(execute(sandbox, f"Path('{tmp_path}/made').touch(); result = detach()").value)
        assert execute(sandbox, "time.sleep(60)", 0.1).status == "timeout"
    assert (tmp_path / "made").exists()
