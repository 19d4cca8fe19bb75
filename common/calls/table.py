"""Reads the call tables.

A row is `NAME MODE EFFECT STUB [ARGUMENT...] [# note]`, and `## Title` starts a section of the coverage
page. Stubs, dispatch and that page all derive from the rows, so a doubtful row stops the build.
"""

import re
from dataclasses import dataclass
from pathlib import Path

MODES = ("local", "cached", "queued", "blocking", "unsupported")
EFFECTS = ("-", "creates", "changes", "destroys")
STUBS = ("hand", "table", "-")

PLAIN_ARGUMENTS = {"value": "Value", "in": "In", "out": "Out", "device": "DeviceAddress"}


class TableError(Exception):
    """A fault in a table or in the toolkit, worded for whoever must mend it."""


@dataclass(frozen=True)
class Row:
    place: str
    section: str
    name: str
    mode: str
    effect: str
    stub: str
    arguments: tuple[str, ...] | None  # As C++ types; None unless the row is forwarded generically.
    note: str

    @property
    def is_command(self) -> bool:
        return self.name.startswith("@")

    @property
    def is_defined(self) -> bool:
        return self.stub != "-"

    @property
    def is_supported(self) -> bool:
        return self.is_defined and self.mode != "unsupported"


def call_id(name: str) -> int:
    """FNV-1a of the name, so that an id survives edits to the table."""
    value = 0x811C9DC5
    for byte in name.encode():
        value = ((value ^ byte) * 0x01000193) & 0xFFFFFFFF
    return value


def parse_argument(word: str, words: list[str]) -> str:
    if word in PLAIN_ARGUMENTS:
        return PLAIN_ARGUMENTS[word]
    if match := re.fullmatch(r"(handle|new):([a-z][a-z0-9_]*)", word):
        return f"{match[1].capitalize()}<Kind::{match[2]}>"
    if match := re.fullmatch(r"in\[([0-9]{1,3})\]", word):
        length = int(match[1])
        if words[length:length + 1] != ["value"]:
            raise TableError(f"the length of '{word}' must be a 'value' argument (they count from 0)")
        return f"InArray<{length}>"
    raise TableError(f"'{word}' is not an argument; use value, in, out, in[N], device, handle:KIND, "
                     "new:KIND, or void alone")


def parse_row(place: str, section: str, words: list[str], note: str) -> Row:
    if len(words) < 4:
        raise TableError("a row needs NAME MODE EFFECT STUB")
    name, mode, effect, stub, *rest = words
    if not re.fullmatch(r"@?[A-Za-z_][A-Za-z0-9_]*", name):
        raise TableError(f"'{name}' is not a name")
    for column, word, choices in (("MODE", mode, MODES), ("EFFECT", effect, EFFECTS), ("STUB", stub, STUBS)):
        if word not in choices:
            raise TableError(f"{column} is '{word}'; use one of {' '.join(choices)}")
    arguments = tuple(parse_argument(word, rest) for word in rest if rest != ["void"]) if rest else None
    row = Row(place, section, name, mode, effect, stub, arguments, note)
    if row.is_command and (rest or row.is_defined):
        raise TableError("a command is not a symbol: its STUB is '-' and it has no arguments")
    if mode == "unsupported" and (rest or stub == "table"):
        raise TableError("an unsupported call cannot be forwarded")
    if stub == "table" and not rest:
        raise TableError("a 'table' stub needs the arguments, or 'void'")
    if not (row.is_command or row.is_defined or rest or mode == "unsupported"):
        raise TableError(f"a {mode} call needs a STUB, 'hand' or 'table'")
    return row


def read_table(path: Path) -> list[Row]:
    rows: dict[str, Row] = {}
    section = "Other"
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1):
        if line.startswith("## "):
            section = line[3:].strip()
            continue
        text, _, note = line.partition("#")
        if not text.strip():
            continue
        place = f"{path}:{number}"
        try:
            row = parse_row(place, section, text.split(), note.strip())
        except TableError as error:
            raise TableError(f"{place}: {error}") from None
        if row.name in rows:
            raise TableError(f"{place}: {row.name} is already at {rows[row.name].place}")
        rows[row.name] = row
    return list(rows.values())
