"""Finds out which columns a query reads, and as what types."""

import difflib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from gpuagg import _api, _types
from gpuagg._api import Message
from gpuagg._column_uses import check_uses, needs_order
from gpuagg._control import Control
from gpuagg._convert import InputColumn
from gpuagg._errors import DataError, OptionError, QueryError, column_error
from gpuagg._replies import Description, decode_schema
from gpuagg._session import Session
from gpuagg._source import Source
from gpuagg._sql_text import column_at
from gpuagg._types import SqlType

Schema = Sequence[tuple[str, SqlType]]

_MAX_PLANS = 1024
_MAX_PLANS_OF_ONE_QUERY = 8
# A column of nothing but NULLs has whichever of these suits the SQL.
_TYPES_OF_NULLS = (_types.TEXT, _types.INT8, _types.TIMESTAMP, _types.BOOL)
_MAX_GUESSES = 256
_NO_NAME = "\x01"
_IDENTIFIER_BYTES = 63
_UNDEFINED_COLUMN = "42703"
# The SQLSTATEs that no column's type can cause: a syntax error, an unknown table or column, and a
# column that is neither grouped nor aggregated.
_ERRORS_OF_ANY_TYPES = ("42601", "42P01", _UNDEFINED_COLUMN, "42803")


@dataclass(frozen=True)
class Plan:
    """Which columns of an input one SQL text reads, and as what types."""

    schema: Schema
    columns: Sequence[InputColumn]
    # The types that `columns` had in the source that the plan was made for.
    arrow_types: Sequence[pa.DataType]
    description: Description
    # Whether the server must be told of the columns that are not sent, because column aliases, as
    # in FROM t(a, b), count them.
    needs_schema: bool
    # The Arrow zone of each column whose zone the answer may depend on.
    zones: Mapping[str, str]


def encode_schema(schema: Schema) -> list[dict[str, object]]:
    return [{"name": name, **sql_type._asdict()} for name, sql_type in schema]


def find_name(names: Sequence[str], name: str) -> int | None:
    """Finds a name as SQL does: exactly, or else regardless of case where that is unambiguous."""
    if name in names:
        return names.index(name)
    alike = [i for i, other in enumerate(names) if _fold_case(other) == _fold_case(name)]
    return alike[0] if len(alike) == 1 else None


def _fold_case(text: str) -> bytes:
    return text.encode(errors="replace").lower()


class DeclaredTypes:
    """The types that the user has declared."""

    def __init__(self, declared: Mapping[str, str] | None) -> None:
        self._declared = {name: _types.parse_type(text) for name, text in (declared or {}).items()}
        self.key: tuple[object, ...] = tuple(self._declared.items())

    def declared_in(self, source: Source) -> dict[int, SqlType]:
        positions = {}
        for name, sql_type in self._declared.items():
            position = find_name(source.names, name)
            if position is None:
                raise OptionError(f'a type is given for the column "{name}", which the input lacks')
            positions[position] = sql_type
        return positions

    def columns(
        self, source: Source, positions: Sequence[int], sql: str | None = None
    ) -> Iterator[InputColumn]:
        """Gives each column its SQL type, or raises if it has none. A column of NULLs is text.

        An ordered categorical is an enum only if the SQL may need that, since text allows more.
        """
        declared = self.declared_in(source)
        for position in positions:
            name = source.names[position]
            is_null = pa.types.is_null(_types.value_type(source.arrow_type(position)))
            if position in declared:
                yield InputColumn(position, name, declared[position], is_declared=True)
            elif needs_order(name, source.arrow_type(position), sql) and (
                enum := source.enum_type(position)
            ):
                yield InputColumn(position, name, enum)
            else:
                yield InputColumn(
                    position, name, _types.TEXT if is_null else source.sql_type(position)
                )


class Planner:
    """Makes Plans by asking the server to describe the SQL, and caches them in the session."""

    def __init__(
        self,
        session: Session,
        sql: str,
        parameter_types: Sequence[SqlType] | None,
        declared_types: DeclaredTypes,
    ) -> None:
        """With no `parameter_types`, the SQL may have any number of parameters."""
        self._session = session
        self._sql = sql
        self._parameter_types = parameter_types
        self._declared_types = declared_types

    def known_plan(self, source: Source) -> Plan | None:
        plans: Sequence[Plan] = self._session.plans.get(self._key(source), ())
        with suppress(DataError):
            for plan in plans:
                if [
                    source.arrow_type(c.position) for c in plan.columns
                ] == plan.arrow_types and all(
                    c.is_declared or not c.type.labels or c.type == source.enum_type(c.position)
                    for c in plan.columns
                ):
                    return plan
        return None

    def plan(self, source: Source, control: Control) -> Plan:
        if known := self.known_plan(source):
            return known
        plan = self._make_plan(source, control)
        plans, key = self._session.plans, self._key(source)
        if len(plans) >= _MAX_PLANS:
            plans.clear()
        plans[key] = (plan, *plans.get(key, ()))[:_MAX_PLANS_OF_ONE_QUERY]
        return plan

    def describe_resident(self, control: Control) -> Description:
        return self._description(self._describe(None, control))

    def _key(self, source: Source) -> object:
        return self._sql, source.names, self._parameter_types, self._declared_types.key

    def _make_plan(self, source: Source, control: Control) -> Plan:
        """Looks only at the columns that the SQL may mean. The others are described as text."""
        names = source.names
        self._declared_types.declared_in(source)
        text = _fold_case(self._sql.replace('""', '"'))
        named = {i for i, name in enumerate(names) if _may_name(text, name)}
        positions = self._within_limit(len(names), named)
        known: dict[int, InputColumn] = {}
        untyped: dict[int, DataError] = {}
        while True:
            for position in named - known.keys() - untyped.keys():
                try:
                    (known[position],) = self._declared_types.columns(source, [position], self._sql)
                except DataError as error:
                    untyped[position] = error
            try:
                reply, schema = self._describe_guessing(source, positions, known, untyped, control)
            except QueryError as error:
                # With column aliases, the SQL can reach a column without naming it, and may have
                # failed because that column was described as text.
                if error.sqlstate in _ERRORS_OF_ANY_TYPES or named.issuperset(positions):
                    raise
                named.update(positions)
                continue
            used = [positions[i] for i in reply.used_columns]
            if len(used) == len(positions) < len(names):
                # The SQL has a *, which must not stand for fewer columns than there are.
                positions = list(range(len(names)))
            elif named.issuperset(used):
                break
            named.update(used)
        columns = []
        for i, position in zip(reply.used_columns, used, strict=True):
            if position in untyped:
                raise untyped[position]
            if names.count(names[position]) > 1:
                raise column_error(names[position], "the input has it twice")
            columns.append(known[position]._replace(type=schema[i][1]))
        instants = {column.name for column in columns if column.type == _types.TIMESTAMPTZ}
        # Text would be read as a timestamptz too, but in a zone, so only the given types count.
        given = self._parameter_types or map(_types.type_of_message, reply.parameters)
        instants |= {f"${n}" for n, kind in enumerate(given, 1) if kind == _types.TIMESTAMPTZ}
        zones = {
            column.name: zone
            for column in columns
            if (zone := check_uses(column, source.arrow_type(column.position), self._sql, instants))
        }
        return Plan(
            schema=schema,
            columns=columns,
            arrow_types=[source.arrow_type(position) for position in used],
            description=self._description(reply),
            needs_schema=len(used) < len(names) and self._needs_schema(columns, control),
            zones=zones,
        )

    def _within_limit(self, count: int, named: set[int]) -> list[int]:
        room = max(self._session.limits.max_columns - len(named), 0)
        others = [position for position in range(count) if position not in named]
        return sorted([*named, *others[:room]])

    def _describe_guessing(
        self,
        source: Source,
        positions: list[int],
        known: dict[int, InputColumn],
        untyped: dict[int, DataError],
        control: Control,
    ) -> tuple[Message, Schema]:
        names = source.names
        types = {p: known[p].type if p in known else _types.TEXT for p in positions}
        nulls = [
            position
            for position, column in sorted(known.items())
            if not column.is_declared
            and pa.types.is_null(_types.value_type(source.arrow_type(position)))
        ]
        guesses = dict.fromkeys(
            itertools.chain(
                ((sql_type,) * len(nulls) for sql_type in _TYPES_OF_NULLS),
                itertools.islice(
                    itertools.product(_TYPES_OF_NULLS, repeat=len(nulls)), _MAX_GUESSES
                ),
            )
        )
        errors = []
        for guess in guesses:
            guessed = types | dict(zip(nulls, guess, strict=True))
            schema = [(names[p], guessed[p]) for p in positions]
            try:
                return self._describe(schema, control), schema
            except QueryError as error:
                errors.append(error)
        # A column with no SQL type is the cause if hiding its name changes the error.
        for position, cause in untyped.items():
            try:
                hidden = [(_NO_NAME if p == position else names[p], types[p]) for p in positions]
                self._describe(hidden, control)
            except QueryError as error:
                if (error.sqlstate, error.position) != (errors[0].sqlstate, errors[0].position):
                    raise cause from None
        raise _with_suggestion(errors[0], self._sql, names)

    def _needs_schema(self, columns: Sequence[InputColumn], control: Control) -> bool:
        try:
            reply = self._describe([(column.name, column.type) for column in columns], control)
        except QueryError:
            return True
        return len(reply.used_columns) != len(columns)

    def _describe(self, schema: Schema | None, control: Control) -> Message:
        parameters = list(self._parameter_types or ())
        # Text is inferred anyway, and left out it shows how many parameters the SQL has.
        while parameters and parameters[-1] == _types.TEXT:
            parameters.pop()
        request = _api.DescribeRequest(
            sql=self._sql,
            schema=encode_schema(schema or ()),
            parameters=[sql_type._asdict() for sql_type in parameters],
            resident=schema is None,
        )
        reply = self._session.channel().call("Describe", request.SerializeToString(), control)
        return _api.DescribeReply.FromString(reply)

    def _description(self, reply: Message) -> Description:
        count = len(reply.parameters)
        if self._parameter_types is not None and len(self._parameter_types) != count:
            raise QueryError(
                f"the SQL takes {count} parameter{'' if count == 1 else 's'}, but is given "
                f"{len(self._parameter_types)}"
            )
        parameters = [str(_types.type_of_message(field)) for field in reply.parameters]
        return Description(parameters, decode_schema(reply.results))


def _with_suggestion(error: QueryError, sql: str, names: Sequence[str]) -> QueryError:
    if error.sqlstate == _UNDEFINED_COLUMN and error.position:
        unknown = column_at(sql, error.position)
        by_lower_case = {name.lower(): name for name in names}
        for close in difflib.get_close_matches(unknown.lower(), by_lower_case, n=1):
            error.args = (f'{error}; did you mean "{by_lower_case[close]}"?',)
    return error


def _may_name(sql: bytes, name: str) -> bool:
    """Whether the name is in the SQL as a whole word, or at least as much of it as SQL keeps."""
    word = _fold_case(name)
    if len(word) >= _IDENTIFIER_BYTES:
        return word[: _IDENTIFIER_BYTES - 4] in sql
    start = sql.find(word) if word else -1
    while start >= 0:
        end = start + len(word)
        if not sql[start - 1 : start].isalnum() and not sql[end : end + 1].isalnum():
            return True
        start = sql.find(word, start + 1)
    return False
