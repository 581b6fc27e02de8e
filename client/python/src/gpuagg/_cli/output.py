"""Writes a result as a table, CSV or JSON, byte for byte as the gpuagg command does."""

import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from gpuagg._cli.terminal import CONTROL_RANGES, display_width, printable
from gpuagg._cli.value_text import texts_of

Row = Sequence[str | None]

_ROWS_AT_ONCE = 8192
# One long value should not pad every other row to its length.
_MAX_PADDED_WIDTH = 80
# Quotes tell the empty string and \N from NULL, and spaces from padding. They also keep a
# spreadsheet that cuts at semicolons or tabs from finding a formula inside the text.
_NEEDS_QUOTES = re.compile(r'\A(\\N)?\Z|[,"\r\n]|\A[ \t\v\f]|[ \t\v\f]\Z|\A[^;\t]*[;\t].*[-=+@]')
# Without quotes, a reader may take this text for NULL.
_MAY_MEAN_NULL = re.compile(r"NA|N/A|n/a|#N/A|<NA>|NULL|null|\(null\)|NaN|nan|NaT")
# A spreadsheet takes a sign and digits for a number.
_FORMULA = re.compile(" *([=@\t\r\n\uff1d\uff0b\uff0d\uff20]|[-+][0-9.]*[^0-9.])")
_JSON_ESCAPED = re.compile(rf'["\\{CONTROL_RANGES}]')
_JSON_ESCAPES = {'"': r"\"", "\\": r"\\", "\n": r"\n"}


def _rows(table: pa.Table) -> Iterator[Row]:
    for batch in table.to_batches(_ROWS_AT_ONCE):
        yield from zip(*map(texts_of, batch.columns), strict=True)


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _cell(text: str | None) -> str:
    return "NULL" if text is None else printable(text)


def table_lines(table: pa.Table) -> Iterator[str]:
    """Each cell is formatted once for its width and again to print, so as not to hold the text."""
    names = table.column_names
    widths = [display_width(printable(name)) for name in names]
    for row in _rows(table):
        cells = (display_width(_cell(text)) for text in row)
        widths = list(map(max, widths, cells))
    widths = [min(width, _MAX_PADDED_WIDTH) for width in widths]
    to_right = list(map(_is_number, table.schema.types))

    def padded(i: int, text: str | None) -> str:
        cell = _cell(text)
        padding = " " * (widths[i] - display_width(cell))
        return padding + cell if to_right[i] else cell + padding * (i + 1 < len(widths))

    for rows in ([names, ["-" * width for width in widths]], _rows(table)):
        for row in rows:
            yield "  ".join(padded(i, text) for i, text in enumerate(row)) + "\n"


def csv_lines(
    table: pa.Table, *, on_terminal: bool, escapes_formulas: bool | None
) -> Iterator[str]:
    """Escapes formulas unless `escapes_formulas` is False. If it is True, quotes all text too."""

    def field(text: str | None, is_text: bool) -> str:
        if text is None:
            return ""
        is_guarded = is_text and escapes_formulas is not False and _FORMULA.match(text)
        if is_guarded:
            text = "'" + text
        if on_terminal:
            text = printable(text)
        is_quoted_text = is_text and (escapes_formulas or _MAY_MEAN_NULL.fullmatch(text))
        if not is_guarded and not is_quoted_text and not _NEEDS_QUOTES.search(text):
            return text
        return '"' + text.replace('"', '""') + '"'

    are_text = [pa.types.is_string(kind) for kind in table.schema.types]
    yield ",".join(field(name, True) for name in table.column_names) + "\n"
    for row in _rows(table):
        yield ",".join(map(field, row, are_text)) + "\n"


def json_lines(table: pa.Table) -> Iterator[str]:
    keys = [_json_string(name) + ": " for name in _distinct(table.column_names)]
    are_bare = [_is_number(kind) or pa.types.is_boolean(kind) for kind in table.schema.types]

    def member(key: str, is_bare: bool, text: str | None) -> str:
        if text is None:
            return key + "null"
        is_bare = is_bare and text not in ("NaN", "Infinity", "-Infinity")
        return key + (text if is_bare else _json_string(text))

    yield "["
    for i, row in enumerate(_rows(table)):
        yield (",\n {" if i else "{") + ", ".join(map(member, keys, are_bare, row)) + "}"
    yield "]\n"


def _json_string(text: str) -> str:
    """Unlike json.dumps, it escapes every control character and nothing else beyond ASCII."""
    escaped = _JSON_ESCAPED.sub(lambda m: _JSON_ESCAPES.get(m[0]) or f"\\u{ord(m[0]):04x}", text)
    return f'"{escaped}"'


def _distinct(names: Sequence[str]) -> Iterable[str]:
    """SQL lets columns share a name, but a reader of JSON would keep only one of them."""
    taken, seen = set(names), set()
    for name in names:
        key, number = name, 1
        while name in seen and key in taken:
            number += 1
            key = f"{name}_{number}"
        taken.add(key)
        seen.add(name)
        yield key
