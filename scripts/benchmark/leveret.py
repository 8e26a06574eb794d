"""Leveret with default settings."""

import base64
import contextlib
import http.client
import json
import os
import secrets
import time
from functools import partial
from pathlib import Path
from typing import Any

from benchmark import BenchError
from benchmark.cluster import Cluster
from benchmark.process import free_port


class Leveret(Cluster):
    name = "Leveret"

    def __init__(self, size: int, binary: Path) -> None:
        super().__init__(size)
        self._binary = binary
        self._http_ports = [free_port() for _ in range(size)]
        self._peers = ",".join(f"{node + 1}=127.0.0.1:{free_port()}" for node in range(size))
        self._secret = secrets.token_hex()
        self._earlier_peak = 0

    def _start(self) -> None:
        for node in range(self.size):
            self._start_node(node)
        for node, server in self.nodes.items():
            server.wait_until(partial(self._is_ready, node))

    def queue_arguments(self, dead_letters: bool) -> dict[str, str]:
        return {}

    def api(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        """Asks the first node's HTTP API, and returns the answer's JSON."""
        login = {"Authorization": f"Basic {base64.b64encode(b'guest:guest').decode()}"}
        connection = http.client.HTTPConnection("127.0.0.1", self._http_ports[0], timeout=60)
        with contextlib.closing(connection):
            connection.request(method, f"/api/{path}", None if body is None else json.dumps(body), login)
            answer = connection.getresponse()
            text = answer.read().decode()
        if answer.status >= 300:
            raise BenchError(f"{method} {path} answered {answer.status}: {text}")
        return dict(json.loads(text or "{}"))

    def restart(self, node: int) -> float:
        """Kills a node, and returns the seconds from its next start until it is ready."""
        self._earlier_peak = self.peak_resident_bytes()
        self.nodes[node].kill()
        start = time.monotonic()
        self.start_again(node)
        return time.monotonic() - start

    def start_again(self, node: int) -> None:
        self._start_node(node)
        self.nodes[node].wait_until(partial(self._is_ready, node))

    def peak_resident_bytes(self) -> int:
        """The most that any one node has held."""
        return max(self._earlier_peak, *(node.peak_resident_bytes() for node in self.nodes.values()))

    def disk_bytes(self) -> int:
        """The size of the largest data directory."""
        return max(_disk_usage(self._data_dir(node)) for node in self.nodes)

    def _data_dir(self, node: int) -> Path:
        return self.folder / f"node-{node + 1}"

    def _start_node(self, node: int) -> None:
        command = [str(self._binary), "serve", f"--data-dir={self._data_dir(node)}", f"--node-id={node + 1}"]
        command += [f"--amqp-addr=127.0.0.1:{self.amqp_ports[node]}"]
        command += [f"--http-addr=127.0.0.1:{self._http_ports[node]}"]
        if self.size > 1:
            command += [f"--peers={self._peers}"]
        env = os.environ | {"LEVERET_CLUSTER_SECRET": self._secret}
        self.nodes[node] = self._spawn(f"leveret-{node + 1}", command, env)

    def _is_ready(self, node: int) -> bool:
        connection = http.client.HTTPConnection("127.0.0.1", self._http_ports[node], timeout=2)
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            connection.request("GET", "/health/ready")
            return connection.getresponse().status == 200
        return False


def _disk_usage(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            # Compaction deletes files while we count.
            with contextlib.suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_blocks * 512
    return total
