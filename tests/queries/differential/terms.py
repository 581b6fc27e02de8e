"""Typed pieces of SQL, each in two spellings: gpuagg's and the reference's."""

from dataclasses import dataclass, replace
from decimal import Decimal

from model import DECIMALS, EXACT, NUMERICS, Column, Kind

MAX_DIGITS = 38
# A product with more places has no fixed scale, unless all its digits fit.
MAX_PRODUCT_SCALE = 24
# Of a numeric with no fixed scale.
MAX_SIGNIFICANT_DIGITS = 150
MAX_SAMPLES = 20
NUMERIC_LIMITS = frozenset({"numeric field overflow"})
# gpuagg computes every constant while planning. PostgreSQL leaves those that depend on its time
# zone or date style until a row needs them.
EARLY_CONSTANT_LIMITS = frozenset({"out of range"})
FINITE_LIMITS = frozenset({"NaN or infinity to numeric"})


@dataclass(frozen=True)
class Term:
    kind: Kind
    sql: str
    # The same for PostgreSQL, with the documented differences spelled out.
    reference: str
    varies: bool = False
    # Bounds on the digits before and after the point, of a number that is not a float.
    whole: int = 0
    scale: int = 0
    limits: frozenset[str] = frozenset()
    may_skip_errors: bool = False
    # Values that it takes, as text, for comparisons that sometimes hold.
    samples: tuple[str, ...] = ()

    def limited_by(self, limits: frozenset[str]) -> "Term":
        return replace(self, limits=self.limits | limits)


def compose(kind: Kind, template: str, *args: Term, reference: str | None = None) -> Term:
    """Fills in a str.format() template. The result has the digits of its widest argument."""
    return Term(
        kind,
        template.format(*(arg.sql for arg in args)),
        (reference or template).format(*(arg.reference for arg in args)),
        varies=any(arg.varies for arg in args),
        whole=max((arg.whole for arg in args), default=0) if kind in DECIMALS else 0,
        scale=max((arg.scale for arg in args), default=0) if kind in NUMERICS else 0,
        limits=frozenset().union(*(arg.limits for arg in args)),
        may_skip_errors=any(arg.may_skip_errors for arg in args),
    )


def joined(terms: list[Term]) -> Term:
    return compose(terms[0].kind, ", ".join(["{}"] * len(terms)), *terms)


def verbatim(kind: Kind, sql: str) -> Term:
    return Term(kind, sql, sql)


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def standing_for(column: Column, sql: str) -> Term:
    """A term that takes the column's values."""
    texts = [text for text in column.texts() if text is not None]
    whole = (
        max((Decimal(t).adjusted() + 1 for t in texts), default=0) if column.kind in EXACT else 0
    )
    samples = tuple(texts[:: len(texts) // MAX_SAMPLES + 1])
    return Term(column.kind, sql, sql, whole=max(whole, 0), scale=column.scale, samples=samples)
