"""PyTorch's training and generation, beside the local GPU."""
from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from benchmarks.delay import DelayProxy
from benchmarks.harness import (PATIENCE_SECONDS, Bench, BenchError, Local, Remote, Row, compared, numbers,
                                output_of)


@dataclasses.dataclass
class Model:
    title: str
    unit: str
    steps: int
    least: float | None
    least_with_delay: float | None


MODELS = {
    "resnet50": Model("ResNet-50, batch 64", "step", 40, 0.95, 0.9),
    "gpt2": Model("GPT-2, 8 x 1024 tokens, bf16", "step", 25, 0.95, 0.9),
    "generation": Model("GPT-2 generation", "token", 4, 0.85, None),
}
REHEARSAL = {"rehearsal": Model("A toy, on an emulated GPU", "step", 20, None, None)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the frameworks section")
    group.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS), help="default: all")
    group.add_argument("--delay-ms", type=float, default=1,
                       help="round-trip delay for further training runs, or 0 for none (default: 1)")
    group.add_argument("--python", default=sys.executable,
                       help="an interpreter that has torch, torchvision and transformers (default: this one)")


class Worker:
    """A model in a process of its own, which is timed whenever its turn comes. Starting one takes far longer
    than that, so all start at once."""

    def __init__(self, bench: Bench, place: Local, model: str, **variables: str) -> None:
        folder = Path(tempfile.mkdtemp(dir=bench.work))
        variables["DSCUDA_REPORT"] = str(folder / "report.json") if isinstance(place, Remote) else ""
        script = str(bench.build / "tests/frameworks/cases/speed.py")
        self.model, self.log, self.turns = model, folder / "log", 0
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*place.prefix, bench.options.python, "-B", script, model],
                                            env={**place.environment, **variables}, stdin=subprocess.PIPE,
                                            stdout=log, stderr=log, bufsize=0)
        bench.cleanup.callback(self.stop)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def await_line(self, ending: str, count: int = 1) -> str:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            status, text = self.process.poll(), self.log.read_text(errors="replace")
            if len(lines := re.findall(rf"^.*{ending}$", text, re.MULTILINE)) >= count:
                return str(lines[count - 1])
            if status is not None or time.monotonic() > deadline:
                how = "gave no answer" if status is None else f"exited with {status}"
                raise BenchError(f"{self.model} {how}:\n{text[-800:]}")
            time.sleep(0.05)

    def take_turn(self, steps: int) -> list[float]:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(f"{steps}\n".encode())
        self.turns += 1
        return numbers("# a second, each with # waits and #", self.await_line("round trips", self.turns))


def rows_of(bench: Bench, workers: dict[str, Worker], model: Model) -> list[Row]:
    turns: dict[str, list[list[float]]] = {"local": [], "near": [], "far": []}
    for _ in range(bench.repeats):
        for place, worker in workers.items():
            turns[place].append(worker.take_turn(model.steps))
    local, near, far = ([turn[0] for turn in taken] for taken in turns.values())
    waits, trips = (statistics.median(turn[column] for turn in turns["near"]) for column in (1, 2))

    def speed(title: str, rates: list[float], least: float | None) -> Row:
        unit, rate = f"{model.unit}s/s", statistics.median(rates)
        if not local:
            return Row(title, unit, None, rate)
        return compared(title, unit, statistics.median(local), rate, least=least)

    rows = [speed(model.title, near, model.least)]
    if far:
        target = model.least_with_delay if bench.options.delay_ms <= 1 else None
        rows.append(speed(f"  with {bench.options.delay_ms:g} ms of delay", far, target))
    return rows + [compared("  its own waits, and round trips", f"per {model.unit}", round(waits, 1),
                            round(trips, 1), most=1)]


def measure(bench: Bench) -> list[Row]:
    python, delay_ms = bench.options.python, bench.options.delay_ms
    if not 0 <= delay_ms <= 1000:
        raise BenchError("--delay-ms must be from 0 to 1000")
    libraries = output_of([python, "-B", str(bench.build / "tests/frameworks/wheels.py")]).strip()
    with mock.patch.dict(os.environ, LD_LIBRARY_PATH=libraries):
        remote = Remote(bench)
    remote.environment["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
    delayed = None
    if delay_ms:
        proxy = DelayProxy(int(numbers("@#:", remote.name)[0]), delay_ms / 1000)
        bench.cleanup.callback(proxy.close)
        delayed = f"127.0.0.1@{proxy.port}:0"
    models = {name: MODELS[name] for name in bench.options.models} if bench.gpu else REHEARSAL
    workers = {name: {"near": Worker(bench, remote, name)} for name in models}
    for name, places in workers.items():
        if bench.gpu:
            places["local"] = Worker(bench, bench.local, name)
        if delayed and models[name].unit == "step":
            places["far"] = Worker(bench, remote, name, DSCUDA_SERVER=delayed)
    for places in workers.values():
        for worker in places.values():
            with contextlib.suppress(BenchError):  # Its first turn tells of it.
                worker.await_line("ready")
    rows = []
    for name, places in workers.items():
        try:
            rows += rows_of(bench, places, models[name])
        except BenchError as error:
            bench.failures.append(str(error))
        for worker in places.values():
            worker.stop()
    return rows


def lacks(bench: Bench) -> str | None:
    """What keeps the section from running."""
    probe = "import importlib.util as u; print(*[n for n in {} if not u.find_spec(n)], sep=', ')"
    packages = ["torch", "torchvision", "transformers"] if bench.gpu else ["torch"]
    if not shutil.which(bench.options.python):
        return f"the interpreter {bench.options.python}"
    return output_of([bench.options.python, "-c", probe.format(packages)]).strip() or None
