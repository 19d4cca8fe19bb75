"""What a guest costs a donor, and what the guest gets, under each way of sharing the GPU.

The donor draws on the local GPU and the guest runs through a daemon. Both get ready first, and the donor
is released when the guest's timing starts, so each is measured only while the other runs.
"""
from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from benchmarks.harness import PATIENCE_SECONDS, Bench, BenchError, Local, Remote, Row, compared, numbers

FPS = 60
LEAST_FPS = 59.5
LEAST_ON_TIME = 99
OVERLAP_SECONDS = 0.25  # By which the guest outlasts the donor.
NO_RENDERER = 3  # A donor's exit status.

DONORS = ("bilateral", "opengl")
# The arguments for a launch of over 100 ms on an H100, and for a rehearsal.
GUESTS = {
    "matrix-product": (["10240"], ["64"]),
    "jacobi": (["8192", "1", "--inner", "3000"], ["64", "1", "--inner", "10"]),
}
# The daemon's flags. A row with {blocks} is run once for each of --slice-blocks.
ARRANGEMENTS = {
    "unscheduled": ["--dedicated"],
    "fixed": ["--dedicated", "--max-slice-blocks", "{blocks}"],
}

T = TypeVar("T")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_list(name: str, kind: Callable[[str], T], allows: Callable[[T], bool], what: str,
                 default: str) -> None:
        def parse(text: str) -> list[T]:
            with contextlib.suppress(ValueError):
                values = [kind(word.strip()) for word in text.split(",")]
                if all(map(allows, values)):
                    return list(dict.fromkeys(values))
            raise argparse.ArgumentTypeError(f"expected {what} with commas between them, not '{text}'")

        group.add_argument(name, type=parse, default=default, metavar="LIST", help=f"{what} ({default})")

    def seconds(text: str) -> float:
        if not 0.1 <= float(text) <= 60:
            raise argparse.ArgumentTypeError(f"expected 0.1 to 60, not '{text}'")
        return float(text)

    group = parser.add_argument_group("the donor section, which runs every combination (with the defaults)")
    for name, known in (("--donors", DONORS), ("--guests", GUESTS), ("--arrangements", ARRANGEMENTS)):
        add_list(name, str, set(known).__contains__, f"some of {', '.join(known)}", ",".join(known))
    add_list("--frame-ms", float, lambda ms: 0.1 <= ms <= 16, "frame times from 0.1 to 16", "4,8,13")
    add_list("--slice-blocks", int, lambda blocks: 0 < blocks < 1 << 31, "slice sizes", "1024,4096,16384")
    group.add_argument("--seconds", type=seconds, default=4, help="length of each run (4)")
    group.add_argument("--rehearse", action="store_true",
                       help="try it with tiny sizes on emulated GPUs; the figures mean nothing")


@dataclasses.dataclass(frozen=True)
class Arrangement:
    name: str
    flags: tuple[str, ...]
    fixed: bool


def arrangements(options: argparse.Namespace) -> Iterator[Arrangement]:
    for name in options.arrangements:
        flags = ARRANGEMENTS[name]
        if "{blocks}" not in flags:
            yield Arrangement(name, tuple(flags), False)
            continue
        for blocks in options.slice_blocks:
            yield Arrangement(f"{name} {blocks}", tuple(flag.format(blocks=blocks) for flag in flags), True)


@dataclasses.dataclass(frozen=True)
class Donor:
    """At one load, with what it did alone."""
    name: str
    wanted_ms: float
    load: float
    frame_ms: float
    fps: float
    on_time: float


@dataclasses.dataclass
class Shared:
    fps: float
    on_time: float
    launches: float  # A second.

    def spares_donor(self) -> bool:
        return self.fps >= LEAST_FPS and self.on_time >= LEAST_ON_TIME


class Running:
    """A program in the background, whose output goes to files so that it never waits for this one."""

    def __init__(self, stack: contextlib.ExitStack, bench: Bench, place: Local, command: list[str]) -> None:
        self.command = " ".join(command)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=bench.work)))
        self.out, self.err = folder / "out", folder / "err"
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = stack.enter_context(subprocess.Popen(
                place.prefix + command, env=place.environment, stdin=subprocess.PIPE, stdout=out, stderr=err))
        stack.callback(self.process.kill)

    def notes(self) -> str:
        return self.err.read_text(errors="replace")

    def failure(self) -> BenchError:
        status = self.process.poll()
        how = "took too long" if status is None else f"exited with {status}"
        return BenchError(f"{self.command} {how}:\n{(self.out.read_text() + self.notes())[-800:]}")

    def await_note(self, note: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline and note not in self.notes():
            time.sleep(0.005)
        if note not in self.notes():
            raise self.failure()

    def release(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def finish(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            if self.process.wait(PATIENCE_SECONDS) == 0:
                return self.out.read_text()
        raise self.failure()


def launches_a_second(progress: str, seconds: float) -> float:
    """Within the first `seconds`, counting its share of the launch that was then under way."""
    ends = [float(end) for end in re.findall(r"^round \d+ ends at (\S+) s$", progress, re.MULTILINE)]
    for done, (start, end) in enumerate(zip(ends, ends[1:])):
        if end >= seconds:
            return (done + (seconds - start) / (end - start)) / seconds
    raise BenchError(f"the guest ended before the donor:\n{progress[-800:]}")


def note(text: str) -> None:
    print(f"donor: {text}", file=sys.stderr, flush=True)


class Trials:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.seconds: float = bench.options.seconds

    def medians(self, measure: Callable[[], list[float]]) -> list[float]:
        return [statistics.median(column) for column in zip(*(measure() for _ in range(self.bench.repeats)))]

    def donor_program(self, name: str) -> Path:
        return self.bench.build / f"bin/dscuda-{name}-donor"

    def start_donor(self, stack: contextlib.ExitStack, name: str, *arguments: str) -> Running:
        command = [str(self.donor_program(name)), "--json", "--fps", str(FPS), *arguments]
        if self.bench.gpu:
            return Running(stack, self.bench, self.bench.local, command)
        place = self.bench.remote() if name == "bilateral" else self.bench.local
        return Running(stack, self.bench, place, command + ["--width", "32", "--height", "32"])

    def start_guest(self, stack: contextlib.ExitStack, daemon: Remote, name: str, seconds: float) -> Running:
        sizes = GUESTS[name][0 if self.bench.gpu else 1]
        program = str(self.bench.build / f"bin/dscuda-{name}")
        return Running(stack, self.bench, daemon, [program, *sizes, "--progress", "--seconds", str(seconds)])

    def obstacle(self, name: str) -> str | None:
        """Why this donor cannot draw on the GPU that the guests use."""
        if not self.donor_program(name).exists():
            return "it was not built"
        with contextlib.ExitStack() as stack:
            donor = self.start_donor(stack, name, "--load", "1", "--seconds", "0.01")
            try:
                device = json.loads(donor.finish())["device"]
            except BenchError:
                if donor.process.poll() != NO_RENDERER:
                    raise
                return donor.notes().strip()
        # OpenGL adds to the name, as in "NVIDIA H100/PCIe/SSE2".
        return None if not self.bench.gpu or self.bench.gpu in device else f"it draws on {device}"

    def donor_alone(self, name: str, wanted_ms: float) -> Donor:
        def run() -> list[float]:
            with contextlib.ExitStack() as stack:
                donor = self.start_donor(stack, name, "--frame-ms", str(wanted_ms), "--seconds",
                                         str(self.seconds))
                (stage,) = json.loads(donor.finish())["stages"]
            return [stage["load"], stage["idle_ms"], stage["fps"], 100 * stage["on_time"]]

        donor = Donor(name, wanted_ms, *self.medians(run))
        note(f"{name} alone: frames of {donor.frame_ms:.2f} ms, {donor.fps:.1f} fps")
        return donor

    def guest_alone(self, daemon: Remote, name: str) -> float:
        def run() -> list[float]:
            with contextlib.ExitStack() as stack:
                guest = self.start_guest(stack, daemon, name, self.seconds)
                guest.finish()
                launch_ms = numbers("# ms per launch", guest.notes())[0]
            daemon.settle()
            return [1000 / launch_ms]

        return self.medians(run)[0]

    def together(self, daemon: Remote, donor: Donor, guest_name: str) -> Shared:
        def run() -> list[float]:
            with contextlib.ExitStack() as stack:
                drawing = self.start_donor(stack, donor.name, "--load", str(donor.load), "--seconds",
                                           str(self.seconds), "--wait")
                drawing.await_note("ready")
                guest = self.start_guest(stack, daemon, guest_name, self.seconds + OVERLAP_SECONDS)
                guest.await_note("round 0 ")
                drawing.release()
                frames = json.loads(drawing.finish())
                guest.finish()
                launches = launches_a_second(guest.notes(), self.seconds)
            daemon.settle()
            return [frames["fps"], 100 * frames["on_time"], launches]

        return Shared(*self.medians(run))


def frame_rows(label: str, now: Donor | Shared, alone: Donor | None = None) -> list[Row]:
    return [Row(f"{label}: frame rate", "fps", alone.fps if alone else None, now.fps, f">= {LEAST_FPS}",
                now.fps >= LEAST_FPS),
            Row(f"{label}: on time", "%", alone.on_time if alone else None, now.on_time,
                f">= {LEAST_ON_TIME}", now.on_time >= LEAST_ON_TIME)]


def sharing_rows(label: str, donor: Donor, alone: float, results: dict[Arrangement, Shared]) -> list[Row]:
    free = alone * max(0, 1 - donor.frame_ms * FPS / 1000)
    # Without the donor's targets, the largest slice would always win.
    best = max((shared.launches for way, shared in results.items() if way.fixed and shared.spares_donor()),
               default=None)
    rows = []
    for way, shared in results.items():
        name = f"{label}, {way.name}"
        rows += frame_rows(name, shared, donor)
        rows.append(compared(f"{name}: guest, to alone", "launches/s", alone, shared.launches))
        rows.append(compared(f"{name}: guest, to free share", "launches/s", free, shared.launches, least=0.8))
        if best and not way.fixed:
            rows.append(compared(f"{name}: guest, to best fixed", "launches/s", best, shared.launches,
                                 least=0.95))
    return rows


@contextlib.contextmanager
def daemon_with(bench: Bench, flags: tuple[str, ...]) -> Iterator[Remote]:
    """One at a time, so that no other daemon touches the GPU."""
    daemon = Remote(bench, sharing=flags)
    daemon.environment["DSCUDA_REPORT"] = str(daemon.report)
    yield daemon
    daemon.stop()


def measure(bench: Bench) -> list[Row]:
    options, trials = bench.options, Trials(bench)
    rows, donors = [], []
    for name in options.donors:
        if obstacle := trials.obstacle(name):
            note(f"{name} is left out: {obstacle}")
            rows.append(Row(f"{name}: cannot draw on this GPU", "", None, None))
        else:
            donors += [trials.donor_alone(name, ms) for ms in options.frame_ms]
    for donor in donors:
        label = f"{donor.name} {donor.wanted_ms:g} ms alone"
        rows += [Row(f"{label}: H", "ms", None, donor.frame_ms), *frame_rows(label, donor)]

    with daemon_with(bench, tuple(ARRANGEMENTS["unscheduled"])) as daemon:
        alone = {guest: trials.guest_alone(daemon, guest) for guest in options.guests}
    rows += [Row(f"{guest} alone: one launch", "ms", None, 1000 / rate, "> 100", rate < 10)
             for guest, rate in alone.items()]

    results: dict[tuple[Donor, str], dict[Arrangement, Shared]] = {}
    for way in arrangements(options):
        with daemon_with(bench, way.flags) as daemon:
            for guest in options.guests:
                if way.name != "unscheduled":
                    rows.append(compared(f"{guest} alone, {way.name}", "launches/s", alone[guest],
                                         trials.guest_alone(daemon, guest), least=0.97))
                if way.fixed and not daemon.last_report()["sliced_launches"]:
                    raise BenchError(f"{guest} was not sliced by '{way.name}'. Try smaller --slice-blocks.")
                for donor in donors:
                    shared = trials.together(daemon, donor, guest)
                    results.setdefault((donor, guest), {})[way] = shared
                    note(f"{donor.name} {donor.wanted_ms:g} ms + {guest}, {way.name}: {shared.fps:.1f} fps, "
                         f"{shared.on_time:.1f}% on time, guest at {shared.launches / alone[guest]:.0%}")
    for (donor, guest), ways in results.items():
        rows += sharing_rows(f"{donor.name} {donor.wanted_ms:g} ms + {guest}", donor, alone[guest], ways)
    return rows
