"""The modules behind `scripts/bench`."""


class BenchError(Exception):
    """A broker or a run failed, so there is no figure to report."""
