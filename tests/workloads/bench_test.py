"""Usage: bench_test.py BUILD-FOLDER
The arithmetic of scripts/bench's donor section, and rehearsals of it and of its plot."""
import importlib
import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
BUILD = Path(sys.argv[1]).resolve()
sys.path.insert(0, str(SCRIPTS))
figures, results, search, table = (importlib.import_module(f"benchmarks.donor.{name}")
                                   for name in ("figures", "results", "search", "table"))


def report_with(late: set[int]) -> dict[str, object]:
    """Of 120 refreshes. A late frame takes two."""
    trace = [{"due_s": 50 + i / 60, "seen_ms": 20 if i in late else 10, "on_time": i not in late}
             for i in range(120) if i - 1 not in late]
    return {"start_s": 50, "end_s": 52, "refreshes": 120, "fps": len(trace) / 2, "trace": trace,
            "on_time": (len(trace) - len(late)) / 120, "stages": [{"wanted_fps": 60, "idle_ms": 10}]}


class Arithmetic(unittest.TestCase):
    def test_a_guests_speed_outside_the_run_does_not_count(self) -> None:
        # Ten launches a second alone. The donor comes halfway through one, and leaves it one a second.
        self.assertAlmostEqual(figures.rate_beside([9.85, 9.95, 10.5, 11.5, 12.05], 10, 12, 10), 1)
        self.assertAlmostEqual(figures.rate_beside([9.95, 12.04], 10, 12, 10), 0.05)
        self.assertLess(figures.rate_beside([10, 10.1, 12.1], 10, 12, 10), 1.01)
        self.assertRaises(figures.BenchError, figures.rate_beside, [9, 11], 10, 12, 10)
        self.assertAlmostEqual(figures.steady_rate([0, 2, 2.5, 3], 1), 2)

    def test_a_size_is_not_blamed_for_the_donors_arrival(self) -> None:
        arrival, later = (figures.outcome_of(report_with({frame}), [], []) for frame in (0, 70))
        self.assertAlmostEqual(arrival.on_time, 100 * 118 / 120)
        self.assertEqual((arrival.settled_on_time, arrival.seen_median_ms), (100, 10))
        self.assertEqual((arrival.spares_donor(), later.spares_donor()), (True, False))

    def test_medians_leave_out_what_is_unknown(self) -> None:
        self.assertEqual(figures.median_of([[None, None], [3, None], [5, None]]), [4, None])

    def test_the_search_closes_in_on_the_largest_size_that_fits(self) -> None:
        def sizes(largest: int) -> list[int]:
            spared: dict[int, bool] = {}
            while size := search.next_size(search.Launch(100000, 100, 100), 10, spared):
                spared[size] = size <= largest
            return list(spared)

        self.assertEqual(sizes(9700), [9000, 9500, 10100])
        self.assertEqual(sizes(8600), [9000, 8500])
        self.assertEqual(sizes(7600), [9000, 8500, 7500, 8000])
        self.assertEqual((len(sizes(0)), len(sizes(10 ** 6))), (search.MOST_RUNS, search.MOST_RUNS))

    def test_judges_against_the_free_share_and_the_best_size_that_spares_the_donor(self) -> None:
        def rows(unscheduled_late: set[int]) -> dict[str, tuple[float, bool]]:
            case = figures.Case("d", figures.Load((10,)), ("g",))
            runs = [results.Run(case, way, figures.outcome_of(report_with(late), [[10.6, 60]], [share]), size)
                    for way, size, late, share in (("scheduled", None, {0}, 0.33), ("fixed", 8, set(), 0.34),
                                                   ("fixed", 9, {70}, 0.5),
                                                   ("unscheduled", None, unscheduled_late, 0.38))]
            return {row.name.partition("scheduled: ")[2]: (row.baseline and round(row.baseline), row.met)
                    for row in table.rows_of([], runs) if ", scheduled: " in row.name}

        judged = rows({70})
        self.assertEqual(judged["frame rate"], (None, True))
        self.assertEqual(judged["on time"], (None, False))
        self.assertEqual(judged["estimate of H"], (10, False))
        self.assertEqual(judged["guest, to free share"], (40, True))
        self.assertEqual(judged["guest, to best fixed (8)"], (34, True))
        self.assertEqual(rows(set())["guest, to best fixed (whole)"], (38, False))


class Rehearsals(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def rehearse(self, build: Path, options: str) -> tuple[int, dict[str, float]]:
        options += " --seconds 0.1 --search-seconds 0.1 --donors bilateral --frame-ms 4"
        done = subprocess.run([SCRIPTS / "bench", "donor", "--rehearse", "--json", *options.split(),
                               "--build-dir", build, "--save", self.folder], stdout=subprocess.PIPE)
        return done.returncode, {row["name"]: row["value"]
                                 for row in json.loads(done.stdout)["sections"]["donor"]["rows"]}

    def test_measures_and_plots_every_arrangement(self) -> None:
        status, rows = self.rehearse(BUILD, "--guests jacobi --slice-blocks 4 --extras pair")
        self.assertEqual(status, 0)
        for way in ("unscheduled", "plain", "scheduled"):
            self.assertGreater(rows[f"bilateral 4 ms + jacobi, {way}: frame rate"], 0)
        self.assertGreater(rows["jacobi + jacobi with no donor, scheduled: guest 2, jacobi"], 0)
        saved = json.loads((self.folder / "results.json").read_text())
        self.assertEqual([run["slice_blocks"] for run in saved["runs"] if run["arrangement"] == "fixed"], [4])
        plot = self.folder / "plot.svg"
        subprocess.check_call([SCRIPTS / "plot-donor", self.folder, "--output", plot])
        self.assertIn(f"{rows['bilateral 4 ms + jacobi, plain: frame rate']:.1f}",
                      ElementTree.parse(plot).getroot().itertext())

    def build_with(self, name: str, script: str) -> Path:
        build = self.folder / "build"
        (build / "bin").mkdir(parents=True)
        (build / "tests").symlink_to(BUILD / "tests")
        (build / "bin" / name).write_text(f"#!/bin/bash\n{script}\n")
        (build / "bin" / name).chmod(0o755)
        for program in (BUILD / "bin").iterdir():
            if program.name != name:
                (build / "bin" / program.name).symlink_to(program)
        return build

    def test_a_donor_that_keeps_failing_is_given_up(self) -> None:
        name = "dscuda-bilateral-donor"
        # It plays only the run with no guest.
        build = self.build_with(name, f'exec "{BUILD / "bin" / name}" "$@" < <(head -n 1)')
        status, _ = self.rehearse(build, "--guests jacobi --arrangements unscheduled,plain,scheduled,fixed")
        failures = json.loads((self.folder / "results.json").read_text())["failures"]
        self.assertEqual((status, len(failures)), (1, 3))
        self.assertIn("bilateral: it failed 2 runs in a row", failures[-1])

    def test_a_guest_that_fails_does_not_lose_the_others(self) -> None:
        build = self.build_with("dscuda-matrix-product", "exit 1")
        status, rows = self.rehearse(build, "--arrangements unscheduled")
        self.assertEqual(status, 1)
        self.assertIn("bilateral 4 ms + jacobi, unscheduled: frame rate", rows)
        self.assertIn("matrix-product", json.loads((self.folder / "results.json").read_text())["failures"][0])


unittest.main(argv=sys.argv[:1])
