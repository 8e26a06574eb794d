"""What the two brokers have in common: some nodes on loopback, in a folder that goes when they do."""

import contextlib
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from benchmark.process import Server, free_port

QUIET_CORES = 0.15
SETTLE_SECONDS = 10


class Cluster(ABC):
    name: str

    def __init__(self, size: int) -> None:
        self.size = size
        self.amqp_ports = [free_port() for _ in range(size)]
        self.nodes: dict[int, Server] = {}
        self._cleanup = contextlib.ExitStack()

    @contextlib.contextmanager
    def running(self) -> Iterator[Self]:
        with self._cleanup:
            self.folder = Path(
                self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="leveret-bench-"))
            )
            self._start()
            yield self

    @abstractmethod
    def _start(self) -> None:
        """Starts the nodes, and returns when they serve."""

    @abstractmethod
    def start_again(self, node: int) -> None:
        """Starts a node that has stopped, and returns when it serves."""

    @abstractmethod
    def queue_arguments(self, dead_letters: bool) -> dict[str, str]:
        """What makes a queue as safe as this broker can make it."""

    def _spawn(self, name: str, command: Sequence[str], env: dict[str, str]) -> Server:
        server = Server(command, env, self.folder / f"{name}.log")
        self._cleanup.callback(server.kill)
        return server

    def url(self, node: int = 0) -> str:
        return f"amqp://127.0.0.1:{self.amqp_ports[node]}"

    def cpu_seconds(self) -> float:
        return sum(node.cpu_seconds() for node in self.nodes.values())


def settle(clusters: Sequence[Cluster]) -> None:
    """Waits for leftover work, such as compaction, which would be charged to the next run."""
    glance, deadline = 0.2, time.monotonic() + SETTLE_SECONDS
    while time.monotonic() < deadline:
        before = sum(cluster.cpu_seconds() for cluster in clusters)
        time.sleep(glance)
        if sum(cluster.cpu_seconds() for cluster in clusters) - before <= QUIET_CORES * glance:
            return
