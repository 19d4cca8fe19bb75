"""Which runs are made, and in what order: those that the targets are about come first."""
from __future__ import annotations

from benchmarks.donor.figures import FPS, Case, Load
from benchmarks.donor.nodes import Node, started
from benchmarks.donor.options import chosen_extras
from benchmarks.donor.programs import Donor
from benchmarks.donor.results import Results
from benchmarks.donor.search import Launch, next_size
from benchmarks.donor.table import FLOOR_FPS, rows_of
from benchmarks.donor.trials import Trials
from benchmarks.harness import Bench, Row

FLAGS = {
    "unscheduled": ("--dedicated",),
    "scheduled": (),
    "plain": ("--pacing", "plain"),
    "v2": ("--policy", "v2"),
    "v3": ("--policy", "v3", "--min-fps", str(FLOOR_FPS)),
}
STAGES = Load((4, 13, 8), (60, 60, 30))
PAIR_LOAD = Load((8,))
POLICY_LOAD = Load((13,))


def open_donors(bench: Bench, results: Results) -> dict[str, Donor]:
    donors = {}
    for name in bench.options.donors:
        if Donor.program(bench, name).exists():
            donors[name] = Donor(bench, name)
        else:
            results.left_out[name] = "it was not built"
    usable = {}
    for name, donor in donors.items():
        with results.attempt(name):
            if obstacle := donor.obstacle():
                results.left_out[name] = obstacle
                donor.kill()
            else:
                usable[name] = donor
    for name, obstacle in results.left_out.items():
        results.note(f"{name} is left out: {obstacle}")
    return usable


class Section:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.options = bench, bench.options
        self.results = Results(bench)
        self.donors = open_donors(bench, self.results)
        self.trials = Trials(bench, self.results, self.donors)
        self.extras = chosen_extras(self.options) if self.donors else []
        self.pair = tuple(self.options.guests * 2)[:2]
        self.cases = [Case(donor, Load((ms,)), (guest,)) for guest in self.options.guests
                      for ms in self.options.frame_ms for donor in self.donors]
        self.launches: dict[str, Launch] = {}

    def nodes(self) -> dict[str, Node]:
        guests = {name: self.options.guests for name in ["unscheduled", *self.options.arrangements]}
        if "stages" in self.extras:
            guests["scheduled"] = self.options.guests
        if "pair" in self.extras:
            guests["scheduled"] = list(self.pair)
        if "policies" in self.extras:
            guests["v2"] = guests["v3"] = self.options.guests[:1]
        return {name: Node(name, FLAGS[name], guests[name]) for name in FLAGS if name in guests}

    def arrangements(self, nodes: dict[str, Node]) -> None:
        for name in self.options.guests:
            self.trials.guests_alone(nodes["unscheduled"], (name,))
            with self.results.attempt(f"{name}'s launch"):
                self.launches[name] = Launch(*nodes["unscheduled"].guests_called((name,))[0].grid(),
                                             1000 / self.trials.full_rate(name))
            if "scheduled" in self.options.arrangements:
                self.trials.guests_alone(nodes["scheduled"], (name,))
        for way in self.options.arrangements:
            shorter = None if way == "scheduled" else self.options.baseline_seconds
            for case in self.cases if way != "fixed" else []:
                self.trials.together(nodes[way], case, shorter or self.options.seconds)

    def scenarios(self, nodes: dict[str, Node]) -> None:
        donor, guest, seconds = next(iter(self.donors)), (self.options.guests[0],), self.options.seconds
        if "stages" in self.extras:
            self.trials.together(nodes["scheduled"], Case(donor, STAGES, guest), 1.5 * seconds)
        if "pair" in self.extras:
            self.trials.guests_alone(nodes["scheduled"], self.pair)
            self.trials.together(nodes["scheduled"], Case(donor, PAIR_LOAD, self.pair), seconds)
        for policy in ("v2", "v3") if "policies" in self.extras else ():
            self.trials.together(nodes[policy], Case(donor, POLICY_LOAD, guest), seconds)

    def size_for(self, case: Case, spared: dict[int, bool]) -> int | None:
        if self.options.slice_blocks:
            return next((size for size in self.options.slice_blocks if size not in spared), None)
        # By the frame time that was asked for, so that both donors begin under the same daemon.
        return next_size(self.launches[case.guests[0]], 1000 / FPS - case.load.frame_ms[0], spared)

    def search(self) -> None:
        """All the cases take each step together, since a size needs a daemon of its own."""
        spared: dict[Case, dict[int, bool]] = {
            case: {} for case in self.cases if case.guests[0] in self.launches and self.trials.trusts(case)}
        while sizes := {case: size for case in spared if (size := self.size_for(case, spared[case]))}:
            nodes = {size: Node(f"fixed {size}", ("--max-slice-blocks", str(size)),
                                sorted({case.guests[0] for case in sizes if sizes[case] == size}))
                     for size in sizes.values()}
            with started(self.bench, self.results, list(nodes.values())):
                for case, size in sizes.items():
                    if outcome := self.trials.together(nodes[size], case, self.options.search_seconds, size):
                        spared[case][size] = outcome.spares_donor()
                    else:
                        del spared[case]

    def measure(self) -> list[Row]:
        for case in dict.fromkeys(Case(case.donor, case.load) for case in self.cases):
            with self.results.attempt(case):
                self.trials.donor_alone(case)
        nodes = self.nodes()
        with started(self.bench, self.results, list(nodes.values())):
            self.arrangements(nodes)
            if self.extras:
                self.scenarios(nodes)
        if "fixed" in self.options.arrangements:
            self.search()
        for donor in self.donors.values():
            donor.kill()  # It has checked the picture of every run.
        self.results.note("done")
        return [*(Row(f"{name}: cannot draw on this GPU", "", None, None) for name in self.results.left_out),
                *rows_of(self.results.guest_runs, self.results.runs)]


def measure(bench: Bench) -> list[Row]:
    return Section(bench).measure()
