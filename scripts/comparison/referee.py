"""Plays steps against both brokers in lockstep, and shrinks a sequence on which they disagree."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from comparison.player import Player, View
from comparison.steps import Step
from comparison.wire import Method

# Deliveries and dead letters follow a method in their own time, so a difference counts only if it lasts.
AGREEMENT_SECONDS = 2


@dataclass(frozen=True)
class Mismatch:
    steps: list[Step]
    request: Method
    leveret: View
    rabbitmq: View

    def places(self) -> list[str]:
        places = sorted(self.leveret | self.rabbitmq)
        return [place for place in places if self.leveret.get(place) != self.rabbitmq.get(place)]

    def __str__(self) -> str:
        lines = [*map(str, self.steps), f"After {self.request.name}, the brokers differ."]
        for place in self.places():
            lines.append(f"  {place}:")
            for broker, view in ("Leveret ", self.leveret), ("RabbitMQ", self.rabbitmq):
                lines += [f"    {broker} {seen}" for seen in view.get(place, ["nothing"])]
        return "\n".join(lines)


@dataclass(frozen=True)
class Referee:
    leveret_port: int
    rabbitmq_port: int

    def play(self, steps: Sequence[Step]) -> Mismatch | None:
        players = [Player(self.leveret_port), Player(self.rabbitmq_port)]
        try:
            for index, step in enumerate(steps):
                for request in step.methods:
                    for player in players:
                        player.play(step.client, request)
                    leveret, rabbitmq = _settled_views(players, request)
                    if leveret != rabbitmq:
                        return Mismatch(list(steps[: index + 1]), request, leveret, rabbitmq)
            return None
        finally:
            for player in players:
                player.clear()

    def shrink(self, mismatch: Mismatch, seconds: float) -> Mismatch:
        """Drops ever smaller runs of steps, for as long as the brokers still differ in the same way."""
        deadline, size = time.monotonic() + seconds, len(mismatch.steps)
        while size := size // 2:
            end = len(mismatch.steps) - 1
            while end > 0 and time.monotonic() < deadline:
                start = max(0, end - size)
                found = self.play(mismatch.steps[:start] + mismatch.steps[end:])
                if found and (found.request, found.places()) == (mismatch.request, mismatch.places()):
                    mismatch = found
                end = min(start, len(mismatch.steps) - 1)
        return mismatch


def _settled_views(players: list[Player], request: Method) -> list[View]:
    """Looks until the brokers agree and have stopped changing."""
    deadline = time.monotonic() + AGREEMENT_SECONDS
    views = [player.look() for player in players]
    is_over = request.name.endswith(("Declare", "Bind", "Unbind", "Select", "Qos", "Purge", "Rollback"))
    while not (is_over and views[0] == views[1]):
        earlier, views = views, [player.look() for player in players]
        is_over = views == earlier
        if views[0] != views[1]:
            if is_over and time.monotonic() > deadline:
                break
            time.sleep(0.01)
    return views
