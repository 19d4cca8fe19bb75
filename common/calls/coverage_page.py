"""Writes docs/api-coverage.md."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable

from table import MODES, Row
from toolkit import Api, plain_symbol

INTRODUCTION = """\
# API coverage

The entry points of CUDA {version} that DS-CUDA serves. This page derives from the tables in `common/calls`;
`scripts/build api-coverage` rewrites it.

| Mode | Meaning |
|---|---|
| local | Answered by the client |
| cached | The server is asked once; the client answers from then on |
| queued | Sent without waiting; a failure shows at a later call |
| blocking | Waits for the server |
| unsupported | Prints the call's name and returns "not supported" (801) |

A per-thread variant (`_ptsz`, `_ptds`) is served whenever its plain form is.
"""


def names(symbols: Iterable[str]) -> str:
    return ", ".join(f"`{symbol}`" for symbol in symbols)


def section(title: str, rows: list[Row]) -> list[str]:
    lines = [f"### {title}", "", "| Mode | Entry points |", "|---|---|"]
    for mode in MODES:
        if members := [row.name for row in rows if (row.mode if row.is_defined else "unsupported") == mode]:
            lines.append(f"| {mode} | {names(members)} |")
    notes: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        if row.note:
            notes[row.note].append(row.name)
    if notes:
        lines += ["", *(f"- {names(members)}: {note}" for note, members in notes.items())]
    return lines + [""]


def chapter(api: Api, table: list[Row]) -> list[str]:
    rows = [row for row in table if not row.is_command]
    symbols = {plain_symbol(symbol) for symbol in api.symbols}
    supported = {plain_symbol(row.name) for row in rows if row.is_supported}
    lines = [f"## {api.title}", "", f"{len(supported)} of {len(symbols)} entry points are served.", ""]
    for title in dict.fromkeys(row.section for row in rows):
        lines += section(title, [row for row in rows if row.section == title])

    def family(symbol: str) -> str:
        return re.sub(r"_v\d+$", "", symbol)

    served_families = {family(symbol) for symbol in supported}
    rest = sorted(symbols - {row.name for row in rows})
    for title, members in (
            ("Unsupported versions of served calls", [s for s in rest if family(s) in served_families]),
            ("Other unsupported calls", [s for s in rest if family(s) not in served_families])):
        if members:
            lines += [f"### {title}", "", textwrap.fill(names(members), width=110), ""]
    return lines


def coverage_page(version: str, tables: list[tuple[Api, list[Row]]]) -> str:
    chapters = [line for api, rows in tables for line in chapter(api, rows)]
    return "\n".join([INTRODUCTION.format(version=version), *chapters])
