"""Each guarantee of docs/sandbox.md, as root, as an ordinary user, and with the oldest Landlock."""

import socket
import uuid
from pathlib import Path

import psutil
import pytest

from tests.support.daemon import eventually
from tests.workers.waiting import gone

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"
WITHOUT_ITS_FIRST_THREAD = """
import _thread, ctypes, platform
def eat():
    while Path('/proc/self/statm').read_text().split()[1] != '0': time.sleep(.01)
    kept = b'x' * (300 << 20); time.sleep(60)
_thread.start_new_thread(eat, ())
ctypes.CDLL(None).syscall({'x86_64': 60, 'aarch64': 93}[platform.machine()], 0)
"""


def refused(result):
    return result.status == "raised" and result.reason.splitlines()[-1].startswith("PermissionError")


def test_a_loop_that_ignores_sigterm_times_out(host):
    result = host.execute("signal.signal(signal.SIGTERM, signal.SIG_IGN); print(os.getpid())\nwhile True: pass", 0.5)
    assert (result.status, result.reason) == ("timeout", "passed the time limit of 0.5 s")
    assert not psutil.pid_exists(int(result.output))
    assert host.call("count").value == 1


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)", "1 / 0"])
def test_detached_processes_die_with_the_run(host, ending):
    assert not psutil.pid_exists(int(host.execute(f"print(detach()); {ending}").output))


def test_a_process_that_keeps_changing_its_id_dies_too(host):
    code = """
if os.fork() == 0:
    for _ in range(5000):
        os.setsid()
        if os.fork(): os._exit(0)
time.sleep(.1)
"""
    host.execute(code)
    warden, fork_parent = psutil.Process(host.process.pid).children(recursive=True)
    assert fork_parent.ppid() == warden.pid


@pytest.mark.parametrize(
    ("code", "setting"),
    [
        ("kept = b'x' * (300 << 20)", "memory_mb"),
        ("os.fork(); os.fork(); kept = b'x' * (80 << 20)", "memory_mb"),
        (WITHOUT_ITS_FIRST_THREAD, "memory_mb"),
        ("for _ in range(6): os.fork()", "processes"),
        ("import _thread\nfor _ in range(50): _thread.start_new_thread(time.sleep, (60,))", "processes"),
        ("Path('big').write_bytes(bytes(3 << 20))", "file_mb"),
        ("for n in range(12): Path(str(n)).write_bytes(b'x' * (1 << 20))", "disk_mb"),
        ("for n in range(12): os.write(os.memfd_create('m'), b'x' * (1 << 20))", "disk_mb"),
        ("while True: print('x' * 1000)", "output_mb"),
    ],
)
def test_a_limit_ends_the_run_and_is_named(host, code, setting):
    result = host.execute(f"{code}\ntime.sleep(60)")
    assert result.status == "crashed"
    assert f"sandbox.{setting}" in result.reason
    assert len(result.output) <= 16_000
    assert host.call("count").value == 1


def test_a_process_cannot_hide_its_open_files_from_the_disk_limit(host):
    hide = "import ctypes; PR_SET_DUMPABLE = 4; ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)"
    result = host.execute(
        f"{hide}\nfor n in range(12): os.write(os.memfd_create('m'), b'x' * (1 << 20))\ntime.sleep(60)"
    )
    assert (result.status, "disk limit" in result.reason) == ("crashed", True)


def test_reserved_and_shared_memory_count_for_what_is_resident(host):
    code = "import mmap; space = mmap.mmap(-1, 1 << 30); kept = b'x' * (80 << 20); os.fork(); os.fork(); time.sleep(.2)"
    assert host.execute(code).status == "ok"


@pytest.mark.parametrize("code", ["sys.exit(0)", "os._exit(0)", "exit()"])
def test_exiting_with_zero_is_a_crash(host, code):
    result = host.execute(code)
    assert (result.status, result.reason) == ("crashed", "the process exited with status 0 before it returned a result")


def test_no_network(host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        assert refused(host.execute(f"socket.create_connection({address})"))
        assert refused(host.execute(f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {address})"))


@pytest.mark.parametrize("abstract", [False, True])
def test_no_unix_socket_of_the_host(host, abstract):
    address = "\0" * abstract + str(host.home / "socket")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        host.own(*([] if abstract else [address]))
        assert refused(host.execute(f"socket.socket(socket.AF_UNIX).connect({address!r})"))
    assert refused(host.execute("socket.socketpair(type=socket.SOCK_DGRAM)"))


def test_no_secret_in_the_environment(host):
    environment, raw = host.execute("result = dict(os.environ), Path('/proc/self/environ').read_text()").value
    assert "secret" not in f"{environment}{raw}"
    assert environment["OPENBLAS_NUM_THREADS"] == "1"


def test_reads_nothing_outside_the_allow_list(host):
    daemon = f"/proc/{host.process.pid}"
    for path in (host.home / "token", host.task / "data.txt", PYPROJECT, f"{daemon}/environ", f"{daemon}/cmdline"):
        assert refused(host.execute(f"open('{path}').read()")), path
    assert refused(host.execute(f"os.listdir('{host.home}')"))
    assert refused(host.execute(f"os.symlink('{host.home}/token', 'link'); open('link').read()"))
    assert host.execute(f"os.link('{host.home}/token', 'link')").status == "raised"
    assert refused(host.execute("open(f'/proc/{os.getppid()}/mem', 'rb')"))


def test_changes_nothing_outside_its_folder(host):
    file = host.task / "data.txt"
    before = file.stat()
    for code in (
        "open(file, 'w')",
        "open(file, 'r+')",
        "open(file + '.new', 'w')",
        "os.unlink(file)",
        "os.rename(file, file + '.new')",
        "os.truncate(file, 0)",
        "os.open(file, os.O_RDONLY | os.O_TRUNC)",
        "os.chmod(file, 0)",
        "os.symlink(file, 'link'); os.chmod('link', 0)",
        "os.chmod(f'/proc/self/fd/{os.open(file, os.O_PATH)}', 0)",
        "os.utime(file, (0, 0))",
        "os.chmod('..', 0)",
    ):
        assert refused(host.execute(f"file = '{file}'; {code}")), code
    host.execute(f"os.chown('{file}', -1, os.getgid()); os.setxattr('{file}', 'user.note', b'x')")
    assert (file.read_text(), file.stat().st_ctime_ns) == ("original", before.st_ctime_ns)


def test_cannot_signal_or_limit_other_processes(host):
    for target in (host.process.pid, "os.getppid()"):
        for code in (
            f"os.kill({target}, signal.SIGTERM)",
            f"import resource; resource.prlimit({target}, resource.RLIMIT_NOFILE, (0, 0))",
            f"os.setpriority(os.PRIO_PROCESS, {target}, 19)",
            f"import fcntl; fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {target})",
        ):
            assert refused(host.execute(code)), code


def test_has_no_capabilities(host):
    assert refused(host.execute("os.setuid(12345)"))
    assert "CapPrm:\t0000000000000000" in host.execute("result = Path('/proc/self/status').read_text()").value
    after_exec = host.execute("os.execvp('grep', ['grep', 'CapPrm', '/proc/self/status'])")
    assert after_exec.output == "CapPrm:\t0000000000000000\n"


def test_leaves_nothing_for_the_next_run(host):
    name = uuid.uuid4().hex
    places = f"places = [Path(p, '{name}') for p in ('.', '..', Path.home(), os.environ['TMPDIR'], '/dev/shm')]\n"
    litter = "for place in places: place.open('w+')\nPath('data.txt').write_text('changed')\n"
    locked = "os.makedirs('locked/inner'); os.chmod('locked', 0)\nfor _ in range(1100): os.mkdir('d'); os.chdir('d')"
    assert host.execute(places + litter).status == "ok"
    assert not Path("/dev/shm", name).exists()
    assert host.execute(locked).status != "raised"
    look = "result = [p.exists() for p in places], sorted(os.listdir()), Path('data.txt').read_text()"
    assert host.execute(places + look).value == [[False] * 5, ["data.txt", "probes.py"], "original"]
    assert "FileNotFoundError" in host.execute(f"open('/dev/shm/{name}', 'r+')").reason


@pytest.mark.parametrize(
    "change",
    [
        "os.chmod(home, 0)",
        "os.utime(home, (5, 5))",
        "os.rmdir(home); os.symlink('task', home)",
        "for n in range(60): Path(home, f'{n:0200}').touch()",
    ],
)
def test_the_next_run_gets_its_folders_as_new(host, change):
    home = "home = os.environ['HOME']\n"
    look = home + "s = os.lstat(home); result = s.st_mode, s.st_blocks, s.st_mtime > 5, os.listdir(home)"
    before = host.execute(look).value
    assert host.execute(home + change).status == "ok"
    assert host.execute(look).value == before


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_works(host, method):
    result = host.call("use_multiprocessing", method=method)
    assert result.value == [[1, 2], {"a": 1}, 7], result


def test_asyncio_and_the_interpreter_work(host):
    assert host.call("use_asyncio").value == "1\n"


def test_its_own_files_and_children_are_its_to_manage(host):
    code = """
import shutil
Path('script').write_text('#!/bin/sh\\nsleep 60'); os.chmod('script', 0o755); os.utime('script', (5, 5))
child = subprocess.Popen([shutil.copy2('script', './copy')], start_new_session=True)
os.killpg(child.pid, signal.SIGTERM)
result = child.wait(), os.stat('copy').st_mtime
"""
    assert host.execute(code).value == [-15, 5]


def test_everything_dies_with_the_daemon(start_host):
    host = start_host()
    host.send("execute", {"code": "detach(); Path('ready').touch()\nwhile True: pass"}, timeout=60)
    eventually(lambda: list(host.home.glob("tmp/*/run/task/ready")))
    processes = psutil.Process(host.process.pid).children(recursive=True)
    assert len(processes) >= 4
    host.process.kill()
    eventually(lambda: all(gone(process.pid) for process in processes))
    assert not list(host.home.glob("tmp/*"))


def test_granting_the_network_does_not_open_unix_sockets(start_host):
    host = start_host(network=True)
    path = str(host.home / "socket")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.create_server(path, family=socket.AF_UNIX):
        host.own(path)
        assert host.execute(f"socket.create_connection(('localhost', {tcp.getsockname()[1]}))").status == "ok"
        assert refused(host.execute(f"socket.socket(socket.AF_UNIX).connect('{path}')"))
