"""Plays seeded random AMQP operations against Leveret and RabbitMQ, and compares what clients see."""

import argparse
import signal
import sys
from pathlib import Path

from benchmark import BenchError
from benchmark.leveret import Leveret
from benchmark.rabbitmq import RabbitMQ
from comparison.referee import Referee
from comparison.steps import generate


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/differential", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=200, help="how many seeds to play")
    parser.add_argument("--steps", type=int, default=60, help="random steps for each seed")
    parser.add_argument("--nodes", type=int, default=1, help="the size of Leveret's cluster")
    parser.add_argument("--shrink-seconds", type=float, default=60, help="time spent on shrinking a mismatch")
    parser.add_argument(
        "--binary", type=Path, required=True, help="the script passes $LEVERET_BINARY or a build"
    )
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    # Unwinding stops the brokers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with Leveret(options.nodes, options.binary).running() as leveret, RabbitMQ(1).running() as rabbitmq:
        referee = Referee(leveret.amqp_ports[0], rabbitmq.amqp_ports[0])
        for seed in range(options.seed, options.seed + options.seeds):
            print(f"seed {seed}", flush=True)
            if mismatch := referee.play(generate(seed, options.steps)):
                print(referee.shrink(mismatch, options.shrink_seconds))
                print(f"To repeat it: scripts/differential --seed {seed} --seeds 1 --steps {options.steps}")
                return 1
    print(f"The brokers agree on {options.seeds} seeds.")
    return 0


try:
    sys.exit(main())
except BenchError as error:
    sys.exit(str(error))
