"""How long a publisher on a surviving node waits when another node dies, freezes or is restarted."""

import contextlib
import itertools
import json
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

from benchmark import BenchError, markdown
from benchmark.cluster import Cluster, settle
from benchmark.compare import HERE, python_with_pika
from benchmark.leveret import Leveret
from benchmark.options import Options
from benchmark.rabbitmq import RabbitMQ

NODES = 3
PATIENCE_SECONDS = 120
HAND_BACK_SECONDS = 2
"""How long leaders may take to return to a node that is ready again."""

Times = list[list[tuple[float, float]]]
"""For each queue, when each message was sent and confirmed."""


@contextlib.contextmanager
def _probe(cluster: Cluster, victim: int) -> Iterator[Callable[[], Times]]:
    """Publishes through the node after the victim. The function waits until every queue confirms anew."""
    urls = [cluster.url((victim + step) % NODES) for step in range(1, NODES + 1)]
    arguments = json.dumps(cluster.queue_arguments(dead_letters=False))
    python = [python_with_pika(), "-Wignore::DeprecationWarning"]
    command = [*python, str(HERE / "failover_probe.py"), arguments, *urls]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as probe:

        def finish() -> Times:
            try:
                return list(json.loads(probe.communicate(f"{time.monotonic()}\n", PATIENCE_SECONDS)[0]))
            except (subprocess.TimeoutExpired, json.JSONDecodeError) as error:
                raise BenchError(f"{cluster.name} did not confirm on every queue again") from error

        try:
            if probe.stdout is None or not probe.stdout.readline():
                raise BenchError(f"{cluster.name} did not confirm on every queue before the fault")
            time.sleep(0.3)
            yield finish
        finally:
            probe.kill()


def _fail(how: signal.Signals, cluster: Cluster, run: int) -> float:
    victim = run % NODES
    with _probe(cluster, victim) as finish:
        struck = time.monotonic()
        cluster.nodes[victim].send(how)
        # A signal takes a moment, in which the victim may still confirm.
        time.sleep(0.01)
        times = finish()
    cluster.nodes[victim].kill()
    cluster.start_again(victim)
    time.sleep(HAND_BACK_SECONDS)
    return max(queue[-1][1] for queue in times) - struck


def _roll(cluster: Cluster, _run: int) -> float:
    stall = 0.0
    for victim in range(NODES):
        with _probe(cluster, victim) as finish:
            begun = time.monotonic()
            cluster.nodes[victim].stop()
            cluster.start_again(victim)
            time.sleep(HAND_BACK_SECONDS)
            pairs = (pair for queue in finish() for pair in itertools.pairwise(queue))
            stall = max(stall, *(after - before for (_, before), (_, after) in pairs if after > begun))
    return stall


@dataclass(frozen=True)
class Fault:
    title: str
    measure: Callable[[Cluster, int], float]
    limit_ms: int | None = None
    """Without one, the target is half of RabbitMQ's time."""


FAULTS = {
    "kill": Fault("SIGKILL, until every queue confirms again", partial(_fail, signal.SIGKILL)),
    "freeze": Fault("SIGSTOP, until every queue confirms again", partial(_fail, signal.SIGSTOP)),
    "rolling": Fault("Rolling restart, longest gap between confirms", _roll, limit_ms=100),
}


def compare_failovers(keys: Sequence[str], options: Options) -> None:
    clusters: list[Cluster] = [] if options.leveret_only else [RabbitMQ(NODES)]
    clusters.append(Leveret(NODES, options.binary))
    markdown.print_header(["Fault", *(cluster.name for cluster in clusters), "Target"])
    with contextlib.ExitStack() as stack:
        for cluster in clusters:
            stack.enter_context(cluster.running())
        time.sleep(HAND_BACK_SECONDS)
        for fault in (FAULTS[key] for key in keys):
            results: list[list[float]] = [[] for _ in clusters]
            for run, (cluster, own) in itertools.product(
                range(options.runs), zip(clusters, results, strict=True)
            ):
                settle(clusters)
                own.append(1000 * fault.measure(cluster, run))
            figures = [median(own) for own in results]
            cells = (f"{markdown.number(figure)} ms" for figure in figures)
            markdown.print_line([fault.title, *cells, _verdict(fault, figures)])


def _verdict(fault: Fault, figures: Sequence[float]) -> str:
    if fault.limit_ms is not None:
        return markdown.verdict(f"under {fault.limit_ms} ms", figures[-1] < fault.limit_ms)
    return markdown.verdict("half", 2 * figures[1] <= figures[0]) if len(figures) == 2 else ""
