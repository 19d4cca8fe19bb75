"""Tests the call-table generator. The arguments are its command, short of --tables and --output."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

GENERATOR = sys.argv[1:]
ROOT = Path(__file__).resolve().parents[2]


def generate(driver, runtime=""):
    """The generated files by name, or the error."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "driver.calls").write_text(driver)
        (folder / "runtime.calls").write_text(runtime)
        result = subprocess.run([*GENERATOR, "--tables", folder, "--output", folder / "out"],
                                capture_output=True, text=True)
        if result.returncode != 0:
            return result.stderr
        return {str(path.relative_to(folder / "out")): path.read_text() for path in folder.glob("out/**/*.*")}


class Output(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.files = generate(
            "\ufeff## Memory\r\n"
            "cuMemGetInfo_v2 blocking - table out out  # Of the server\n"
            "cuCtxSynchronize blocking - hand void\n"
            "cuStreamWaitEvent queued changes hand handle:stream handle:event value\n"
            "@copyToHost blocking - -\n",
            "cudaMemcpy blocking - hand\ncudaIpcGetMemHandle unsupported - -\n")

    def test_forwarded_calls_and_commands(self):
        forwarded = self.files["common/calls/forwarded.inc"]
        self.assertRegex(forwarded, r"\(cuMemGetInfo_v2, 0x[0-9A-F]{8}, blocking, none, Out, Out\)")
        self.assertRegex(forwarded, r"\(cuCtxSynchronize, 0x[0-9A-F]{8}, blocking, none\)")
        self.assertIn("queued, changes, Handle<Kind::stream>, Handle<Kind::event>, Value)", forwarded)
        self.assertIn("DSCUDA_COMMAND(COPY_TO_HOST, blocking, none)", self.files["common/calls/commands.inc"])

    def test_ids_are_fnv1a(self):
        sys.path.insert(0, str(ROOT / "common/calls"))
        from table import call_id
        self.assertEqual([call_id("a"), call_id("foobar")], [0xE40C292C, 0xBF9CF968])

    def test_every_symbol_is_defined_once(self):
        for api, elsewhere in (("driver", {"cuMemGetInfo_v2", "cuCtxSynchronize", "cuStreamWaitEvent"}),
                               ("runtime", {"cudaMemcpy", "dscudaBroadcast", "dscudaGetAutoVerb",
                                            "dscudaMemcopies", "dscudaNredundancy", "dscudaSetAutoVerb",
                                            "dscudaSetErrorHandler", "dscudaCallLibrary",
                                            "dscudaRefuseLibraryCall", "dscudaWriteReport"})):
            symbols = re.findall(r"SYMBOL\((\w+)\)", self.files[f"client/api/{api}/symbols.inc"])
            stubs = re.findall(r'EXPORT .*__asm__\("(\w+)"\)', self.files[f"client/api/{api}/stubs.cpp"])
            self.assertEqual(sorted(stubs + list(elsewhere)), symbols)
        self.assertIn("forward<dscuda::calls::cuMemGetInfo_v2>(a0, a1)",
                      self.files["client/api/driver/table_stubs.cpp"])

    def test_per_thread_variants_follow_their_plain_form(self):
        runtime = self.files["client/api/runtime/stubs.cpp"]
        self.assertRegex(runtime, r"cudaMemcpy_ptds\(.*PerThreadDefaultStream.*cudaMemcpy\(a0, a1, a2, a3\)")
        self.assertRegex(runtime, r'cudaMemset_ptds\(\).*runtime::refuse\("cudaMemset"\)')
        self.assertIn('refuse("cuGraphicsGLRegisterBuffer")', self.files["client/api/driver/stubs.cpp"])

    def test_proc_addresses_honour_versions(self):
        rows = [(name, int(version), symbol, per_thread) for name, version, symbol, per_thread in re.findall(
            r'PROC\("(\w+)", (\d+), "(\w+)", "(\w+)"\)', self.files["client/api/driver/proc_address.inc"])]
        self.assertEqual(rows, sorted(rows))
        for row in (("cuMemAlloc", 2000, "cuMemAlloc", "cuMemAlloc"),
                    ("cuMemAlloc", 3020, "cuMemAlloc_v2", "cuMemAlloc_v2"),
                    ("cuCtxCreate", 12050, "cuCtxCreate_v4", "cuCtxCreate_v4"),
                    ("cuCtxSynchronize", 13000, "cuCtxSynchronize_v2", "cuCtxSynchronize_v2"),
                    ("cuMemcpyHtoD", 3020, "cuMemcpyHtoD_v2", "cuMemcpyHtoD_v2_ptds"),
                    ("cuMemsetD8Async", 3020, "cuMemsetD8Async", "cuMemsetD8Async_ptsz"),
                    ("cuStreamBeginCapture", 10010, "cuStreamBeginCapture_v2",
                     "cuStreamBeginCapture_v2_ptsz")):
            self.assertIn(row, rows)
        symbols = set(re.findall(r"SYMBOL\((\w+)\)", self.files["client/api/driver/symbols.inc"]))
        self.assertEqual({symbol for row in rows for symbol in row[2:]}, symbols)

    def test_errors_and_coverage(self):
        self.assertIn("DSCUDA_ERROR(CUDA_ERROR_UNKNOWN)", self.files["client/api/driver/errors.inc"])
        self.assertIn("DSCUDA_ERROR(cudaSuccess)", self.files["client/api/runtime/errors.inc"])
        for text in ("### Memory", "- `cuMemGetInfo_v2`: Of the server",
                     "| unsupported | `cudaIpcGetMemHandle` |"):
            self.assertIn(text, self.files["docs/api-coverage.md"])


class Input(unittest.TestCase):
    def test_a_bad_row_is_refused_with_its_place(self):
        for row, cause in (("cuMemFree_v2 queued", "needs NAME MODE"),
                           ("cu-Free local - hand", "not a name"),
                           ("cuMemFree_v2 soon - hand", "MODE is 'soon'"),
                           ("cuMemFree_v2 queued ends hand", "EFFECT is 'ends'"),
                           ("cuMemFree_v2 queued - -", "needs a STUB"),
                           ("cuMemFree_v2 queued - table", "needs the arguments"),
                           ("cuMemFree_v2 queued - table void device", "'void' is not an argument"),
                           ("cuMemFree_v2 queued - table in[1]", "length of 'in[1]'"),
                           ("cuMemFree_v2 queued - table device value", "takes 1 arguments, not 2"),
                           ("cuMemFree_v2 unsupported - table device", "cannot be forwarded"),
                           ("@free queued - hand", "not a symbol"),
                           ("cuInit local - hand", "already at"),
                           ("cuInvented local - hand", "has no cuInvented")):
            with self.subTest(row):
                self.assertRegex(generate(f"cuInit cached - hand\n\n{row}\n"),
                                 rf"^\S*driver\.calls:3: .*{re.escape(cause)}")


class CoveragePage(unittest.TestCase):
    def test_is_current(self):
        fresh = generate(*((ROOT / f"common/calls/{api}.calls").read_text() for api in ("driver", "runtime")))
        pages = fresh["docs/api-coverage.md"], (ROOT / "docs/api-coverage.md").read_text()
        if len({re.search(r"CUDA \d+\.\d+", page)[0] for page in pages}) > 1:
            self.skipTest("the page describes another release of the toolkit")
        self.assertTrue(pages[0] == pages[1], "The page is stale. Run: scripts/build api-coverage")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
