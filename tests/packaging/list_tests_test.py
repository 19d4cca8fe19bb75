"""Usage: list_tests_test.py BUILD-FOLDER"""
import json
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LIST_TESTS = Path(__file__).resolve().parents[2] / "packaging/list_tests.py"
BUILD = Path(sys.argv[1]).resolve()


class ListTests(unittest.TestCase):
    def test_ctest_runs_a_copy_of_the_tests(self):
        with tempfile.TemporaryDirectory(suffix=" a b") as name:
            folder = Path(name)
            listed = subprocess.check_output([sys.executable, LIST_TESTS, BUILD], text=True)
            self.assertNotIn(str(BUILD), listed)
            (folder / "CTestTestfile.cmake").write_text(listed)
            shutil.copy(BUILD / "tests/common_test", folder)
            ctest = ["ctest", "--test-dir", folder, "--no-tests=error", "-R"]
            one_test = "^LocalSockets.APeersUser"
            self.assertIn(b"[  PASSED  ] 1 test", subprocess.check_output([*ctest, one_test, "-V"]))
            alone = json.loads(subprocess.check_output([*ctest, "^Donors.OpenGl", "--show-only=json-v1"]))
            self.assertIn({"name": "RUN_SERIAL", "value": True}, alone["tests"][0]["properties"])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
