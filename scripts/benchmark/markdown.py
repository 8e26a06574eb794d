"""Tables, printed a line at a time so that a long run shows its progress."""

from collections.abc import Iterable, Sequence


def print_header(columns: Sequence[str]) -> None:
    print()
    print_line(columns)
    print_line("---" for _ in columns)


def print_line(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def number(value: float) -> str:
    """Three digits or so: the runs differ by more than that."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def mebibytes(size: int) -> str:
    return f"{size / 2**20:,.0f} MiB"


def verdict(target: str, met: bool) -> str:
    return target if met else f"{target} (missed)"
