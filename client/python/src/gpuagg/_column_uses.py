"""Finds SQL whose answer depends on a categorical's order or on a timestamp's zone.

The server's columns have neither. A few uses of such a column are known not to depend on them. Any
other use is refused for an order, and makes a column's zone the request's.

client/cpp/src/arrow/column_uses.cc has the same rules.
"""

import re
from collections.abc import Iterator, Set

import pyarrow as pa

from gpuagg import _types
from gpuagg._convert import InputColumn
from gpuagg._errors import column_error

_TOKEN = re.compile(
    r"""--[^\n\r]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|"""
    r"[0-9]*\.[0-9]+|[\w$\x80-\U0010ffff]+|::|[<>!]=|<>|\S",
    re.DOTALL,
)
_HAS_OFFSET = re.compile(r"'.*:\d\d(\.\d*)? ?(z|utc|[-+]\d\d(:?\d\d)?)'")
# Stands for a literal that has an offset from UTC.
_INSTANT = "'z'"
_CLAUSES = {"select", "from", "where", "group", "having", "order", "limit", "offset", "fetch"}
_STARTS = {"select", "distinct", "by", ",", "(", "where", "having", "and", "or", "not", "when"}
_ENDS = _CLAUSES | {"", ";", ",", ")", "as", "and", "or", "then", "asc", "desc", "nulls"}
_EQUALITY = {"=", "<>", "!="}
_COMPARISON = _EQUALITY | {"<", "<=", ">", ">="}
_MATCHING = {"in", "like", "ilike"}
_ORDERLESS = {"count", "sum", "avg", "cast", "lower", "upper", "length"}


def needs_order(name: str, arrow_type: pa.DataType, sql: str | None) -> bool:
    """Whether the column is an ordered categorical, on whose order the SQL may depend."""
    return _types.is_ordered(arrow_type) and (sql is None or _Sql(sql).may_need_order(name))


def check_uses(
    column: InputColumn, arrow_type: pa.DataType, sql: str | None, instants: Set[str] = frozenset()
) -> str | None:
    """Returns the column's zone if the SQL may depend on it. Raises DataError if on its order.

    `sql` is None for a resident table, which any SQL may query, and which keeps no zone.

    `instants` names the parameters and the columns that are of type timestamptz.
    """
    name = column.name
    if not column.is_declared and not column.type.labels and needs_order(name, arrow_type, sql):
        raise column_error(
            name,
            "its categories have an order of their own, which gpuagg would ignore; declare the "
            f"column as enum(least,...,most) to keep it, or as {column.type} to sort it as that",
            suggests_type=True,
        )
    if not (zone := _types.local_zone(arrow_type)):
        return None
    if not column.is_declared and sql is not None:
        return zone if _Sql(sql).may_need_zone(name, instants) else None
    # Local times would disagree with every parameter, literal and bound that has an offset.
    if not column.is_declared or column.type in (_types.DATE, _types.TIMESTAMP):
        raise column_error(
            name,
            f"its zone is {zone}, which gpuagg would not keep; declare the column as timestamptz "
            "and give queries a time_zone, or convert it to local times first, as with pandas' "
            "tz_localize(None) or pyarrow's local_timestamp",
            suggests_type=True,
        )
    return None


def has_offset(text: str) -> bool:
    return _HAS_OFFSET.fullmatch(f"'{text.lower()}'") is not None


class _Sql:
    """A SELECT as tokens in lower case. An index outside them gives the empty string."""

    def __init__(self, sql: str) -> None:
        self._tokens: list[str] = []
        # The clause that each token is in, and how many brackets are open there.
        self._places: list[tuple[str, int]] = []
        # The SQL cannot be analysed: it has column aliases, or quotes or comments that _TOKEN does
        # not know.
        self._is_opaque = False
        clause, depth = "", 0
        for token in _TOKEN.findall(sql.lower()):
            last = self[len(self._tokens) - 1]
            if token.startswith(("--", "/*")):
                self._is_opaque |= token.startswith("/*") and "/*" in token[2:]
                continue
            self._is_opaque |= token.startswith("$") and not token[1:].isdigit()
            self._is_opaque |= (last, token[0]) in (("e", "'"), ("u", "&"))
            self._is_opaque |= (clause, token) == ("from", "(")
            if _HAS_OFFSET.fullmatch(token):
                token = _INSTANT
                if last == "timestamptz":
                    del self._tokens[-1], self._places[-1]
            if token in _CLAUSES and depth == 0 and last not in ("distinct", "within", "as", "."):
                clause = token
            depth += (token in ("(", "[")) - (token in (")", "]"))
            self._tokens.append(token)
            self._places.append((clause, depth))
            # A cast to timestamptz changes nothing in a literal that has an offset, or a parameter.
            match self._tokens[-6:]:
                case [*_, value, "::", "timestamptz"] if value == _INSTANT or value[0] == "$":
                    del self._tokens[-2:], self._places[-2:]
                case ["cast", "(", value, "as", "timestamptz", ")"] if (
                    value == _INSTANT or value[0] == "$"
                ):
                    self._tokens[-6:] = [value]
                    del self._places[-5:]

    def __getitem__(self, index: int) -> str:
        return self._tokens[index] if 0 <= index < len(self._tokens) else ""

    def may_need_order(self, name: str) -> bool:
        return self._cannot_find(name) or not all(
            self._ignores_order(*use) for use in self._uses(name)
        )

    def may_need_zone(self, name: str, instants: Set[str]) -> bool:
        names = {_INSTANT, *(form for name in instants for form in _spellings(name))}
        uses = self._uses(name)
        return self._cannot_find(name) or not all(self._ignores_zone(*use, names) for use in uses)

    def _cannot_find(self, name: str) -> bool:
        # PostgreSQL cuts a long name short.
        return self._is_opaque or len(name.encode()) > 60

    def _uses(self, name: str) -> Iterator[tuple[int, int]]:
        """The indexes of the tokens before and after each mention of the column, or each *."""
        spellings = _spellings(name)
        for i, token in enumerate(self._tokens):
            before = i - 3 if self[i - 1] == "." else i - 1
            is_star = token == "*" and self[before] in ("select", "distinct", "all", ",")
            is_other = self[i + 1] in ("(", ".") or self[i - 1] == "as" or token in _CLAUSES
            if is_star or (token in spellings and not is_other and self._places[i][0] != "from"):
                yield before, i + 1

    def _is_item(self, before: int, after: int, *clauses: str) -> bool:
        """Whether the use is a whole entry in the list of one of these clauses."""
        clause, depth = self._places[before + 1]
        has_alias = clause == "select" and self[after + 1] in (",", "from")
        return (
            clause in clauses
            and depth == 0
            and self[before] in ("select", "distinct", "by", ",")
            and (self[after] in _ENDS - {"and", "or"} or has_alias)
        )

    def _is_null_test(self, after: int) -> bool:
        return self[after] == "is" and "null" in (self[after + 1], self[after + 2])

    def _function(self, before: int, after: int) -> str:
        """The name of the function whose only argument is the use, or the empty string."""
        before -= self[before] == "distinct"
        return self[before - 1] if self[before] == "(" and self[after] in (")", "as") else ""

    def _ignores_order(self, before: int, after: int) -> bool:
        # coalesce may return the column's value, so the use of its result is tested.
        if self[before] in ("(", ",") and self[after] in (",", ")"):
            depth = self._places[before][1]
            outside = [i for i, place in enumerate(self._places) if place[1] < depth]
            function = max((i for i in outside if i < before), default=-1)
            if self[function] == "coalesce":
                return self._ignores_order(function - 1, 1 + min(i for i in outside if i > before))
        if self._is_item(before, after, "select"):
            return not self._is_sort_key(before, after)
        return (
            self._is_item(before, after, "group")
            or self._is_null_test(after)
            or self._function(before, after) in _ORDERLESS
            or self[after] in _EQUALITY | {"::"}
            or self[after + (self[after] == "not")] in _MATCHING
            or (self[before] in _EQUALITY and self[after] in _ENDS)
            or (self[before], self[after]) == ("case", "when")
        )

    def _is_sort_key(self, before: int, after: int) -> bool:
        """Whether ORDER BY may mean this output column, by its number or its alias."""
        tokens = list(zip(self._tokens, self._places, strict=True))
        number = 1 + tokens[: before + 1].count((",", ("select", 0)))
        has_star = any(
            t == "*" and self[i + 1] in (",", "from") for i, t in enumerate(self._tokens)
        )
        alias = self[after + (self[after] == "as")].strip('"')
        return any(
            self[i - 1] in ("by", ",", "(")
            and (
                token.strip('"') == alias
                or (token.strip('"') == "coalesce" and self[i + 1] != "(")
                or (token.isdecimal() and (has_star or int(token) == number))
            )
            for i, (token, (clause, _)) in enumerate(tokens)
            if clause == "order"
        )

    def _ignores_zone(self, before: int, after: int, instants: Set[str]) -> bool:
        # These aggregates return one of the column's values, so the use of their result is tested.
        if self._function(before, after) in ("min", "max"):
            return self._ignores_zone(
                before - 2 - (self[before] == "distinct"), after + 1, instants
            )
        if (self[before - 8], self[before], self[after]) == ("percentile_disc", "by", ")"):
            return self._ignores_zone(before - 9, after + 1, instants)
        if self[after] == "between" and self[after + 1] in instants and self[after + 2] == "and":
            last = after + 3
        else:
            last = after + 1 if self[after] in _COMPARISON else -1
        return (
            self._is_item(before, after, "select", "group", "order")
            or self._is_null_test(after)
            or self._function(before, after) == "count"
            or (self[before - 1], self[before], self[after]) == ("epoch", "from", ")")
            or (self[before] in _STARTS and self[last] in instants and self[last + 1] in _ENDS)
            or (
                self[before - 2] in _STARTS
                and self[before - 1] in instants
                and self[before] in _COMPARISON
                and self[after] in _ENDS
            )
        )


def _spellings(name: str) -> tuple[str, str]:
    return name.lower(), '"' + name.lower().replace('"', '""') + '"'
