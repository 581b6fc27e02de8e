"""The little that the client reads from SQL for itself. Only the server parses it."""

import re
from collections.abc import Iterator
from typing import Literal

_WORD = re.compile(r"\s*(--[^\n\r]*|/\*|\w+|\S)")
_COMMENT_MARK = re.compile(r"/\*|\*/")
_NAME = r'"(?:[^"]|"")*"|[\w$]+'
_COLUMN = re.compile(rf"(?:(?:{_NAME})\s*\.\s*)*({_NAME})")


def explain_mode(sql: str) -> Literal["plan", "analyze"] | None:
    """None unless the SQL is an EXPLAIN. Any ANALYZE option counts, even ANALYZE false."""
    words = (word for word in _words(sql) if word not in (";", "(", '"'))
    if next(words, "") != "explain":
        return None
    return "analyze" if next(words, "") in ("analyze", "analyse") else "plan"


def column_at(sql: str, position: int) -> str:
    """The name of the column whose reference starts at that character, counted from 1."""
    reference = _COLUMN.match(sql, position - 1)
    return reference[1].strip('"') if reference else ""


def _words(sql: str) -> Iterator[str]:
    """Gives the words and the other characters in lower case, and skips comments, which nest."""
    end = 0
    while word := _WORD.match(sql, end):
        end, depth = word.end(), int(word[1] == "/*")
        while depth and (mark := _COMMENT_MARK.search(sql, end)):
            end, depth = mark.end(), depth + (1 if mark[0] == "/*" else -1)
        if not word[1].startswith(("--", "/*")):
            yield word[1].lower()
