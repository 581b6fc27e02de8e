"""Cases with their expected answers in a gzipped file: a line of JSON for each table."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from model import Case, Column, Kind, Outcome, Request, Table


def append(path: Path, table: Table, cases: list[Case]) -> None:
    with gzip.open(path, "at") as file:
        print(json.dumps([asdict(table), [asdict(case) for case in cases]]), file=file)


def read_columns(columns: list[dict[str, Any]]) -> list[Column]:
    return [Column(kind=Kind(fields.pop("kind")), **fields) for fields in columns]


def read_case(fields: dict[str, Any]) -> Case:
    request = fields.pop("request")
    request["parameters"] = read_columns(request["parameters"])
    expected = [Outcome(**outcome) for outcome in fields.pop("expected")]
    return Case(Request(**request), expected, **fields)


def read(path: Path) -> Iterator[tuple[Table, list[Case]]]:
    with gzip.open(path, "rt") as file:
        for table, cases in map(json.loads, file):
            yield (
                Table(table["row_count"], read_columns(table["columns"])),
                [*map(read_case, cases)],
            )
