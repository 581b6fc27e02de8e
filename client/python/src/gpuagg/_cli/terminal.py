"""Text that is safe to show on a terminal."""

import re
import sys
import unicodedata

# The control characters, and those that break a line or change the direction of text.
CONTROL_RANGES = "\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069"

_CONTEXT_CHARACTERS = 50
# The surrogates stand for bytes of a command line or a path that are not UTF-8.
_CONTROLS = re.compile(f"[{CONTROL_RANGES}\udc80-\udcff]")
_NAMED_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}


def printable(text: str) -> str:
    return _CONTROLS.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    if 0x80 <= code < 0xDC80:
        return f"\\u{code:04x}"
    return _NAMED_ESCAPES.get(match[0]) or f"\\x{code & 0xFF:02x}"


def display_width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def point_at(sql: str, position: int) -> str:
    """The line of the SQL that has that character, counted from 1, and a caret under it."""
    sql = sql.replace("\t", " ").replace("\r", "\n")
    before = sql[: position - 1].rpartition("\n")[2]
    after = sql[position - 1 :].partition("\n")[0]
    if len(before) > _CONTEXT_CHARACTERS:
        before = "..." + before[-_CONTEXT_CHARACTERS:]
    if len(after) > _CONTEXT_CHARACTERS:
        after = after[:_CONTEXT_CHARACTERS] + "..."
    before = "  " + printable(before)
    return f"{before}{printable(after)}\n{' ' * display_width(before)}^"


def print_diagnostic(severity: str, message: str) -> None:
    lines = "\n".join(map(printable, message.split("\n")))
    print(f"gpuagg: {severity}: {lines}", file=sys.stderr)
