"""Leveret alone under large numbers of things. Each scenario gets three fresh nodes."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from benchmark import load, markdown
from benchmark.leveret import Leveret
from benchmark.markdown import mebibytes, number, verdict
from benchmark.options import Options

HOUR_MS = 3_600_000
MEMORY_LIMIT = 512 * 2**20

Findings = Iterator[tuple[str, str, str]]
"""What was measured, the figure, and the target."""


@dataclass(frozen=True)
class Stage:
    cluster: Leveret
    options: Options

    def perf(self, flags: str, size: int = 256) -> load.Result:
        return load.perf(self.options.binary, self.cluster, f"--size {size} {flags}")


def delayed(stage: Stage) -> Findings:
    count = stage.options.scaled(10_000_000)
    fill = stage.perf(f"--name later --consumers 0 --count {count} --delay {HOUR_MS}..{4 * 7 * 24 * HOUR_MS}")
    yield f"Accepting {count:,} delayed messages, by fifths", _rates_by_fifths(fill), "does not fall"
    yield from _punctuality(stage)


def backlog(stage: Stage) -> Findings:
    count = stage.options.scaled(10_000_000)
    fill = stage.perf(f"--name backlog --consumers 0 --count {count}")
    yield f"Accepting a backlog of {count:,}, by fifths", _rates_by_fifths(fill), ""
    full = stage.cluster.disk_bytes()
    seconds = stage.cluster.restart(2)
    yield "A killed node is ready again after", f"{number(seconds)} s", verdict("5 s", seconds <= 5)

    drain = stage.perf(f"--name backlog --keep --count {count // 4}")
    yield "Publishing while it drains", f"{number(drain.report['publish_rate'])}/s", "still fast"
    yield "Draining", f"{number(drain.rate)}/s", ""
    lost = count + count // 4 - drain.report["total"]
    yield "Lost", f"{lost:,}", verdict("0", lost == 0)

    drained = time.monotonic()
    while (left := stage.cluster.disk_bytes()) > full / 10:
        if time.monotonic() - drained > 120 * min(stage.options.factor, 1):
            break
        time.sleep(0.2)
    figure = f"{mebibytes(full)}, then {mebibytes(left)} after {time.monotonic() - drained:.0f} s"
    yield "Disk of a node, full and drained", figure, "given back"


def queues(stage: Stage) -> Findings:
    count, start = stage.options.scaled(100_000), time.monotonic()
    stage.perf(f"--name many --consumers 0 --queues {count} --count {count}")
    yield f"Declaring {count:,} queues, with a message for each", f"{number(time.monotonic() - start)} s", ""
    time.sleep(stage.options.seconds)
    window, nodes = 3 * stage.options.seconds, stage.cluster.nodes.values()
    before = [node.cpu_seconds() for node in nodes]
    time.sleep(window)
    cores = max(node.cpu_seconds() - used for node, used in zip(nodes, before, strict=True)) / window
    yield "Idle CPU of the busiest node", f"{cores:.1%} of a core", verdict("under 5%", cores < 0.05)
    yield from _punctuality(stage)


def connections(stage: Stage) -> Findings:
    count = stage.options.scaled(10_000)
    run = stage.perf(f"--idle-connections {count} --duration {stage.options.seconds}")
    yield f"Rate beside {count:,} idle connections to one node", f"{number(run.rate)}/s", ""


def bindings(stage: Stage) -> Findings:
    count, flags = stage.options.scaled(100_000), f"--exchange topic --duration {stage.options.seconds}"
    stage.perf(f"{flags} --name many --keep --bindings {count - 1} --count 0")
    # A later run with the same name finds the bindings there.
    turns = [
        (stage.perf(f"{flags} --bindings 9").rate, stage.perf(f"{flags} --name many --keep").rate)
        for _ in range(stage.options.runs)
    ]
    few, many = (median(rates) for rates in zip(*turns, strict=True))
    figure = f"{number(many)}/s against {number(few)}/s"
    yield f"{count:,} topic bindings against 10", figure, verdict("half", many >= few / 2)


def fanout(stage: Stage) -> Findings:
    count, size, nodes = stage.options.scaled(5000), 16_384, stage.cluster.nodes.values()
    flags = "--name wide --keep --exchange fanout --queues 100 --in-flight 50"
    stage.perf(f"{flags} --count 0")
    before = sum(node.written_bytes() for node in nodes)
    run = stage.perf(f"{flags} --count {count}", size)
    copies = (sum(node.written_bytes() for node in nodes) - before) / (len(nodes) * count * size)
    yield "Deliveries of 16 KiB to 100 queues", f"{number(run.rate)}/s", ""
    yield "Copies of a body that a node writes to disk", number(copies), "far below 100"


SCENARIOS: dict[str, Callable[[Stage], Findings]] = {
    "delayed": delayed,
    "backlog": backlog,
    "queues": queues,
    "connections": connections,
    "bindings": bindings,
    "wide-fanout": fanout,
}


def run_scenarios(keys: Sequence[str], options: Options) -> None:
    markdown.print_header(["Scenario", "Measure", "Leveret", "Target"])
    for key in keys:
        with Leveret(3, options.binary).running() as cluster:
            for finding in SCENARIOS[key](Stage(cluster, options)):
                markdown.print_line([key, *finding])
            peak = cluster.peak_resident_bytes()
            target = verdict(mebibytes(MEMORY_LIMIT), peak <= MEMORY_LIMIT)
            markdown.print_line([key, "Peak resident memory of a node", mebibytes(peak), target])


def _punctuality(stage: Stage) -> Findings:
    longest_ms = round(min(stage.options.seconds, 3) * 1000)
    run = stage.perf(f"--rate 5000 --delay 1..{longest_ms} --duration {3 * stage.options.seconds}")
    early, what = run.report["early"], f"Beside them, 5,000/s with delays of up to {longest_ms:,} ms"
    yield f"{what}: early", f"{early:,}", verdict("0", early == 0)
    yield f"{what}: late at p99", f"{number(run.p99_ms)} ms", verdict("20 ms", run.p99_ms <= 20)


def _rates_by_fifths(run: load.Result) -> str:
    total = run.report["confirmed"]
    times = {sample["confirmed"]: sample["seconds"] for sample in run.report["timeline"]}
    progress = sorted((times | {0: 0.0, total: run.report["seconds"]}).items())
    marks = [load.interpolate(progress, total * fifth / 5) for fifth in range(6)]
    return ", ".join(f"{number(total / 5 / (end - start))}/s" for start, end in pairwise(marks))
