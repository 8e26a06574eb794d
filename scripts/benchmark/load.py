"""Runs a load generator against a cluster, and reads its report."""

import bisect
import json
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark import BenchError
from benchmark.cluster import Cluster

SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Result:
    report: dict[str, Any]
    """The generator's JSON, as docs/perf.md describes it."""
    broker_cpu_seconds: float

    @property
    def rate(self) -> float:
        return float(self.report["rate"])

    @property
    def p99_ms(self) -> float:
        return float(self.report["latency_ms"]["p99"])

    @property
    def broker_micros(self) -> float:
        return self._micros_each(self.broker_cpu_seconds)

    @property
    def generator_micros(self) -> float:
        return self._micros_each(sum(self.report["cpu"].values()))

    def _micros_each(self, seconds: float) -> float:
        return seconds * 1e6 / max(int(self.report["total"]), 1)


def perf(binary: Path, cluster: Cluster, flags: str) -> Result:
    return measure(
        [str(binary), "perf", "--json", "--quiet", f"--url={cluster.url()}", *flags.split()], cluster
    )


def measure(command: Sequence[str], cluster: Cluster) -> Result:
    samples = [(time.time(), cluster.cpu_seconds())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as generator:
        try:
            while (output := _output_if_done(generator)) is None:
                samples.append((time.time(), cluster.cpu_seconds()))
        finally:
            generator.kill()
    samples.append((time.time(), cluster.cpu_seconds()))
    if generator.returncode != 0:
        raise BenchError(f"{' '.join(command)} failed against {cluster.name}: {output[1].strip()}")
    report = json.loads(output[0])
    if report.get("doubled"):
        raise BenchError(f"{cluster.name} delivered {report['doubled']} messages twice: {' '.join(command)}")
    # Only the measured stretch counts: not the set-up, the filling of a backlog or the clean-up.
    start = report["started_at"]
    return Result(report, interpolate(samples, start + report["seconds"]) - interpolate(samples, start))


def _output_if_done(process: subprocess.Popen[str]) -> tuple[str, str] | None:
    try:
        return process.communicate(timeout=SAMPLE_SECONDS)
    except subprocess.TimeoutExpired:
        return None


def interpolate(points: Sequence[tuple[float, float]], x: float) -> float:
    """Reads the line through two or more points, which are sorted by their first part."""
    after = bisect.bisect(points, (x,), lo=1, hi=len(points) - 1)
    (x0, y0), (x1, y1) = points[after - 1], points[after]
    return y0 + (y1 - y0) * (x - x0) / (x1 - x0)
