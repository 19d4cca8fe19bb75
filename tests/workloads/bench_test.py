"""Usage: bench_test.py BUILD-FOLDER
The arithmetic of scripts/bench's donor section, and one rehearsal of it."""
import importlib
import json
import subprocess
import sys
import unittest
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
sys.path.insert(0, str(SCRIPTS))
donor = importlib.import_module("benchmarks.donor")


class DonorBench(unittest.TestCase):
    def test_counts_only_launches_beside_the_donor(self):
        progress = "".join(f"round {i} ends at {end} s\n" for i, end in enumerate([0, 0.8, 1.6, 2.4, 2.5]))
        self.assertAlmostEqual(donor.launches_a_second(progress, 2), 1.25)
        self.assertRaises(donor.BenchError, donor.launches_a_second, progress, 3)

    def test_judges_against_the_free_share_and_the_best_size_that_spares_the_donor(self):
        results = {donor.Arrangement("whole", (), False): donor.Shared(59.4, 99, 3.3),
                   donor.Arrangement("small", (), True): donor.Shared(60, 100, 3.1),
                   donor.Arrangement("large", (), True): donor.Shared(60, 98, 5)}
        rows = {row.name: (row.baseline, row.met)
                for row in donor.sharing_rows("x", donor.Donor("d", 10, 1, 10, 60, 100), 10, results)}
        self.assertEqual(rows["x, whole: frame rate"], (60, False))
        self.assertEqual(rows["x, whole: on time"], (100, True))
        self.assertEqual(rows["x, whole: guest, to free share"], (4, True))
        self.assertEqual(rows["x, small: guest, to free share"], (4, False))
        self.assertEqual(rows["x, whole: guest, to best fixed"], (3.1, True))

    def test_rehearsal(self):
        options = "--repeats 1 --seconds 0.1 --donors bilateral --guests jacobi --frame-ms 4 --slice-blocks 4"
        output = subprocess.check_output([SCRIPTS / "bench", "donor", "--rehearse", "--json",
                                          *options.split(), "--build-dir", sys.argv[1]])
        rows = {row["name"]: row["value"] for row in json.loads(output)["sections"]["donor"]["rows"]}
        for way in ("unscheduled", "fixed 4"):
            self.assertGreater(rows[f"bilateral 4 ms + jacobi, {way}: frame rate"], 0)
            self.assertGreater(rows[f"bilateral 4 ms + jacobi, {way}: guest, to alone"], 0)


unittest.main(argv=sys.argv[:1])
