"""Child processes, and what Linux tells about them."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from benchmark import BenchError

START_SECONDS = 120

# Below the ephemeral range, so that no outgoing connection takes a port while its node is down.
_untried_ports = iter(random.sample(range(20_000, 32_000), 12_000))


def free_port() -> int:
    for port in _untried_ports:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise BenchError("no free port")


class Server:
    """A process in a group of its own, with its output in a file."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], log: Path) -> None:
        self.log = log
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def check_alive(self) -> None:
        if (status := self._process.poll()) is not None:
            raise BenchError(f"{self.log.stem} exited with status {status}:\n{self.output()[-2000:]}")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            self.check_alive()
            if time.monotonic() > deadline:
                raise BenchError(
                    f"{self.log.stem} is not ready after {START_SECONDS} s:\n{self.output()[-2000:]}"
                )
            time.sleep(0.02)

    def send(self, how: signal.Signals) -> None:
        self.check_alive()
        self._process.send_signal(how)

    def stop(self) -> None:
        self.send(signal.SIGTERM)
        try:
            self._process.wait(START_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise BenchError(f"{self.log.stem} has not stopped after {START_SECONDS} s") from error

    def kill(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def cpu_seconds(self) -> float:
        fields = self._proc("stat").rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_resident_bytes(self) -> int:
        return self._number("status", "VmHWM") * 1024

    def written_bytes(self) -> int:
        return self._number("io", "write_bytes")

    def _number(self, file: str, key: str) -> int:
        return int(self._proc(file).partition(f"\n{key}:")[2].split()[0])

    def _proc(self, file: str) -> str:
        self.check_alive()
        return Path(f"/proc/{self._process.pid}/{file}").read_text()
