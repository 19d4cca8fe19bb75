"""What the installed CUDA Toolkit publishes: its symbols, their parameters and versions, its errors."""

import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from table import TableError

PER_THREAD_SUFFIXES = ("_ptsz", "_ptds")

# These need other vendors' headers, so they are read as text and not preprocessed.
INTEROP_HEADERS = ("cudaGL.h", "cudaEGL.h", "cudaVDPAU.h", "cudaProfiler.h")
WINDOWS_ONLY = {"cuWGLGetDevice"}

# The two macros reveal the older versions of each entry point beside the current one.
API_SOURCE = """
#define __CUDA_API_VERSION_INTERNAL
#define __CUDART_API_VERSION_INTERNAL
#include <cuda.h>
#include <cuda_runtime_api.h>
"""


@dataclass(frozen=True)
class Api:
    title: str
    result: str
    symbols: frozenset[str]
    errors: list[str]


@dataclass(frozen=True)
class Procedure:
    """What cuGetProcAddress gives for `name` from `version` on."""
    name: str
    version: int
    symbol: str
    per_thread_symbol: str


@dataclass(frozen=True)
class Toolkit:
    version: str
    driver: Api
    runtime: Api
    parameters: dict[str, list[str]]
    procedures: list[Procedure]


def plain_symbol(symbol: str) -> str:
    """The symbol without its per-thread suffix."""
    return symbol.rpartition("_")[0] if symbol.endswith(PER_THREAD_SUFFIXES) else symbol


def output_of(command: list[str], text: str = "") -> str:
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise TableError(f"cannot read the CUDA Toolkit: {' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def exported_symbols(library: Path) -> set[str]:
    listing = output_of(["nm", "--dynamic", "--defined-only", str(library)])
    return set(re.findall(r" T ((?:__)?cu\w+)", listing))


def declarations(text: str, result: str) -> dict[str, list[str]]:
    found = re.findall(rf"\b{result}\s+(?:CUDA\w*API\s+)?((?:__)?cu\w+)\s*\(([^()]*)\)\s*;", text)
    return {name: [" ".join(item.split()) for item in items.split(",") if item.strip() not in ("", "void")]
            for name, items in found}


def enumerators(text: str, enum: str) -> list[str]:
    match = re.search(rf"\b{enum}\s*\{{([^}}]*)\}}", text)
    if not match:
        raise TableError(f"the CUDA Toolkit's headers do not define {enum}")
    return re.findall(r"(\w+)\s*=", match[1])


def interop_symbols(text: str) -> set[str]:
    plain = re.findall(r"(?:CUDAAPI|#define\s+cu\w+)\s+(cu\w+)", text)
    per_thread = re.findall(r"__CUDA_API_(PTSZ|PTDS)\((cu\w+)\)", text)
    return {*plain, *(f"{name}_{suffix.lower()}" for suffix, name in per_thread)} - WINDOWS_ONLY


def procedures(typedefs: str, symbols: frozenset[str]) -> list[Procedure]:
    """The typedefs give the release that brought each version of a function: NAME, NAME_v2, NAME_v3..."""
    releases: dict[str, set[int]] = defaultdict(set)
    for name, release in re.findall(r"\*\s*PFN_(cu\w+)_v(\d{4,})\s*\)", typedefs):
        releases[name].add(int(release))
    result = []
    for name in sorted(releases.keys() - WINDOWS_ONLY):
        for index, release in enumerate(sorted(releases[name])):
            symbol = f"{name}_v{index + 1}" if index else name
            if symbol in symbols:
                variants = [symbol + suffix for suffix in PER_THREAD_SUFFIXES if symbol + suffix in symbols]
                result.append(Procedure(name, release, symbol, variants[0] if variants else symbol))
    return result


def read_toolkit(compiler: str, include: Path, runtime_library: Path) -> Toolkit:
    def headers(paths: list[Path]) -> str:
        return "".join(path.read_text(errors="replace") for path in paths if path.exists())

    text = output_of([compiler, "-E", "-P", "-x", "c", "-I", str(include), "-"], API_SOURCE + "CUDA_VERSION")
    version = int(text.split()[-1])
    driver_parameters = declarations(text, "CUresult")
    interop = interop_symbols(headers([include / name for name in INTEROP_HEADERS]))
    driver = Api("Driver API", "CUresult", frozenset(driver_parameters.keys() | interop),
                 enumerators(text, "cudaError_enum"))
    runtime = Api("Runtime API", "cudaError_t", frozenset(exported_symbols(runtime_library)),
                  enumerators(text, "cudaError"))
    compiler_calls = declarations(headers([include / "crt/device_functions.h"]), "cudaError_t")
    return Toolkit(f"{version // 1000}.{version % 1000 // 10}", driver, runtime,
                   compiler_calls | declarations(text, "cudaError_t") | driver_parameters,
                   procedures(headers(sorted(include.glob("cuda*Typedefs.h"))), driver.symbols))
