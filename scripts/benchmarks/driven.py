"""A program that stays alive between runs, and is driven through its standard input."""
from __future__ import annotations

import contextlib
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import Bench, BenchError, Local


class Driven:
    """Its output goes to files, so that it never waits for this program."""

    patience_seconds = 30

    def __init__(self, bench: Bench, place: Local, command: list[str], **variables: str) -> None:
        self.bench, self.place, self.command = bench, place, [*command, "--driven"]
        self.variables = variables
        self.start()

    def start(self) -> None:
        folder = Path(tempfile.mkdtemp(dir=self.bench.work))
        self.out, self.err, self.job_report = folder / "out", folder / "err", folder / "report.json"
        environment = {**self.place.environment, "DSCUDA_REPORT": str(self.job_report), **self.variables}
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen(self.place.prefix + self.command, env=environment, bufsize=0,
                                            stdin=subprocess.PIPE, stdout=out, stderr=err)
        self.bench.cleanup.callback(self.kill)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def alive(self) -> bool:
        return self.process.poll() is None

    def has_failed(self) -> bool:
        """And that has been told already."""
        return self.process.returncode is not None

    def notes(self) -> str:
        return self.err.read_text(errors="replace")

    def failure(self) -> BenchError:
        """Also ends the program, which must not go on to disturb other runs."""
        how = "took too long" if self.alive() else f"exited with {self.process.returncode}"
        self.kill()
        said = self.notes()[-500:] + self.out.read_text(errors="replace")[-200:]
        return BenchError(f"{' '.join(self.command)} {how}:\n{said}")

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + self.patience_seconds
        while not condition():
            if not self.alive() or time.monotonic() > deadline:
                raise self.failure()
            time.sleep(0.005)

    def wait_ready(self) -> str:
        self.wait_until(lambda: re.search(r"^ready: .*\n", self.notes(), re.MULTILINE))
        return self.notes().partition("ready: ")[2].partition("\n")[0]

    def tell(self, line: str) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # The wait for its answer says why.
            self.process.stdin.write(f"{line}\n".encode())

    def finish(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            if self.process.wait(self.patience_seconds) == 0:
                return
        raise self.failure()
