"""What a program feels of a move, and of the loss of its server. Two daemons share the one GPU."""
from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import PATIENCE_SECONDS, Bench, BenchError, Remote, Row, compared, numbers, output_of

IONS = 32768
STEPS_FOR_A_MOVE = 1000
RESIDENT_MIB = 8192
EMULATED_RESIDENT_MIB = 256
SMALL_MIB = 16


class Job:
    """A program that runs in the background, on one of two daemons at a time."""

    def __init__(self, process: subprocess.Popen[bytes], log: Path, here: Remote, there: Remote) -> None:
        self.process, self.log, self.here, self.there = process, log, here, there

    def await_output(self, text: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while text not in self.log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"expected '{text}' in:\n{self.log.read_text()[-800:]}")
            time.sleep(0.02)

    def move(self) -> tuple[float, float]:
        """Gives the pause and the time that the whole move took, in milliseconds."""
        self.there.settle()
        control, environment = self.here.prefix[0], self.here.environment
        name = json.loads(output_of([control, "jobs", "--json"], environment))[0]["id"]
        start = time.monotonic()
        text = output_of([control, "migrate", name, "--to", self.there.name, "--json"], environment)
        self.here, self.there = self.there, self.here
        return float(json.loads(text)["pause_ms"]), 1000 * (time.monotonic() - start)

    def finish(self) -> str:
        if self.process.wait(PATIENCE_SECONDS) != 0:
            raise BenchError(f"the job failed:\n{self.log.read_text()[-800:]}")
        return self.log.read_text()

    def longest_step_ms(self) -> float:
        self.process.send_signal(signal.SIGUSR1)
        return numbers("longest step # ms", self.finish())[0]


@contextlib.contextmanager
def running(here: Remote, there: Remote, command: list[str], sign: str, **variables: str) -> Iterator[Job]:
    here.settle()
    log = here.log.with_name("job")
    with log.open("w") as file:
        process = subprocess.Popen(here.prefix + command, stdout=file, stderr=file,
                                   env={**here.environment, **variables})
    try:
        job = Job(process, log, here, there)
        job.await_output(sign)
        yield job
    finally:
        process.kill()
        process.wait()


def measure_dynamics(bench: Bench, first: Remote, second: Remote) -> list[Row]:
    command = [str(bench.build / "bin/dscuda-md"), str(IONS), str(STEPS_FOR_A_MOVE * (bench.repeats + 1))]
    plain = first.run(command)
    first.settle()
    protected = first.run(command, DSCUDA_SERVER_SPARE=second.name, DSCUDA_CP_PERIOD="1")
    with running(first, second, command, "step") as job:
        pause = statistics.median(job.move()[0] for _ in range(bench.repeats))
        moved = job.finish()
    verdicts = {re.findall(r"PASS .*", text)[0] for text in (plain, protected, moved)}
    if len(verdicts) != 1:
        raise BenchError(f"the molecular dynamics ended in different states: {sorted(verdicts)}")
    step, protected_step = (numbers("# ms per step", text)[0] for text in (plain, protected))
    return [Row("32,768 ions: pause, against a step", "ms", step, pause, "<= 20 ms", pause <= 20),
            compared("32,768 ions: a checkpoint each second", "ms a step", step, protected_step)]


def measure_resident(bench: Bench, first: Remote, second: Remote) -> list[Row]:
    size = RESIDENT_MIB if bench.gpu else EMULATED_RESIDENT_MIB
    with running(first, second, [bench.program("traveller"), "resident", str(size)], "ready") as job:
        pause, whole = (statistics.median(each) for each in zip(*(job.move() for _ in range(bench.repeats))))
        longest = job.longest_step_ms()
    target, met = ("<= 150 ms", pause <= 150) if bench.gpu else ("", None)
    return [Row(f"{size} MiB, 1% changing: pause, whole move", "ms", whole, pause, target, met),
            Row("  the program's longest step in all moves", "ms", None, longest)]


def measure_loss(bench: Bench, first: Remote, second: Remote) -> list[Row]:
    def longest_step_ms(blow: signal.Signals | None) -> float:
        second.settle()
        with running(first, second, [bench.program("traveller"), "resident", str(SMALL_MIB)], "ready",
                     DSCUDA_SERVER_SPARE=second.name, DSCUDA_CP_PERIOD="0.2") as job:
            time.sleep(0.7)
            if blow:
                server = first.only_job_server()
                os.kill(server, blow)
                job.await_output("carries on")
                with contextlib.suppress(ProcessLookupError):
                    os.kill(server, signal.SIGKILL)
            return job.longest_step_ms()

    calm = longest_step_ms(None)
    killed = statistics.median(longest_step_ms(signal.SIGKILL) for _ in range(bench.repeats))
    silent = longest_step_ms(signal.SIGSTOP)
    return [Row("longest step when the server is killed", "ms", calm, killed, "<= 1000 ms", killed <= 1000),
            Row("longest step when it falls silent", "ms", calm, silent, "<= 5000 ms", silent <= 5000)]


def measure(bench: Bench) -> list[Row]:
    first, second = bench.remote(), Remote(bench)
    rows = measure_dynamics(bench, first, second) if bench.gpu else []
    rows += measure_resident(bench, first, second) + measure_loss(bench, first, second)
    second.stop()
    return rows
