"""Makes a small table large, since only large calls share a scan, and keeps its answers.

The table gets a column that numbers its rows, and padding where that column is NULL. A call's row
range becomes a test of that column, so all calls read the same rows and differ in their constants.
"""

import re
from dataclasses import replace

from model import Column, Kind, Request, Table, Value

PIECE_ROWS = 512
# Together they are past the 65,536 rows of a small call.
PIECES_BEFORE = 3
PIECES_AFTER = 126
SPREAD_PARTS = 5


def numbered(table: Table, places: list[Value]) -> Table:
    return replace(table, columns=[*table.columns, Column("place", Kind.INT4, places)])


def padding_for(table: Table) -> Table:
    """Repeats the table's rows, so that no column's range of values grows."""
    nulls: list[Value] = [None] * PIECE_ROWS
    if table.row_count == 0:
        return numbered(Table(PIECE_ROWS, [replace(c, values=nulls) for c in table.columns]), nulls)
    return numbered(table.with_rows([row % table.row_count for row in range(PIECE_ROWS)]), nulls)


def spread_out(table: Table) -> list[tuple[Table, int]]:
    """Parts of the table with padding between them, each with how often it is to be sent."""
    rows = numbered(table, [*range(table.row_count)])
    filler = (padding_for(table), (PIECES_BEFORE + PIECES_AFTER) // SPREAD_PARTS + 1)
    pieces = []
    for part in range(SPREAD_PARTS):
        pieces += [filler, (rows.with_rows([*range(part, table.row_count, SPREAD_PARTS)]), 1)]
    return pieces


def with_test(sql: str, start: object, end: object) -> str:
    test = f"FROM t WHERE place >= {start} AND place < {end}"
    return re.sub(r"FROM t\b( WHERE)?", lambda match: test + (" AND" if match[1] else ""), sql)


def with_decoy(request: Request, row_count: int) -> Request:
    """Adds a last call over other rows, so that even a lone call has company."""
    request = replace(request, ranges=request.ranges or [(0, row_count)] * request.call_count)
    more = request.with_calls([*range(request.call_count), 0])
    return replace(more, ranges=[*request.ranges, (row_count // 3, row_count // 2)])


def ranges_as_parameters(request: Request) -> Request:
    first = len(request.parameters) + 1
    starts = Column("", Kind.INT4, [start for start, _ in request.ranges])
    ends = Column("", Kind.INT4, [start + count for start, count in request.ranges])
    sql = with_test(request.sql, f"${first}", f"${first + 1}")
    return Request(sql, request.call_count, [*request.parameters, starts, ends])


def ranges_as_literals(request: Request) -> list[Request]:
    """A request for each call."""
    return [
        replace(
            request.with_calls([call]), sql=with_test(request.sql, start, start + count), ranges=[]
        )
        for call, (start, count) in enumerate(request.ranges)
    ]
