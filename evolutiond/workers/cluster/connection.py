"""The daemon's handles on the bridge, and on one worker behind it."""

import importlib.util
import socket
from contextlib import suppress

from evolutiond.core.errors import TaskError, Unavailable
from evolutiond.core.records import Json
from evolutiond.workers.channel import Channel
from evolutiond.workers.child import Child, public_environment

RETRY_SECONDS = 5
_STAY_IN_THE_CLUSTER = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name. Otherwise Ray finds this machine's address by connecting a socket to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_GIVE_UP_SOONER = {"RAY_NUM_REDIS_GET_RETRIES": "2"}


def require_ray() -> None:
    if not importlib.util.find_spec("ray"):
        raise TaskError(
            'workers.backend is "ray", but Ray is not installed. In the source folder: pip install ".[ray]"'
        )


class Bridge:
    def __init__(self, address: str, key_names: list[str]) -> None:
        environment = _GIVE_UP_SOONER | public_environment(key_names) | _STAY_IN_THE_CLUSTER
        environment.pop("RAY_ADDRESS", None)  # It would replace `auto`, and `local` there starts a cluster.
        self._address = address
        self._child = Child(f"{__package__}.bridge", environment)
        self.channel = self._child.channel
        self.nodes: list[Json] | None = None
        """The CPUs and GPUs of each living node, once it has connected."""
        with suppress(EOFError):
            self.channel.send({"address": address})

    def listen(self, timeout: float) -> None:
        """Raises `Unavailable`, and has stopped, if the cluster is out of reach."""
        try:
            self.channel.fill(timeout)
        except EOFError:
            raise self._outage(f"its driver {self.stop()}") from None
        while self.channel.inbox:
            report = self.channel.inbox.popleft()
            if "problem" in report:
                self.stop()
                raise self._outage(report["problem"])
            self.nodes = report["nodes"]
        self._child.trim_log()

    def open_tunnel(self) -> "Tunnel":
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):  # Then the tunnel is closed, which its reader sees.
            socket.send_fds(self.channel.socket, [b"+"], [theirs.fileno()])
        return Tunnel(ours)

    def stop(self) -> str:
        return self._child.stop()

    def _outage(self, cause: str) -> Unavailable:
        where = f"The Ray cluster at {self._address!r} (workers.ray_address)"
        return Unavailable(f"{where} is out of reach, or this machine is not one of its nodes: {cause}", RETRY_SECONDS)


class Tunnel(Channel):
    """A `Link` to a worker on a node."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection)
        self.channel: Channel = self
        self.node: str | None = None
        self.answered = False
        """It has answered the last `ping`."""
        self._ending: str | None = None

    def ping(self) -> None:
        self.answered = False
        self.send({"ping": True})

    def fill(self, timeout: float | None = None) -> None:
        """Keeps what is not part of a job's talk."""
        super().fill(timeout)
        for _ in range(len(self.inbox)):
            match self.inbox.popleft():
                case {"node": node}:
                    self.node = node
                case {"pong": _}:
                    self.answered = True
                case {"ended": ending}:
                    self._ending = ending
                case message:
                    self.inbox.append(message)

    def alive(self) -> bool:
        return self._ending is None

    def stop(self) -> str:
        self.hang_up()
        self.close()
        return self._ending or "was lost with the connection to the cluster."


def look_at_cluster(address: str) -> list[Json]:
    """The CPUs and GPUs of each node. Raises `TaskError` without Ray, and `Unavailable` without the cluster."""
    require_ray()
    bridge = Bridge(address, [])
    while bridge.nodes is None:
        bridge.listen(1)
    bridge.stop()
    return bridge.nodes
