"""The Ray back end, on a real cluster whose nodes cannot see the daemon's folders."""

import importlib.util
import random
import socket
import subprocess
import sys
from contextlib import closing, suppress
from importlib.metadata import version

import psutil
import pytest

from evolutiond.core.errors import Cancelled, TaskError, Unavailable
from evolutiond.core.jobs import Job
from evolutiond.core.settings import Settings
from evolutiond.store.blobs import BlobStore
from evolutiond.workers import blob_transfer
from evolutiond.workers.blob_transfer import BlobServer, TravellingBlobs
from evolutiond.workers.cluster import crew, relay
from evolutiond.workers.cluster.needs import plan_workers
from evolutiond.workers.pool import Pool
from tests.scripted_endpoint import ScriptedEndpoint
from tests.support.daemon import Daemon, eventually, living
from tests.support.ray_cluster import Cluster
from tests.support.tasks import EVALUATOR, quick_task
from tests.workers.waiting import running

KEY = "a-key-that-stays-at-home"
WAIT = "import os, time\n\n\ndef wait():\n    while os.path.exists({!r}):\n        time.sleep(0.02)\n\n\n"
REWARD = "def short(completions, **_):\n    wait()\n    return [-len(str(each)) for each in completions]\n"


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    return tmp_path_factory.mktemp("private")


@pytest.fixture(scope="module")
def cluster(private):
    with Cluster(hidden=private) as started:
        yield started


def submit(pool, function, experiment="a", **payload):
    return pool.submit(experiment, Job("cpu", f"tests.workers.jobs:{function}", payload))


def ray_pool(folder, address, **sections):
    settings = Settings(workers={"backend": "ray", "ray_address": address, "devices": ["cuda"]}, **sections)
    return Pool(settings, folder / "blobs", folder / "scratch", lambda _: None)


def test_jobs_on_a_node_get_blobs_and_replies_but_no_secret(cluster, private, tmp_path, monkeypatch):
    for name, value in {**cluster.client_environment, "SECRET": KEY}.items():
        monkeypatch.setenv(name, value)
    blobs, data = BlobStore(private / "blobs"), random.Random(0).randbytes(5 * blob_transfer.PIECE_BYTES // 2)
    with ScriptedEndpoint(lambda request: f"re {request.prompt}") as endpoint:
        llm = {"base_url": f"{endpoint.base_url}?key={KEY}", "api_key_env": "SECRET"}
        telemetry = {"database_url": f"postgresql://user:{KEY}@127.0.0.1/unused"}
        with ray_pool(private, cluster.address, llm=llm, telemetry=telemetry) as pool:
            seen, _ = submit(pool, "reverse_blob", blob=blobs.put(data), look_for=str(blobs.folder)).result(120)
            assert blobs.path(seen["blob"]).read_bytes() == data[::-1]
            assert not seen["sees"]
            assert KEY not in str(seen)
            assert submit(pool, "chat", prompts=["x"]).result(120)[0] == {"replies": ["re x"]}
            assert endpoint.requests[0].headers["Authorization"] == f"Bearer {KEY}"

            [bridge] = running("cluster.bridge")
            assert KEY not in str(bridge.environ())
            for process in (bridge, *cluster.nodes[0].processes()):
                with suppress(psutil.NoSuchProcess):
                    ends = [end for each in process.net_connections() for end in (each.laddr, each.raddr) if end]
                    assert {end.ip.removeprefix("::ffff:") for end in ends} <= {"127.0.0.1", "::1"}

            waiting = submit(pool, "wait", "b", started=str(tmp_path / "started"))
            eventually((tmp_path / "started").exists)
            pool.release("b")
            assert type(waiting.exception(120)) is Cancelled

            (deaths := tmp_path / "deaths").mkdir()
            with pytest.raises(TaskError, match=r"(?s)3 times.*of node.*SIGKILL.*last words"):
                submit(pool, "die", folder=str(deaths), times=99).result(240)
            assert len(list(deaths.iterdir())) == 3  # Ray repeated none by itself.

            monkeypatch.setattr(crew, "PLACEMENT_SECONDS", 0)
            on_a_gpu = pool.submit("a", Job("device", "tests.workers.jobs:look", {}))
            assert "no free GPU" in str(on_a_gpu.exception(120))
            monkeypatch.setattr(crew, "PLACEMENT_SECONDS", 600)

            worker = psutil.Process(submit(pool, "look").result(120)[0]["pid"])
            monkeypatch.setattr(crew, "IDLE_SECONDS", 0)
            eventually(lambda: not living([worker]), "the idle worker to be let go")
            eventually(lambda: not list(cluster.nodes[0].folder.glob("evolutiond-*")), "its folders to go")
    assert not living([bridge])


def record(daemon, experiment_id):
    experiment = daemon.wait(experiment_id)
    assert experiment.state == "succeeded", experiment.error
    genomes = [daemon.client.genome(experiment_id, each.id) for each in daemon.client.genomes(experiment_id)]
    return {
        "genomes": [(each.id, each.parents, each.status, each.score, each.files, each.blobs) for each in genomes],
        "generations": [(each.best_score, each.mean_score) for each in daemon.client.generations(experiment_id)],
        "totals": (experiment.evaluations, experiment.baseline_score, experiment.best_score),
    }


def test_both_kinds_give_the_local_results_though_a_node_is_lost(cluster, private, tmp_path):
    from tests.tiny_models import tiny_task

    (gate := tmp_path / "gate").mkdir()
    wait = WAIT.format(str(gate / "closed"))
    code, lora = (
        quick_task(tmp_path / "code", wait + EVALUATOR.replace("    return", "    wait()\n    return")),
        tiny_task(tmp_path),
    )
    (lora / "rewards.py").write_text(wait + REWARD)
    rewards = [{"name": "reference_likelihood"}, {"name": "rewards.py:short", "weight": 0.01}]
    ordered = (code, {"repeatable": True, "timeout_seconds": 600, "budget.evaluations": 8}, {"evaluations": 30})
    adapter = (lora, {"rewards": rewards, "budget.generations": 2}, {"generations": 5})

    def run(daemon, tasks, midway=lambda: None):
        ids = [daemon.submit(task, overrides) for task, overrides, _ in tasks]
        for each in ids:
            record(daemon, each)
        (gate / "closed").touch()
        for each, (*_, budget) in zip(ids, tasks, strict=True):
            daemon.client.resume(each, budget)
        midway()
        (gate / "closed").unlink()
        return [record(daemon, each) for each in ids]

    def all_busy():
        busy = [each for each in daemon.http.get("/v1/workers").json()["items"] if each["state"] == "busy"]
        return len(busy) == 3 and busy

    def lose_a_node():
        on_it = [each["resource"] for each in eventually(all_busy) if each["node"].endswith(node.id[:8])]
        assert on_it == ["cpu", "device"]  # The device worker went to the node with the GPU.
        node.kill()

    config = f'[sandbox]\nreadable = ["{gate}"]\n[workers]\nmodel_roots = ["{tmp_path}"]\n'
    with closing(Daemon(tmp_path / "local", f'{config}devices = ["cpu"]', {"OMP_NUM_THREADS": "1"})) as daemon:
        local_code, local_lora = run(daemon.start(), [ordered, adapter])
    node = cluster.add_node(cpus=1, gpus=1)
    config += f'backend = "ray"\nray_address = "{cluster.address}"'
    with closing(Daemon(private / "daemon", config, cluster.client_environment)) as daemon:
        assert run(daemon.start(), [ordered, ordered, adapter], lose_a_node) == [local_code, local_code, local_lora]
        assert {each.check: each.status for each in daemon.client.doctor()}["ray"] == "ok"
        workers = running("evolutiond.workers", cluster.nodes[0].processes()[0])
        assert workers
        daemon.kill()
        eventually(lambda: not living(workers), "the node's workers to end with their daemon")


def test_without_its_cluster_a_job_waits_with_the_reason(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    monkeypatch.setenv("RAY_py_gcs_connect_timeout_s", "1")
    monkeypatch.setenv("RAY_NUM_REDIS_GET_RETRIES", "1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with ray_pool(tmp_path, address := f"127.0.0.1:{deaf.getsockname()[1]}") as pool:
            outage = submit(pool, "look").exception(120)
    assert type(outage) is Unavailable
    assert outage.retry_seconds
    assert f"{address!r} (workers.ray_address) is out of reach" in str(outage)


def test_without_ray_the_daemon_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(TaskError, match=r'pip install "\.\[ray\]"'):
        ray_pool(tmp_path, "127.0.0.1:1")


@pytest.mark.parametrize(
    ("sections", "evaluations", "devices"),
    [
        ({}, [0] * 12, [1, 1]),
        ({"workers": {"cpu": 20, "devices": ["cpu", "cuda:3"]}}, [0] * 20, [0, 1]),
        ({"sandbox": {"gpu": True}}, [1, 1], [1, 1]),
    ],
)
def test_workers_follow_the_clusters_resources(sections, evaluations, devices):
    plans = plan_workers(Settings(**sections), [{"CPU": 0, "GPU": 0}, {"CPU": 4, "GPU": 2}, {"CPU": 8, "GPU": 0}])
    assert [[need.gpus for need in plans[lane].needs] for lane in ("cpu", "device")] == [evaluations, devices]


@pytest.mark.parametrize(("devices", "threads"), [([], 3), (["cpu"], 6), (["cpu"] * 3, 3)])
def test_device_workers_share_the_cores_that_ray_has_on_a_node(devices, threads):
    nodes = [{"CPU": 0, "GPU": 0}, {"CPU": 6, "GPU": 2}, {"CPU": 8, "GPU": 0}]
    assert plan_workers(Settings(workers={"devices": devices}), nodes)["device"].threads == threads


def test_rays_thread_limit_for_the_relay_does_not_reach_the_worker(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(relay, "usable_cores", lambda: 8)
    started = relay.Relay(version("evolutiond"), 3, [])
    try:
        assert eventually(psutil.Process(started._child.process.pid).environ)["OMP_NUM_THREADS"] == "3"
    finally:
        started.stop()


def test_a_kill_by_rays_memory_monitor_is_named():
    """In a process of its own: importing Ray changes logging and `sys.path` for all later tests."""
    script = (
        "from ray.exceptions import OutOfMemoryError; from evolutiond.workers.cluster.bridge import _cause\n"
        "print(_cause(OutOfMemoryError('1 worker(s) were killed.\\nRefer to the documentation.')))"
    )
    assert "out of memory" in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.parametrize("size", [0, 1, 3, 4, 5, 8])
def test_blobs_of_any_size_travel_and_the_cache_stays_small(tmp_path, monkeypatch, size):
    monkeypatch.setattr(blob_transfer, "PIECE_BYTES", 4)
    monkeypatch.setattr(blob_transfer, "CACHE_BYTES", size)
    home = BlobStore(tmp_path / "home")
    away = TravellingBlobs(tmp_path / "away", BlobServer(home).serve)
    theirs, ours = home.put(b"t" * size), away.put(b"o" * size)
    assert (away.path(theirs).read_bytes(), home.path(ours).read_bytes()) == (b"t" * size, b"o" * size)
    away.trim()
    assert [path.name for path in (tmp_path / "away").iterdir()] == [theirs]
    assert away.path(ours).read_bytes() == b"o" * size
