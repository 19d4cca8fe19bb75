"""Donors and guests that stay alive between runs, and are driven through their standard input."""
from __future__ import annotations

import json
import re
import time
from pathlib import Path

from benchmarks.donor.figures import Load, Report, commas
from benchmarks.donor.options import GUESTS
from benchmarks.driven import Driven
from benchmarks.harness import Bench, BenchError, Remote, numbers

NO_RENDERER = 3  # A donor's exit status.


class Donor(Driven):
    def __init__(self, bench: Bench, name: str) -> None:
        command = [str(self.program(bench, name))]
        command += [] if bench.gpu else ["--width", "32", "--height", "32"]
        super().__init__(bench, bench.local if bench.gpu or name == "opengl" else bench.remote(), command)

    @staticmethod
    def program(bench: Bench, name: str) -> Path:
        return bench.build / f"bin/dscuda-{name}-donor"

    def start(self) -> None:
        super().start()
        self.calibrated: set[Load] = set()
        self.reported = 0  # Bytes.

    def obstacle(self) -> str | None:
        """Why it cannot draw on the GPU that the guests use."""
        try:
            where = self.wait_ready()
        except BenchError:
            if self.process.returncode != NO_RENDERER:
                raise
            return self.notes().strip()
        # OpenGL adds to the name, as in "NVIDIA H100/PCIe/SSE2".
        return None if not self.bench.gpu or self.bench.gpu in where else f"it draws {where}"

    def begin(self, load: Load, seconds: float) -> None:
        """The first run at a load needs an idle GPU."""
        self.tell(f"--frame-ms {commas(load.frame_ms)} --fps {commas(load.fps)} --seconds {seconds}")
        self.calibrated.add(load)
        self.due = time.monotonic() + seconds

    def report(self) -> Report:
        time.sleep(max(0, self.due - time.monotonic()) if self.alive() else 0)
        with self.out.open("rb") as out:
            out.seek(self.reported)
            line = bytearray()

            def has_line() -> bool:
                line.extend(out.readline())
                return line.endswith(b"\n")

            self.wait_until(has_line)
        self.reported += len(line)
        return dict(json.loads(line))


class Guest(Driven):
    def __init__(self, bench: Bench, daemon: Remote, name: str) -> None:
        self.name = name
        sizes = GUESTS[name][0 if bench.gpu else 1]
        super().__init__(bench, daemon, [str(bench.build / f"bin/dscuda-{name}"), *sizes])

    def start(self) -> None:
        super().start()
        self.running = False
        self.resumed = 0  # Where in the notes.

    def grid(self) -> tuple[int, int]:
        """The blocks of a launch, and the GPU's multiprocessors."""
        blocks, multiprocessors = numbers("# blocks a launch, on # multi", self.wait_ready())
        return int(blocks), int(multiprocessors)

    def ends(self) -> list[float]:
        """When it was last resumed, and when each launch has ended since."""
        found = re.findall(r"^(?:started|round \d+ ends) at (\S+) s\n", self.notes()[self.resumed:], re.M)
        return [float(end) for end in found]

    def resume(self) -> None:
        if self.has_failed():
            self.start()
        self.wait_ready()
        self.resumed = len(self.notes())
        self.tell("")
        self.running = True
        # The first launch of all loads the kernel, and may have to compile it.
        self.wait_until(lambda: self.ends() and "round 1 " in self.notes())

    def pause(self) -> None:
        self.running = False
        self.tell("")
        self.wait_until(lambda: "paused\n" in self.notes()[self.resumed:])

    def ends_until(self, moment: float) -> list[float]:
        self.wait_until(lambda: self.ends()[-1] > moment)
        return self.ends()
