"""Takes one measurement at a time. Only the guests that it is of run; all others are paused."""
from __future__ import annotations

import collections
import itertools
import json
import time

from benchmarks.donor.figures import (Case, Outcome, Report, median_of, median_outcome, outcome_of,
                                      rate_beside, steady_rate)
from benchmarks.donor.nodes import Node
from benchmarks.donor.programs import Donor, Guest
from benchmarks.donor.results import GuestRun, Results, Run
from benchmarks.harness import Bench, BenchError

REST_SECONDS = 0.3  # With guests and no donor before each run, for the scheduler to return to its idle state.
DONOR_ALONE_SECONDS = 0.5
GUEST_ALONE_SECONDS = 1.5
MOST_FAILURES = 2  # Of a donor, in a row. Each costs a start and a calibration.
POLLS = (0.4, 0.6, 0.8)  # How far into each stage the daemon is asked for its estimate.


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))


class Trials:
    def __init__(self, bench: Bench, results: Results, donors: dict[str, Donor]) -> None:
        self.bench, self.results, self.donors = bench, results, donors
        self.repeats: int = bench.options.repeats or 1
        self.running: list[Guest] = []
        self.rested = 0.0  # When the next run may begin.
        self.rates: dict[tuple[str, tuple[str, ...]], list[float]] = {}  # By node and guests, with no donor.
        self.failures: collections.Counter[str] = collections.Counter()  # By donor.
        self.numbers = itertools.count(1)

    def run_only(self, guests: list[Guest]) -> None:
        for guest in self.running:
            if guest not in guests and guest.running and not guest.has_failed():
                with self.results.attempt(f"pausing {guest.name}"):
                    guest.pause()
        self.running = guests
        for guest in guests:
            if not guest.running or guest.has_failed():
                guest.resume()
                self.rested = time.monotonic() + REST_SECONDS

    def full_rate(self, guest: str) -> float:
        if ("unscheduled", (guest,)) not in self.rates:
            raise BenchError(f"the speed of {guest} alone is not known")
        return self.rates["unscheduled", (guest,)][0]

    def shares(self, names: tuple[str, ...], rates: list[float]) -> list[float]:
        return [rate / self.full_rate(name) for name, rate in zip(names, rates)]

    def donor_alone(self, case: Case) -> None:
        """Calibrates it, too."""
        self.run_only([])
        donor = self.donors[case.donor]
        if donor.has_failed():
            donor.start()
        donor.begin(case.load, min(self.bench.options.seconds, DONOR_ALONE_SECONDS))
        self.results.add(Run(case, "alone", outcome_of(donor.report(), [], [])))

    def guests_alone(self, node: Node, names: tuple[str, ...]) -> None:
        def once() -> list[float]:
            start = max(self.rested if node.paced else 0, time.monotonic())
            sleep_until(start + min(self.bench.options.seconds, GUEST_ALONE_SECONDS) * len(guests))
            for guest in guests:
                guest.wait_until(lambda: sum(end >= start for end in guest.ends()) >= 2)
            return [steady_rate(guest.ends(), start) for guest in guests]

        with self.results.attempt(f"{' + '.join(names)} with no donor, {node.name}"):
            guests = node.guests_called(names)
            self.run_only(guests)
            rates = self.rates[node.name, names] = median_of([once() for _ in range(self.repeats)])
            self.results.add_guest_run(
                GuestRun(names, node.name, [1000 / rate for rate in rates], self.shares(names, rates)))

    def trusts(self, case: Case) -> bool:
        return self.failures[case.donor] < MOST_FAILURES

    def together(self, node: Node, case: Case, seconds: float, blocks: int | None = None) -> Outcome | None:
        if not self.trusts(case):
            return None
        donor = self.donors[case.donor]
        with self.results.attempt(f"{case}, {node.name}"):
            if donor.has_failed() or case.load not in donor.calibrated:
                self.donor_alone(Case(case.donor, case.load))
            self.run_only(node.guests_called(case.guests))
            outcome = median_outcome([self.play(node, case, seconds) for _ in range(self.repeats)])
            self.results.add(Run(case, "fixed" if blocks else node.name, outcome, blocks))
            self.failures[case.donor] = 0
            return outcome
        self.failures[case.donor] += donor.has_failed()
        if not self.trusts(case):
            self.results.fail(case.donor, f"it failed {MOST_FAILURES} runs in a row, and is given up")
        return None

    def play(self, node: Node, case: Case, seconds: float) -> Outcome:
        before = self.rates.get((node.name, case.guests)) or [self.full_rate(name) for name in case.guests]
        donor, stages = self.donors[case.donor], len(case.load.fps)
        sleep_until(self.rested)
        began = time.monotonic()
        donor.begin(case.load, seconds)
        estimates = []
        try:
            for stage in range(stages if node.paced else 0):
                polled = []
                for part in POLLS:
                    sleep_until(began + (stage + part) * seconds / stages)
                    polled.append(node.estimate())
                estimates.append(median_of(polled))
        finally:
            report: Report = donor.report()  # Or the next run would take it for its own.
            self.rested = report["end_s"] + REST_SECONDS
        start, stop = report["start_s"], report["end_s"]
        ends = [guest.ends_until(stop) for guest in self.running]
        self.results.save_text(f"{next(self.numbers):03} {case} {node.name}.json", json.dumps(
            {**report, "launch_ends_s": [[end for end in each if end > start - 1] for each in ends]}))
        rates = [rate_beside(each, start, stop, alone) for each, alone in zip(ends, before)]
        return outcome_of(report, estimates, self.shares(case.guests, rates))
