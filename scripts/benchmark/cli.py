"""The command line of `scripts/bench`."""

import argparse
import math
import os
import signal
import subprocess
import sys
from pathlib import Path

from benchmark import BenchError, failover, held, rabbitmq
from benchmark.compare import compare
from benchmark.options import Options
from benchmark.rows import TABLE, WIDE
from benchmark.scale import SCENARIOS, run_scenarios

ROOT = Path(__file__).resolve().parents[2]
SETS = {
    "table": [row.key for row in TABLE],
    "wide": [row.key for row in WIDE],
    "scale": list(SCENARIOS),
    "held": list(held.STORES),
    "failover": list(failover.FAULTS),
}


def main() -> None:
    parser = _parser()
    args = parser.parse_args()
    keys = {key for name in args.rows for key in SETS.get(name, [name])}
    if unknown := keys.difference(*SETS.values()):
        parser.error(f"unknown rows: {', '.join(sorted(unknown))}; --help lists them")
    if not all(0 < value < math.inf for value in (args.runs, args.seconds, args.factor)):
        parser.error("--runs, --seconds and --factor must be above 0")
    # The brokers are in sessions of their own, so they stop only if this process unwinds.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        binary = args.binary.resolve() if args.binary else _build()
        _run(keys, Options(binary, args.runs, args.seconds, args.factor, args.leveret_only))
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=f"Measures Leveret beside RabbitMQ {rabbitmq.VERSION}, and prints Markdown.\n"
        "The brokers keep their data under $TMPDIR, which must be on a real disk.",
        epilog="\n".join(f"{name}: {' '.join(keys)}" for name, keys in SETS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", default=["table"], help="sets or rows from below (default: table)")
    parser.add_argument("--runs", type=int, default=3, help="runs behind each median (default: 3)")
    parser.add_argument("--seconds", type=float, default=3, help="length of a run (default: 3)")
    parser.add_argument(
        "--factor", type=float, default=1, help="scales backlogs and other counts (default: 1)"
    )
    parser.add_argument("--binary", type=Path, help="the leveret to run (default: build a release)")
    parser.add_argument("--leveret-only", action="store_true", help="leave RabbitMQ out")
    return parser


def _build() -> Path:
    subprocess.run([ROOT / "scripts" / "build"], stdout=sys.stderr, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "leveret"


def _run(keys: set[str], options: Options) -> None:
    cores = len(os.sched_getaffinity(0))
    print(
        f"{cores} cores; medians of {options.runs} runs of {options.seconds:g} s; factor {options.factor:g}."
    )
    for rows in (TABLE, WIDE):
        if chosen := [row for row in rows if row.key in keys]:
            compare(chosen, options)
    if scenarios := [key for key in SCENARIOS if key in keys]:
        run_scenarios(scenarios, options)
    if stores := [key for key in held.STORES if key in keys]:
        held.compare_sizes(stores, options)
    if faults := [key for key in failover.FAULTS if key in keys]:
        failover.compare_failovers(faults, options)
