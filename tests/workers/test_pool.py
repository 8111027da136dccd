import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from evolutiond.core.errors import Cancelled, TaskError, Unavailable
from evolutiond.core.jobs import Job, Meter
from evolutiond.core.records import Usage
from evolutiond.core.settings import Settings
from evolutiond.store.blobs import BlobStore
from evolutiond.workers import hardware, slots
from evolutiond.workers.pool import Pool
from tests.scripted_endpoint import HANG, ScriptedEndpoint, completion, error
from tests.support.daemon import eventually
from tests.workers.waiting import gone

both = pytest.mark.parametrize("resource", ["cpu", "device"])


@pytest.fixture
def make_pool(tmp_path):
    def make(count_call=lambda _: None, **sections):
        settings = Settings(**{"workers": {"cpu": 1, "devices": ["cpu"]}, **sections})
        return stack.enter_context(Pool(settings, tmp_path / "blobs", tmp_path / "scratch", count_call))

    with ExitStack() as stack:
        yield make


def submit(pool, resource, function, experiment="a", **payload):
    return pool.submit(experiment, Job(resource, f"tests.workers.jobs:{function}", payload))


def run(*arguments, **payload):
    return submit(*arguments, **payload).result(60)[0]


def started(path):
    return int(eventually(lambda: path.exists() and path.read_text()))


def test_capacity_starts_nothing_and_imports_no_torch(tmp_path):
    code = f"""
import sys, psutil, pathlib
from evolutiond.core.settings import Settings
from evolutiond.workers.pool import Pool
settings = Settings(workers={{"cpu": 3}}, llm={{"base_url": "http://127.0.0.1/v1", "concurrency": 5}})
pool = Pool(settings, pathlib.Path("{tmp_path}/b"), pathlib.Path("{tmp_path}/s"), print)
capacity = pool.capacity()
assert len(pool.describe()) == sum(capacity.values())
assert capacity.pop("device") >= 1 and capacity == {{"cpu": 3, "llm:default": 5}}
assert "torch" not in sys.modules and not psutil.Process().children()
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


@both
def test_failures_keep_their_type(make_pool, resource):
    pool = make_pool()
    failures = {how: submit(pool, resource, "fail", how=how).exception(60) for how in ("task", "away", "cancelled")}
    assert [type(failure) for failure in failures.values()] == [TaskError, Unavailable, Cancelled]
    assert (str(failures["away"]), failures["away"].retry_seconds) == ("away", 7)
    for how, name in (("bug", "KeyError"), ("exit", "SystemExit")):
        with pytest.raises(RuntimeError, match=rf"(?s)Traceback.*jobs\.py.*{name}"):
            run(pool, resource, "fail", how=how)


def test_a_job_for_an_endpoint_that_was_removed_pauses(make_pool):
    with pytest.raises(Unavailable, match="llm:old"):
        run(make_pool(), "llm:old", "look")


def test_an_experiments_jobs_start_in_order(make_pool):
    pool = make_pool()
    futures = [submit(pool, "cpu", "stamp") for _ in range(20)]
    stamps = [future.result(60)[0]["at"] for future in futures]
    assert stamps == sorted(stamps)


def test_a_device_process_lasts_and_has_no_secrets(make_pool, monkeypatch):
    for name in ("EVOLUTIOND_TOKEN", "JUDGE_SECRET", "OPENAI_API_KEY", "PGPASSWORD", "HF_SOMETHING"):
        monkeypatch.setenv(name, "marked")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    pool = make_pool(llm={"endpoints": {"judge": {"api_key_env": "JUDGE_SECRET"}}})
    # The thread that submits ends at once, and the process must not end with it.
    thread = threading.Thread(target=run, args=(pool, "device", "look"))
    thread.start()
    thread.join()
    pid = pool.describe()[-1]["pid"]
    seen = run(pool, "device", "look", "b", text="é\n" * 200_000)
    assert (seen["pid"], seen["device"], seen["payload"]) == (pid, "cpu", {"text": "é\n" * 200_000})
    assert [name for name, value in seen["environment"].items() if value == "marked"] == ["HF_SOMETHING"]
    assert seen["environment"]["OMP_NUM_THREADS"] == str(hardware.usable_cores())


def test_an_experiment_returns_to_its_device(make_pool, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    pool = make_pool(workers={"devices": ["cpu", "cpu"]})
    first = submit(pool, "device", "wait", "a", started=str(tmp_path / "a"))
    second = run(pool, "device", "look", "b")
    (tmp_path / "a.go").touch()
    pids = {"a": first.result(60)[0]["pid"], "b": second["pid"]}
    assert [run(pool, "device", "look", name)["pid"] for name in "bab"] == [pids[name] for name in "bab"]
    assert second["environment"]["OMP_NUM_THREADS"] == "7"


def test_an_unusable_gpu_gives_way_to_the_cpu_unless_it_was_named(make_pool, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(hardware, "count_gpus", lambda: 1)
    pool = make_pool(workers={})
    assert run(pool, "device", "look")["device"] == "cpu"
    assert "cuda:0" in pool.describe()[-1]["note"]
    pool.close()
    with pytest.raises(TaskError, match=r"cannot use cuda:0"):
        run(make_pool(workers={"devices": ["cuda:0"]}), "device", "look")


def test_a_job_is_run_again_when_its_process_dies(make_pool, tmp_path_factory):
    pool = make_pool()
    assert run(pool, "device", "die", folder=str(tmp_path_factory.mktemp("once")), times=1) == {"deaths": 1}
    with pytest.raises(TaskError, match=r"(?s)3 times.*SIGKILL.*last words"):
        run(pool, "device", "die", folder=str(tmp_path_factory.mktemp("always")), times=99)
    assert run(pool, "device", "look")["device"] == "cpu"


def test_a_job_that_keeps_killing_its_sandboxs_supervisor_fails_alone(make_pool, tmp_path):
    killer = b"import os, psutil\ndef kill():\n    psutil.Process(os.getppid()).parent().kill()\n    os._exit(0)"
    payload = {"files": {"killer.py": BlobStore(tmp_path / "blobs").put(killer)}}
    pool, job = make_pool(), Job("cpu", "tests.workers.jobs:kill_the_supervisor", payload, if_lost={"score": None})
    lost, neighbour = pool.submit("a", job), submit(pool, "cpu", "look")
    result, _ = lost.result(120)
    assert result["score"] is None
    assert "3 times in a row. The sandbox's supervising process was killed by SIGKILL" in result["reason"]
    assert neighbour.result(60)[0]["device"] == "cpu"


@both
def test_release_cancels_one_experiment(make_pool, tmp_path, resource):
    pool = make_pool()
    running = submit(pool, resource, "wait", started=str(tmp_path / "started"))
    queued, other = submit(pool, resource, "look"), submit(pool, resource, "look", "b")
    pid = started(tmp_path / "started")
    assert [entry["experiment"] for entry in pool.describe() if entry["state"] == "busy"] == ["a"]
    pool.release("a")
    assert type(running.exception(60)) is type(queued.exception(60)) is Cancelled
    assert other.result(60)[0]["pid"] == run(pool, resource, "look")["pid"] == pid


def test_a_device_job_that_ignores_cancellation_is_killed(make_pool, tmp_path, monkeypatch):
    monkeypatch.setattr(slots, "GRACE_SECONDS", 0.1)
    pool = make_pool()
    future = submit(pool, "device", "hold_the_interpreter", started=str(tmp_path / "started"))
    pid = started(tmp_path / "started")
    pool.release("a")
    assert type(future.exception(60)) is Cancelled
    assert gone(pid)


@both
def test_resources_and_folders_last_until_release(make_pool, tmp_path, resource):
    pool, log = make_pool(), tmp_path / "log"
    files = {"a/b.txt": BlobStore(tmp_path / "blobs").put(b"text")}
    [folder] = {run(pool, resource, "hold", log=str(log), files=files)["folder"] for _ in range(3)}
    assert (Path(folder, "a/b.txt").read_text(), log.read_text()) == ("text", "opened ")
    pool.release("a")
    assert not Path(folder).exists()
    eventually(lambda: log.read_text() == "opened closed")
    with pytest.raises(TaskError, match="not a path inside"):
        run(pool, resource, "hold", log=str(log), files={"../x": files["a/b.txt"]})


def test_a_device_calls_endpoints_through_the_daemon(make_pool):
    counted, prompts = [], [str(number) for number in range(20)]
    with ScriptedEndpoint(lambda request: f"re {request.prompt}") as endpoint:
        pool = make_pool(counted.append, llm={"base_url": endpoint.base_url})
        assert run(pool, "device", "chat", prompts=prompts)["replies"] == [f"re {prompt}" for prompt in prompts]
        assert counted == ["default"] * 20
        endpoint.script(error(401, "who?"))
        with pytest.raises(Unavailable, match="who"):
            run(pool, "device", "chat", prompts=["x"])
        with pytest.raises(TaskError, match="configured: default"):
            run(pool, "device", "chat", prompts=["x"], endpoint="other")


@both
def test_replies_are_metered_though_their_job_fails(make_pool, resource):
    with ScriptedEndpoint(lambda request: completion("hello") if request.prompt == "a" else error(400, "no")) as llm:
        meter, usage = Meter(), Usage()
        job = Job(resource, "tests.workers.jobs:chat", {"prompts": ["a", "b"]})
        assert type(make_pool(llm={"base_url": llm.base_url}).submit("a", job, meter).exception(60)) is TaskError
    meter.charge(usage)
    assert usage.llm_calls == 1


def test_replies_that_died_with_their_worker_are_charged_beside_the_outcome(make_pool, tmp_path_factory):
    payload = {"prompts": ["a", "b"], "folder": str(tmp_path_factory.mktemp("deaths")), "times": 1}
    job, meter, usage = Job("device", "tests.workers.jobs:chat_and_die", payload), Meter(), Usage()
    with ScriptedEndpoint() as llm:
        make_pool(llm={"base_url": llm.base_url}).submit("a", job, meter).result(60)
    meter.charge(usage, told=True)
    assert (len(llm.requests), usage.llm_calls) == (4, 2)


def test_close_leaves_no_process_or_thread(make_pool, tmp_path):
    threads, children = set(threading.enumerate()), set(psutil.Process().children())
    files = {"reward.py": BlobStore(tmp_path / "blobs").put(b"from os import getpid as pid")}
    with ScriptedEndpoint(HANG) as endpoint:
        pool = make_pool(llm={"base_url": endpoint.base_url})
        sessions = [run(pool, resource, "reward", files=files)["value"] for resource in ("cpu", "device")]
        hanging = [submit(pool, resource, "chat", prompts=["x"]) for resource in ("llm:default", "device")]
        eventually(lambda: len(endpoint.requests) == 2)
        pool.close()
        assert [type(future.exception(0)) for future in hanging] == [Cancelled] * 2
        assert set(psutil.Process().children()) <= children
        eventually(lambda: all(map(gone, sessions)))
    eventually(lambda: set(threading.enumerate()) <= threads)
    assert type(submit(pool, "cpu", "look").exception(0)) is Cancelled


def test_a_busy_device_and_its_session_die_with_the_daemon(tmp_path):
    files = {"reward.py": BlobStore(tmp_path / "blobs").put(b"from os import getpid as pid")}
    code = f"""
from tests.workers.test_pool import *
pool = Pool(Settings(workers={{"devices": ["cpu"]}}), Path("{tmp_path}/blobs"), Path("{tmp_path}/s"), print)
run(pool, "device", "reward", files={files})
run(pool, "device", "hold_the_interpreter", started="{tmp_path}/started")
"""
    with psutil.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as daemon:
        started(tmp_path / "started")
        processes = daemon.children(recursive=True)
        daemon.kill()
    assert len(processes) == 4
    eventually(lambda: all(gone(process.pid) for process in processes))
