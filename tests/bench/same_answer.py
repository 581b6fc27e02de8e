"""Says whether an answer is one that DuckDB could have given.

SQL leaves the order of tied rows open, and so also which of them a LIMIT keeps. An answer is valid
if it has as many rows as DuckDB's, and each is a different row of the query without its LIMIT whose
sort keys are those of DuckDB's row in that place.
"""

import json
from typing import Any

import duckdb
import pyarrow as pa

Node = dict[str, Any]

# DuckDB rounds a float sum at every step, and its averages are floats.
TOLERANCE = 1e-9


def with_sort_keys(peer: duckdb.DuckDBPyConnection, sql: str, *, keeps_limit: bool) -> str:
    """Gives the query with an output for each sort key after its own."""
    [(text,)] = peer.execute("select json_serialize_sql(?)", [sql]).fetchall()
    tree = json.loads(text)
    select: Node = tree["statements"][0]["node"]
    outputs: list[Node] = list(select["select_list"])
    for modifier in select["modifiers"]:
        for order in modifier.get("orders", []):
            select["select_list"].append(resolve(order["expression"], outputs) | {"alias": ""})
    if not keeps_limit:
        select["modifiers"] = [m for m in select["modifiers"] if m["type"] == "DISTINCT_MODIFIER"]
    [(rewritten,)] = peer.execute("select json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()
    return str(rewritten)


def resolve(key: Node, outputs: list[Node]) -> Node:
    """A sort key may name an output, by its position or its alias."""
    if key["class"] == "CONSTANT":
        return outputs[int(key["literal"]["text"]) - 1]
    names = [name.lower() for name in key.get("column_names", [])]
    return next((output for output in outputs if [output["alias"].lower()] == names), key)


def same(left: str, right: str, *, is_float: bool) -> str:
    if not is_float:
        return f"{left} is not distinct from {right}"
    is_close = f"abs({left} - {right}) <= {TOLERANCE} * greatest(abs({right}), 1)"
    return f"({left} is not distinct from {right} or {is_close})"


def is_valid_answer(peer: duckdb.DuckDBPyConnection, sql: str, answer: pa.Table) -> bool:
    expected = peer.sql(with_sort_keys(peer, sql, keeps_limit=True)).to_arrow_table()
    width = len(peer.sql(sql).columns)
    if answer.shape != (expected.num_rows, width):
        return False
    names = [f"c{i}" for i in range(expected.num_columns)]
    # Each of our rows, beside the sort keys of its place.
    placed = pa.table([*answer.columns, *expected.columns[width:]], names=names)
    matches = " and ".join(
        same(f"ours.{name}", f"every.{name}", is_float=pa.types.is_floating(field.type))
        for name, field in zip(names, expected.schema, strict=True)
    )
    peer.register("placed", placed)
    [(matched,)] = peer.execute(f"""
        with ours as (select *, count(*) as repeats, row_number() over () as id
                      from placed group by all),
             every({", ".join(names)}) as ({with_sort_keys(peer, sql, keeps_limit=False)})
        select coalesce(sum(repeats), 0)
        from (select any_value(repeats) as repeats from ours join every on {matches}
              group by id having count(*) >= any_value(repeats))""").fetchall()
    peer.unregister("placed")
    return bool(matched == answer.num_rows)
