"""Aggregates a Spark DataFrame on several servers.

Each task sends its partition to a server for partial states. States are exact and merge in any
order, so the answer depends neither on the partitioning nor on which server did what.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

import pyarrow as pa

from gpuagg import _api, _batches, _errors
from gpuagg._api import Message
from gpuagg._batches import Rows
from gpuagg._control import Control
from gpuagg._convert import InputColumn
from gpuagg._errors import Error, OptionError, column_error
from gpuagg._job import checked_text
from gpuagg._parameters import for_one_call
from gpuagg._plan import DeclaredTypes, Plan, Planner
from gpuagg._query import encode_scan_batches, encode_scan_query, scan
from gpuagg._replies import decode_result
from gpuagg._server_pool import ReplayBuffer, ServerPool
from gpuagg._session import Session
from gpuagg._settings import Options
from gpuagg._source import Source
from gpuagg._sql_text import explain_mode
from gpuagg._time_zones import shown_in_zone, zone_of_columns

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, Row

__all__ = ["aggregate"]

_STATES = "partition int, state binary, error string"
_STATES_SCHEMA = pa.schema({"partition": pa.int32(), "state": pa.binary(), "error": pa.string()})


def aggregate(
    df: "DataFrame",
    sql: str,
    servers: str | Sequence[str],
    params: Sequence[object] = (),
    *,
    types: Mapping[str, str] | None = None,
    time_zone: str | None = None,
    **options: Unpack[Options],
) -> pa.Table:
    """Runs an aggregate query on `df`, whatever its FROM name is, and returns a pyarrow table.

    Partitions are spread over `servers`, and one whose server fails goes to the next. `params`,
    `types` and `time_zone` are those of `Client.query`, and `options` those of `connect`, whose
    files and variables are read on the driver. The executors need this package too.

    EXPLAIN starts no Spark job, and gives the plan that each task would run. EXPLAIN ANALYZE runs
    each partition as a query of its own, and gives their plans one after another.
    """
    sql = checked_text(sql, "the SQL")
    pool = ServerPool([servers] if isinstance(servers, str) else servers, options)
    parameters = for_one_call(params)
    declared_types = DeclaredTypes(types)
    source = _SparkFrame(df)
    explain = explain_mode(sql)

    def zone_for(plan: Plan) -> str:
        return checked_text(time_zone or zone_of_columns(plan.zones), "time_zone")

    def prepare(session: Session, control: Control) -> tuple[_Task, list[Message]]:
        plan = Planner(session, sql, parameters.types, declared_types).plan(source, control)
        form = _api.FORM_ARROW if explain else _api.FORM_PARTIAL_STATES
        query = encode_scan_query(sql, zone_for(plan), plan, parameters, form)
        # A scan of no rows fails, before the job starts, if the query has no partial states.
        replies = scan(session, query, [], control)
        return _Task(pool, plan, query, session.batch_bytes, bool(explain)), replies

    task, empty_replies = pool.run(0, prepare)
    if explain == "plan":
        return decode_result(empty_replies)
    plan = task.plan
    states = source.select(plan.columns).mapInArrow(task.reduce_rows, _STATES)
    if explain:
        return _join_plans(_collect(states), decode_result(empty_replies))
    # A partition's states stay together, so that no merging task can mix those of two attempts.
    shuffled = states.repartition(len(pool), "partition")
    rows = _collect(shuffled.mapInArrow(task.merge_states, _STATES))
    query = encode_scan_query(sql, zone_for(plan), plan, parameters, _api.FORM_ARROW)

    def finish(session: Session, control: Control) -> list[Message]:
        return scan(session, query, _encode_states(bytes(row.state) for row in rows), control)

    return shown_in_zone(decode_result(pool.run(0, finish)), zone_for(plan))


def _collect(states: "DataFrame") -> list["Row"]:
    """Runs the Spark job, and raises the error of any task that has recorded one."""
    rows: list[Row] = states.collect()
    if errors := [row.error for row in rows if row.error]:
        raise _decode_error(min(errors))
    return rows


def _join_plans(rows: Sequence["Row"], plan_of_no_rows: pa.Table) -> pa.Table:
    """Lists each partition's plan under its number. A partition with no rows has no plan."""
    lines = []
    for row in sorted(rows, key=lambda row: row.partition):
        lines.append(f"Partition {row.partition}:")
        lines += (f"  {line}" for line in json.loads(row.state))
    return pa.table([lines], plan_of_no_rows.schema) if lines else plan_of_no_rows


class _SparkFrame(Source):
    """The driver's view of the rows, which only the executors read."""

    def __init__(self, df: "DataFrame") -> None:
        if df.isStreaming:
            raise OptionError("a streaming DataFrame has no end; aggregate it in foreachBatch")
        self._df = df
        self._fields = df.schema.fields

    def _read_names(self) -> Sequence[str]:
        return [field.name for field in self._fields]

    def arrow_type(self, position: int) -> pa.DataType:
        from pyspark.sql.pandas.types import to_arrow_type

        spark_type = self._fields[position].dataType
        if spark_type.simpleString() == "timestamp":
            # Spark reckons days in its session's zone.
            return pa.timestamp("us", self._df.sparkSession.conf.get("spark.sql.session.timeZone"))
        try:
            return to_arrow_type(spark_type)
        except (TypeError, AssertionError):
            # PySpark asserts that it has a zone for a timestamp inside a list or a struct.
            problem = f"gpuagg has no type for {spark_type.simpleString()}"
            raise column_error(self.names[position], problem) from None

    def read(self, columns: Sequence[InputColumn]) -> Iterator[Rows]:
        raise OptionError("a Spark DataFrame is not read on the driver")

    def select(self, columns: Sequence[InputColumn]) -> "DataFrame":
        """Selects by position, since Spark gives a dot in a name a meaning, and ignores case."""
        from pyspark.sql.functions import lit

        numbered = self._df.toDF(*(f"c{i}" for i in range(len(self._fields))))
        if not columns:
            return numbered.select(lit(True))
        return numbered.select(*(f"c{column.position}" for column in columns))


@dataclass(frozen=True)
class _Task:
    """Runs on the executors. Nothing is kept on a server, so Spark may repeat it freely."""

    pool: ServerPool
    plan: Plan
    query: bytes
    batch_bytes: int
    # If set, a partition's one "state" is the lines of its plan, in JSON.
    is_explain: bool

    def reduce_rows(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        columns = self.plan.columns
        rows = (Rows(batch.num_rows, batch.columns[: len(columns)]) for batch in batches)
        resized = _batches.rebatch(rows, columns, self.batch_bytes, Control(None))
        return self._send(encode_scan_batches(resized, self.plan))

    def merge_states(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        def states() -> Iterator[bytes]:
            for batch in batches:
                if errors := batch.column("error").drop_null():
                    raise _decode_error(errors[0].as_py())
                yield from batch.column("state").to_pylist()

        return self._send(_encode_states(states()))

    def _send(self, messages: Iterator[bytes]) -> Iterator[pa.RecordBatch]:
        from pyspark import TaskContext

        context = TaskContext.get()
        partition = context.partitionId() if context else 0
        try:
            with ReplayBuffer(messages) as replayable:
                if replayable.is_empty():
                    return
                replies = self.pool.run(
                    partition,
                    lambda session, control: scan(session, self.query, replayable, control),
                )
        except Error as error:
            if error.is_transient:
                raise
            # The error is returned as a row. If it were raised here, Spark would repeat the task in
            # vain, and the driver would get it only as text.
            yield _state_row(partition, None, _encode_error(error))
            return
        if self.is_explain:
            lines = decode_result(replies).column(0).to_pylist()
            yield _state_row(partition, json.dumps(lines).encode(), None)
        for reply in replies:
            for state in reply.partial_states:
                yield _state_row(partition, state, None)


def _state_row(partition: int, state: bytes | None, error: str | None) -> pa.RecordBatch:
    return pa.record_batch([[partition], [state], [error]], _STATES_SCHEMA.names).cast(
        _STATES_SCHEMA
    )


def _encode_states(states: Iterable[bytes]) -> Iterator[bytes]:
    for state in states:
        yield _api.AggregateScanRequest(partial_states=[state]).SerializeToString()


def _encode_error(error: Error) -> str:
    return json.dumps([type(error).__name__, str(error), vars(error)])


def _decode_error(text: str) -> Error:
    name, message, attributes = json.loads(text)
    error: Error = getattr(_errors, name)(message)
    vars(error).update(attributes)
    return error
