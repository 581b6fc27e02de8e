"""Compares outcomes, and keeps count of what was really verified."""

import collections
import enum
import hashlib
import itertools
import json
import re

from model import Case, Outcome, Row, Table

MIN_SHARE_WITH_ROWS = 0.5
MAX_SHARE_UNVERIFIED = 0.08
REPORTED_ROWS = 20


class Verdict(enum.Enum):
    SAME_ROWS = "same rows"
    SAME_EMPTY = "same empty result"
    SAME_ERROR = "same error"
    # A query can fail in several ways, and SQL does not say which comes first.
    OTHER_ERROR = "unverified: both failed, differently"
    LIMIT = "unverified: past a documented limit"
    ERROR_AVOIDED = "unverified: failure depends on evaluation order"
    MISMATCH = "MISMATCH"


UNVERIFIED = (Verdict.OTHER_ERROR, Verdict.LIMIT, Verdict.ERROR_AVOIDED)


def comparable_rows(case: Case, outcome: Outcome) -> list[Row]:
    return outcome.rows if case.is_ordered else sorted(outcome.rows, key=repr)


def judge(case: Case, expected: Outcome, actual: Outcome) -> Verdict:
    if actual.error is None:
        if expected.error is not None:
            return Verdict.ERROR_AVOIDED if case.may_skip_errors else Verdict.MISMATCH
        is_same = comparable_rows(case, actual) == comparable_rows(case, expected)
        if not is_same or actual.types != expected.types:
            return Verdict.MISMATCH
        return Verdict.SAME_ROWS if actual.rows else Verdict.SAME_EMPTY
    if re.match(r"[A-Z_]+: ", actual.error):
        return Verdict.MISMATCH
    if expected.error is not None:
        if expected.error not in actual.error:
            return Verdict.OTHER_ERROR
        is_same = expected.sql_state in (None, actual.sql_state)
        return Verdict.SAME_ERROR if is_same else Verdict.MISMATCH
    return Verdict.LIMIT if any(part in actual.error for part in case.limits) else Verdict.MISMATCH


def verdicts(case: Case, outcomes: list[Outcome]) -> list[Verdict]:
    return [judge(case, *pair) for pair in zip(case.expected, outcomes, strict=True)]


def report(
    table: Table, case: Case, outcomes: list[Outcome], verdict: Verdict = Verdict.MISMATCH
) -> str:
    """Describes the first call that has the verdict."""
    request = case.request
    call = verdicts(case, outcomes).index(verdict)
    expected, actual = case.expected[call], outcomes[call]
    lines = [request.sql, f"call {call} of {request.call_count}, on {table.row_count} rows"]
    if request.ranges:
        lines.append(f"ranges (start, count): {request.ranges}")
    lines += [f"${i} {p.sql_type}: {p.texts()}" for i, p in enumerate(request.parameters, 1)]
    for column in table.named_in(request.sql).columns:
        form = " (dictionary)" if column.as_dictionary else ""
        lines.append(f"{column.name} {column.sql_type}{form}: {column.texts()[:REPORTED_ROWS]}")
    pairs = itertools.zip_longest(comparable_rows(case, expected), comparable_rows(case, actual))
    index, rows = next(((i, p) for i, p in enumerate(pairs) if p[0] != p[1]), (0, (None, None)))
    for label, outcome, row in zip(("expected", "actual"), (expected, actual), rows, strict=True):
        result = f"{len(outcome.rows)} rows of ({', '.join(outcome.types)}), row {index} = {row}"
        error = outcome.error and f"{outcome.error} (SQLSTATE {outcome.sql_state})"
        lines.append(f"{label}: {error or result}")
    return "\n  ".join(lines)


class Tally:
    def __init__(self) -> None:
        self._calls: collections.Counter[Verdict] = collections.Counter()
        self._queries = 0
        self._values = 0
        self._digest = hashlib.sha256()

    @property
    def mismatches(self) -> int:
        return self._calls[Verdict.MISMATCH]

    def add(self, case: Case, outcomes: list[Outcome]) -> bool:
        """Returns whether every call was acceptable."""
        found = verdicts(case, outcomes)
        self._queries += 1
        self._calls.update(found)
        for verdict, outcome in zip(found, outcomes, strict=True):
            if verdict == Verdict.SAME_ROWS:
                self._values += sum(value is not None for row in outcome.rows for value in row)
            # Which of several errors a query reports depends on how its rows were cut up.
            record = [outcome.error is None, outcome.types, comparable_rows(case, outcome)]
            self._digest.update(json.dumps(record).encode())
        return Verdict.MISMATCH not in found

    def conclude(self) -> bool:
        """Prints the counts and returns whether the run passed."""
        calls = self._calls.total()
        print(f"{self._queries} queries, {calls} calls, {self._values} equal non-NULL values")
        for verdict in Verdict:
            print(f"{self._calls[verdict]:8} {verdict.value}")
        print("digest:", self._digest.hexdigest())
        is_thorough = (
            self._calls[Verdict.SAME_ROWS] > MIN_SHARE_WITH_ROWS * calls
            and sum(self._calls[verdict] for verdict in UNVERIFIED) <= MAX_SHARE_UNVERIFIED * calls
        )
        if not is_thorough:
            print("too few calls were verified")
        return is_thorough and self.mismatches == 0
