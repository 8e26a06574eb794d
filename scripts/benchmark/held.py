"""What an operation costs with few things held, and with a thousand times as many.

Each store gets three fresh nodes. It is timed in short rounds, each of which leaves it about as full as it
was, and the broker's own counts must show that every operation did what it was meant to.
"""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from statistics import median

from benchmark import BenchError, markdown
from benchmark.cluster import settle
from benchmark.leveret import Leveret
from benchmark.markdown import mebibytes, number, verdict
from benchmark.options import Options
from benchmark.scale import HOUR_MS, Stage

FEW, MANY = 10_000, 10_000_000
ROUNDS_PER_RUN = 10
STALL_SECONDS = 60
FILL_WINDOW = "--in-flight 10000"

Seconds = dict[str, float]
"""What a batch of each operation took."""


class Store(ABC):
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.batch = stage.options.scaled(FEW // 2)
        self.size = 0

    @abstractmethod
    def grow_to(self, size: int) -> None: ...

    @abstractmethod
    def time_round(self) -> Seconds: ...

    def publish(self, flags: str, count: int) -> float:
        return float(self.stage.perf(f"--consumers 0 --count {count} {flags}", size=16).report["seconds"])

    def expect(self, path: str, field: str, wanted: int) -> None:
        """Waits for one of the broker's counts to reach a value, for as long as the count moves."""
        last, moved_at = None, time.monotonic()
        while True:
            answer = self.stage.cluster.api("GET", path)
            count = (answer | answer.get("message_stats", {}))[field]
            if count == wanted:
                return
            if count != last:
                last, moved_at = count, time.monotonic()
            elif time.monotonic() - moved_at > STALL_SECONDS:
                raise BenchError(f"{field} of {path} stays at {count:,}, and should be {wanted:,}")
            time.sleep(0.05)


class Schedule(Store):
    """Named messages, due at random over four weeks."""

    HOLD = f"--name timers --id-header x-schedule-id --delay {24 * HOUR_MS}..{4 * 7 * 24 * HOUR_MS}"

    def grow_to(self, size: int) -> None:
        self.publish(f"{self.HOLD} --ids {self.size}..{size} {FILL_WINDOW}", size - self.size)
        self.size = size

    def time_round(self) -> Seconds:
        any_ids = f"--ids 0..{self.size}"
        same_ids = f"{any_ids} --seed {random.getrandbits(63)}"
        return {
            "Cancel by id": self._time(f"--name timers --cancel {same_ids}", self.size - self.batch),
            "Schedule under a free id": self._time(f"{self.HOLD} {same_ids}", self.size),
            "Replace by id": self._time(f"{self.HOLD} {any_ids}", self.size),
        }

    def _time(self, flags: str, held_after: int) -> float:
        seconds = self.publish(flags, self.batch)
        self.expect("exchanges/%2F/timers", "messages_delayed", held_after)
        return seconds


class Deduplication(Store):
    """Remembered headers. The queue itself keeps only its last message."""

    FLAGS = (
        "--name seen --id-header x-deduplication-header --queue-arg x-message-deduplication=true"
        f" --queue-arg x-cache-ttl={24 * HOUR_MS} --queue-arg x-max-length=1"
    )
    QUEUE = "queues/%2F/seen.0"

    def grow_to(self, size: int) -> None:
        # Headers cannot be forgotten one by one, so it starts from a new queue.
        if self.size:
            self.stage.cluster.api("DELETE", self.QUEUE)
        self.publish(f"{self.FLAGS} --ids 0..{size} {FILL_WINDOW}", size)
        self.size, self._remembered, self._repeats = size, size, 0

    def time_round(self) -> Seconds:
        if self._remembered + self.batch > 1.5 * self.size:
            self.grow_to(self.size)
        known, end = self._remembered, self._remembered + self.batch
        seconds = {
            "Drop a repeat": self.publish(f"{self.FLAGS} --ids 0..{known}", self.batch),
            "Accept a new header": self.publish(f"{self.FLAGS} --ids {known}..{end}", self.batch),
        }
        self._remembered, self._repeats = end, self._repeats + self.batch
        self.expect(self.QUEUE, "deduplicate", self._repeats)
        return seconds


class DeadLetters(Store):
    """Messages that have expired into one queue. They go to a `target`: at home they would die again."""

    QUEUE, TARGET = "queues/%2F/dead.0", "queues/%2F/revived"

    def grow_to(self, size: int) -> None:
        self.publish(f"--name dead --ttl 0 {FILL_WINDOW}", size - self.size)
        self.expect(self.QUEUE, "messages", size)
        self.size = size

    def time_round(self) -> Seconds:
        api = self.stage.cluster.api
        api("PUT", self.TARGET, {})
        start = time.monotonic()
        api("POST", f"{self.QUEUE}/redrive", {"count": self.batch, "target": "revived"})
        self.expect(self.TARGET, "messages", self.batch)
        seconds = time.monotonic() - start
        api("DELETE", self.TARGET)
        self.size -= self.batch
        self.grow_to(self.size + self.batch)
        return {"Redrive": seconds}


STORES: dict[str, type[Store]] = {
    "schedule": Schedule,
    "deduplication": Deduplication,
    "redrive": DeadLetters,
}


def compare_sizes(keys: Sequence[str], options: Options) -> None:
    sizes = [options.scaled(FEW), max(options.scaled(MANY), 2)]
    markdown.print_header(["Store", "Measure", *(f"{size:,} held" for size in sizes), "Ratio", "Target"])
    for key in keys:
        with Leveret(3, options.binary).running() as cluster:
            store = STORES[key](Stage(cluster, options))
            few, many = (_micros_each(store, size) for size in sizes)
            for operation in few:
                ratio = many[operation] / few[operation]
                costs = (f"{number(micros[operation])} µs" for micros in (few, many))
                markdown.print_line([key, operation, *costs, f"{ratio:.2f}", verdict("2", ratio <= 2)])
            peak = mebibytes(cluster.peak_resident_bytes())
            markdown.print_line([key, "Peak resident memory of a node", "", peak, "", ""])


def _micros_each(store: Store, size: int) -> dict[str, float]:
    """A run adds its rounds up, so that a pause which only some of them meet still counts."""
    options = store.stage.options
    store.grow_to(size)
    settle([store.stage.cluster])
    operations = list(store.time_round())  # A warm-up.
    rounds = min(options.scaled(ROUNDS_PER_RUN), ROUNDS_PER_RUN)
    runs = [[store.time_round() for _ in range(rounds)] for _ in range(options.runs)]
    return {
        operation: median(sum(seconds[operation] for seconds in run) for run in runs)
        * 1e6
        / (rounds * store.batch)
        for operation in operations
    }
