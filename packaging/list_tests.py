"""Usage: list_tests.py BUILD-FOLDER

Prints a CTestTestfile.cmake for a copy of the build's tests/, wherever that is put. It leaves out the tests
that are scripts, since they need the source.
"""
from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

TIMEOUT_SECONDS = 600


def quoted(text: object) -> str:
    return f"[==[{text}]==]"


def main(build: Path) -> None:
    listing = subprocess.check_output(["ctest", "--test-dir", build, "--show-only=json-v1"])
    for test in json.loads(listing)["tests"]:
        program, *arguments = test.get("command", [""])
        if Path(program).parent.resolve() != build / "tests":
            continue
        properties = {"TIMEOUT": TIMEOUT_SECONDS} | {
            each["name"]: ";".join(each["value"]) if isinstance(each["value"], list) else each["value"]
            for each in test["properties"] if each["name"] != "WORKING_DIRECTORY"}
        name = quoted(test["name"])
        print(f"add_test({name} ./{Path(program).name} {' '.join(map(quoted, arguments))})")
        print(f"set_tests_properties({name} PROPERTIES",
              *(f"{key} {quoted(value)}" for key, value in properties.items()), ")")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
