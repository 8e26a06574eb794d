"""RabbitMQ from conda-forge, with default settings and no plugins."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmark import BenchError
from benchmark.cluster import Cluster
from benchmark.process import free_port

VERSION = "4.2.5"
STARTED = "completed with"
PREFIX = Path.home() / ".cache" / "peers" / f"rabbitmq-{VERSION}"


def install() -> None:
    if (PREFIX / "bin" / "rabbitmq-server").exists():
        return
    if shutil.which("micromamba") is None:
        raise BenchError("installing RabbitMQ takes micromamba; install that, or pass --leveret-only")
    command = ["micromamba", "create", "-y", "-q", "-p", str(PREFIX), "-c", "conda-forge"]
    subprocess.run([*command, f"rabbitmq-server={VERSION}"], stdout=sys.stderr, check=True)


class RabbitMQ(Cluster):
    name = "RabbitMQ"

    def _start(self) -> None:
        install()
        env = self._env = {
            "PATH": os.pathsep.join([f"{PREFIX}/bin", f"{PREFIX}/lib/rabbitmq/sbin", os.environ["PATH"]]),
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "ERL_FLAGS": "-kernel inet_dist_use_interface {127,0,0,1}",
            # The start script then becomes the Erlang VM, so the process that we hold is the one to measure.
            "RUNNING_UNDER_SYSTEMD": "true",
        }
        # Left to itself, Erlang starts a port mapper that outlives the benchmark.
        self._spawn("epmd", ["epmd"], env)
        for node in range(self.size):
            self._start_node(node)
        # Nodes that fail to meet start alone, and would be measured without replication.
        check = ["rabbitmqctl", "-q", "-n", _node_name(0), "await_online_nodes", str(self.size), "-t", "30"]
        subprocess.run(check, env=env, stdout=sys.stderr, check=True)

    def queue_arguments(self, dead_letters: bool) -> dict[str, str]:
        if self.size == 1:
            return {"x-queue-type": "classic"}
        at_least_once = {"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}
        return {"x-queue-type": "quorum"} | (at_least_once if dead_letters else {})

    def start_again(self, node: int) -> None:
        self._start_node(node)

    def _start_node(self, node: int) -> None:
        home = self.folder / f"node-{node + 1}"
        home.mkdir(exist_ok=True)
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self.amqp_ports[node]}",
            "distribution.listener.interface": "127.0.0.1",
            "cluster_formation.peer_discovery_backend": "classic_config",
            **{f"cluster_formation.classic_config.nodes.{n + 1}": _node_name(n) for n in range(node + 1)},
        }
        (home / "rabbitmq.conf").write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
        (home / "plugins").write_text("[].\n")
        own = {
            "RABBITMQ_NODENAME": _node_name(node),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(home / "data"),
            "RABBITMQ_LOG_BASE": str(home / "log"),
        }
        starts = self.nodes[node].output().count(STARTED) if node in self.nodes else 0
        server = self.nodes[node] = self._spawn(f"rabbitmq-{node + 1}", ["rabbitmq-server"], self._env | own)
        server.wait_until(lambda: server.output().count(STARTED) > starts)


def _node_name(node: int) -> str:
    return f"bench{node + 1}@localhost"
