"""PyTorch's training and generation, beside the local GPU."""
from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
import re
import shutil
import statistics
import sys
from unittest import mock

from benchmarks.delay import DelayProxy
from benchmarks.driven import Driven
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


class Worker(Driven):
    """A model in a process of its own, which is timed whenever its turn comes. Starting one takes far longer
    than that, so all start at once."""

    patience_seconds = PATIENCE_SECONDS

    def __init__(self, bench: Bench, place: Local, model: str, **variables: str) -> None:
        script = str(bench.build / "tests/frameworks/cases/speed.py")
        super().__init__(bench, place, [bench.options.python, "-B", script, model], **variables)

    def answers(self) -> list[str]:
        return re.findall(r"^.*round trips$", self.out.read_text(errors="replace"), re.MULTILINE)

    def take_turn(self, steps: int) -> list[float]:
        earlier = len(self.answers())
        self.tell(str(steps))
        self.wait_until(lambda: len(self.answers()) > earlier)
        return numbers("# a second, each with # waits and #", self.answers()[-1])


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
            places["local"] = Worker(bench, bench.local, name, DSCUDA_REPORT="")
        if delayed and models[name].unit == "step":
            places["far"] = Worker(bench, remote, name, DSCUDA_SERVER=delayed)
    for places in workers.values():
        for worker in places.values():
            with contextlib.suppress(BenchError):  # Its first turn tells of it.
                worker.wait_ready()
    rows = []
    for name, places in workers.items():
        try:
            rows += rows_of(bench, places, models[name])
        except BenchError as error:
            bench.failures.append(str(error))
        for worker in places.values():
            worker.kill()
    return rows


def lacks(bench: Bench) -> str | None:
    """What keeps the section from running."""
    probe = "import importlib.util as u; print(*[n for n in {} if not u.find_spec(n)], sep=', ')"
    packages = ["torch", "torchvision", "transformers"] if bench.gpu else ["torch"]
    if not shutil.which(bench.options.python):
        return f"the interpreter {bench.options.python}"
    return output_of([bench.options.python, "-c", probe.format(packages)]).strip() or None
