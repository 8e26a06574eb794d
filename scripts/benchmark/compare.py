"""Runs rows on both brokers in turn, and prints the medians."""

import contextlib
import itertools
import json
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmark import load, markdown
from benchmark.cluster import Cluster, settle
from benchmark.leveret import Leveret
from benchmark.options import Options
from benchmark.rabbitmq import RabbitMQ
from benchmark.rows import Row

HERE = Path(__file__).resolve().parent


def compare(rows: Sequence[Row], options: Options) -> None:
    brokers = [Leveret.name] if options.leveret_only else [RabbitMQ.name, Leveret.name]
    judgement = [] if options.leveret_only else ["Ratio", "Target"]
    costs = [f"{name} CPU, µs each" for name in [*brokers, "Generator"]]
    markdown.print_header(["Workload", *brokers, *judgement, *costs])
    for size, group in itertools.groupby(rows, lambda row: row.nodes):
        clusters: list[Cluster] = [] if options.leveret_only else [RabbitMQ(size)]
        clusters.append(Leveret(size, options.binary))
        with contextlib.ExitStack() as stack:
            for cluster in clusters:
                stack.enter_context(cluster.running())
            for row in group:
                markdown.print_line(_cells(row, _take_turns(row, clusters, options)))


def _take_turns(row: Row, clusters: Sequence[Cluster], options: Options) -> list[list[load.Result]]:
    """A machine's speed drifts, so the brokers alternate. The one that waits stays up and idle: suspending
    it would make its nodes give each other up."""
    if not options.leveret_only:
        # Erlang loads and compiles code, and grows its heaps, on first use.
        warm_up = replace(options, seconds=options.seconds / 3, factor=options.factor / 10)
        for cluster in clusters:
            _run(row, cluster, warm_up)
    results: list[list[load.Result]] = [[] for _ in clusters]
    for _ in range(options.runs):
        for cluster, own in zip(clusters, results, strict=True):
            if options.runs > 1 or len(clusters) > 1:
                settle(clusters)
            own.append(_run(row, cluster, options))
    return results


def _run(row: Row, cluster: Cluster, options: Options) -> load.Result:
    arguments = cluster.queue_arguments(dead_letters="--ttl" in row.flags)
    if row.with_pika:
        command = [python_with_pika(), str(HERE / "pika_load.py"), cluster.url(), str(options.seconds)]
        return load.measure([*command, json.dumps(arguments)], cluster)
    flags = [row.flags, f"--consumer-url={cluster.url(row.consumer_node)}"]
    flags += [f"--queue-arg={key}={value}" for key, value in arguments.items()]
    if row.bindings:
        flags.append(f"--bindings={options.scaled(row.bindings)}")
    if row.backlog:
        flags.append(f"--publishers=0 --backlog={options.scaled(row.backlog)}")
    else:
        flags.append(f"--duration={options.seconds}")
    return load.perf(options.binary, cluster, " ".join(flags))


def python_with_pika() -> str:
    script = 'source "$1" && set_up_python && echo "$venv/bin/python"'
    command = ["bash", "-euc", script, "bash", str(HERE.parent / "setup.sh")]
    return subprocess.check_output(command, text=True).strip()


def _cells(row: Row, results: Sequence[Sequence[load.Result]]) -> list[str]:
    figures = [median(run.p99_ms if row.by_latency else run.rate for run in runs) for runs in results]
    cells = [
        row.title,
        *(markdown.number(figure) + (" ms" if row.by_latency else "/s") for figure in figures),
    ]
    if len(figures) == 2:
        theirs, ours = figures
        ratio = theirs / ours if row.by_latency else ours / theirs
        cells.append(f"{markdown.number(ratio)}x")
        cells.append(markdown.verdict(f"{row.target}x", ratio >= row.target) if row.target else "")
    cells += [markdown.number(median(run.broker_micros for run in runs)) for runs in results]
    return [*cells, markdown.number(median(run.generator_micros for run in results[-1]))]
