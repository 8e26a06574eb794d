"""What the user asked for."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    binary: Path
    runs: int
    seconds: float
    factor: float
    leveret_only: bool

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.factor))
