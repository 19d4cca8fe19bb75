"""Keeps the results, and says and saves each as it comes, so that a run that is cut off loses nothing."""
from __future__ import annotations

import contextlib
import dataclasses
import json
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.donor.figures import Case, Outcome
from benchmarks.harness import Bench, BenchError

JSON_VERSION = 1


@dataclasses.dataclass
class Run:
    case: Case
    arrangement: str  # Or "alone", for a donor with no guest.
    outcome: Outcome
    slice_blocks: int | None = None

    def __str__(self) -> str:
        return f"{self.case}, {self.arrangement}" + (f" {self.slice_blocks}" if self.slice_blocks else "")


@dataclasses.dataclass
class GuestRun:
    """With no donor."""
    guests: tuple[str, ...]
    arrangement: str
    launch_ms: list[float]
    shares: list[float]

    def __str__(self) -> str:
        return f"{' + '.join(self.guests)} with no donor, {self.arrangement}"


def percentages(shares: list[float]) -> str:
    return " + ".join(f"{share:.1%}" for share in shares)


def summary(outcome: Outcome) -> str:
    def listed(values: list[float] | list[float | None]) -> str:
        return ",".join("?" if value is None else f"{value:.2f}" for value in values)

    parts = [f"{outcome.fps:.1f} fps", f"{outcome.on_time:.1f}% on time",
             f"frames end at {outcome.seen_median_ms:.2f} ms (p99 {outcome.seen_p99_ms:.2f})",
             f"H {listed(outcome.idle_ms)}"]
    if any(outcome.estimated_ms):
        parts[-1] += f" (estimate {listed(outcome.estimated_ms)} at {listed(outcome.estimated_fps)} fps)"
    if outcome.shares:
        parts.append(f"guest {percentages(outcome.shares)}")
        if outcome.free_share:
            parts[-1] += f" ({outcome.share / outcome.free_share:.1%} of the free share)"
    return ", ".join(parts)


class Results:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.folder: Path | None = bench.options.save
        self.began = time.monotonic()
        self.runs: list[Run] = []
        self.guest_runs: list[GuestRun] = []
        self.left_out: dict[str, str] = {}  # Donors, and why.
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
        self.save()

    def note(self, text: str) -> None:
        print(f"donor [{time.monotonic() - self.began:3.0f} s] {text}", file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def attempt(self, what: object) -> Iterator[None]:
        try:
            yield
        except (BenchError, OSError, ValueError) as error:
            self.fail(what, error)

    def fail(self, what: object, cause: object) -> None:
        self.bench.failures.append(f"{what}: {cause}")
        self.note(f"{what}: FAILED: {cause}")
        self.save()

    def add(self, run: Run) -> None:
        self.runs.append(run)
        verdict = ", spares the donor" if run.outcome.spares_donor() else ", too large"
        self.note(f"{run}: {summary(run.outcome)}{verdict if run.slice_blocks else ''}")
        self.save()

    def add_guest_run(self, run: GuestRun) -> None:
        self.guest_runs.append(run)
        times = " and ".join(f"{ms:.1f}" for ms in run.launch_ms)
        self.note(f"{run}: {times} ms a launch, {percentages(run.shares)}")
        self.save()

    def save(self) -> None:
        runs = [{"donor": run.case.donor, "frame_ms": run.case.load.frame_ms, "wanted_fps": run.case.load.fps,
                 "guests": run.case.guests, "arrangement": run.arrangement, "slice_blocks": run.slice_blocks,
                 **dataclasses.asdict(run.outcome)} for run in self.runs]
        self.save_text("results.json", json.dumps(
            {"version": JSON_VERSION, "gpu": self.bench.gpu, "runs": runs,
             "guest_runs": [dataclasses.asdict(run) for run in self.guest_runs], "left_out": self.left_out,
             "failures": self.bench.failures}, indent=1))

    def save_text(self, name: str, text: str) -> None:
        if self.folder:
            draft = self.folder / "draft"
            draft.write_text(text)
            draft.replace(self.folder / re.sub(r"[^\w.]+", "-", name))
