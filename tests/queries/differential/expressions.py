"""Seeded, well-typed expressions."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

from functions import draw_call
from model import (
    DECIMALS,
    DRAWN,
    EXACT,
    FLOATS,
    INTEGERS,
    NUMBERS,
    NUMERICS,
    TIMES,
    Column,
    Kind,
    Value,
)
from tables import TEXT_PIECES, draw_column
from terms import (
    EARLY_CONSTANT_LIMITS,
    FINITE_LIMITS,
    MAX_DIGITS,
    MAX_PRODUCT_SCALE,
    MAX_SIGNIFICANT_DIGITS,
    NUMERIC_LIMITS,
    Term,
    compose,
    joined,
    quoted,
    standing_for,
    verbatim,
)

COMPARISONS = ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]
CLOCK_UNITS = ["microseconds", "milliseconds", "second", "minute", "hour"]
CALENDAR_UNITS = ["day", "week", "month", "quarter", "year", "decade", "century", "millennium"]
OTHER_FIELDS = ["dow", "isodow", "doy", "isoyear", "epoch"]
FIELD_SCALES = {"second": 6, "milliseconds": 3, "epoch": 6}
INTERVALS = [
    "interval '1 day'",
    "interval '90' DAY",
    "interval '1 month'",
    "interval '-13 months'",
    "interval '1-6' YEAR TO MONTH",
    "interval '1 year 2 days 03:04:05.5 ago'",
    "interval 'P1M2DT3H'",
    "1.5 * interval '1 month 1 second'",
]
INTEGER_DIGITS = {Kind.INT2: 5, Kind.INT4: 10, Kind.INT8: 19}
AWKWARD_NUMBERS = ["0.5", "2.5", "-0.005", "1e3", "32767.5", "9223372036854775808", "1e-20", "1e30"]
# What is cast to text and back.
PARSED = [Kind.BOOL, *INTEGERS, *FLOATS, *TIMES]
# What converts to each kind without a cast.
NARROWER = {
    Kind.INT4: [Kind.INT2],
    Kind.INT8: INTEGERS,
    Kind.NUMERIC: INTEGERS,
    Kind.QUOTIENT: EXACT,
    Kind.FLOAT4: EXACT,
    Kind.FLOAT8: NUMBERS,
    Kind.TIMESTAMP: [Kind.DATE],
    Kind.TIMESTAMPTZ: TIMES,
}


def within_limits(term: Term) -> Term:
    """Lets a numeric overflow, if it may have too many digits."""
    most = MAX_SIGNIFICANT_DIGITS if term.kind == Kind.QUOTIENT else MAX_DIGITS
    may_overflow = term.kind in NUMERICS and term.whole + term.scale > most
    return term.limited_by(NUMERIC_LIMITS) if may_overflow else term


def divided(term: Term, left: Term, right: Term) -> Term:
    """Gives a quotient its digits. It has at most 20 significant ones, or its operands' places."""
    scale = max(20, left.scale, right.scale)
    return within_limits(replace(term, whole=left.whole + right.scale, scale=scale))


@dataclass(frozen=True)
class Expressions:
    """Makes expressions of the given leaves. Parameters that they use are added to the list."""

    random: Random
    leaves: list[Term]
    parameters: list[Column]
    call_count: int
    is_per_row: bool
    # Whether the leaves are one text column, or groups: text functions are quick on nothing else.
    allows_text: bool = False
    depth: int = 0

    def draw(self, *kinds: Kind) -> Term:
        """An expression of one of the kinds, at most `depth` operators deep."""
        kind = self.random.choice(kinds)
        if self.depth <= 0 or self.chance(0.2):
            leaves = [leaf for leaf in self.leaves if leaf.kind in kinds]
            if leaves and self.chance(0.85):
                return self.random.choice(leaves)
            return self.constant(kind)
        inner = replace(self, depth=self.depth - 1)
        if kind in PARSED and self.may_write and self.chance(0.05):
            term = inner.cast(kind, inner.written(inner.draw(kind)))
            return replace(term, whole=INTEGER_DIGITS.get(kind, 0))
        if self.chance(0.2):
            term = draw_call(inner, kind, NARROWER.get(kind, []))
        else:
            term = inner.conditional(kind) if self.chance(0.15) else OPERATORS[kind](inner, kind)
        if not term.varies and re.search("timestamptz|::text|date_trunc", term.sql):
            term = term.limited_by(EARLY_CONSTANT_LIMITS)
        return within_limits(term)

    @property
    def may_write(self) -> bool:
        """Whether to cast values to text: per row, that would count as a second column."""
        return not self.is_per_row or not self.allows_text

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *choices: str) -> str:
        return self.random.choice(choices)

    def parameter(self, column: Column) -> Term:
        self.parameters.append(column)
        return replace(standing_for(column, f"${len(self.parameters)}"), may_skip_errors=True)

    def for_each_call(self, choices: Sequence[Value], shapes_plan: bool) -> list[Value]:
        """A parameter that shapes the plan must be the same in every call."""
        values = self.random.choices(choices, k=self.call_count)
        return values[:1] * self.call_count if shapes_plan else values

    def constant(self, kind: Kind) -> Term:
        if kind == Kind.QUOTIENT:
            return self.quotient(self.constant(Kind.NUMERIC), verbatim(Kind.INT4, "7"))
        if self.chance(0.03):
            # PostgreSQL drops the other arguments of a NULL constant unevaluated.
            return replace(verbatim(kind, f"NULL::{kind}"), may_skip_errors=True)
        if self.chance(0.15):
            column = draw_column(self.random, "", kind, self.call_count, 0.05, wildness=0.1)
            term = self.parameter(column)
            return compose(kind, "{}::text", term) if kind == Kind.TEXT else term
        column = draw_column(self.random, "", kind, 1, 0, wildness=0.1)
        text = standing_for(column, "").samples[0]
        is_bare = kind == Kind.INT4 or (kind == Kind.NUMERIC and column.scale > 0)
        return standing_for(column, f"({text})" if is_bare else f"{quoted(text)}::{kind}")

    def small_integer(self, low: int, high: int, shapes_plan: bool = False) -> Term:
        if self.chance(0.1):
            values = self.for_each_call(range(low, high + 1), shapes_plan)
            return self.parameter(Column("", Kind.INT4, values))
        return verbatim(Kind.INT4, f"({self.random.randint(low, high)})")

    def untyped(self, choices: list[str], shapes_plan: bool = False) -> Term:
        """A quoted literal, or a parameter sent as text, whose type comes from its use."""
        if self.chance(0.25):
            values = self.for_each_call(choices, shapes_plan)
            return self.parameter(Column("", Kind.TEXT, values))
        return verbatim(Kind.TEXT, quoted(self.random.choice(choices)))

    def comparable(self, left: Term) -> Term:
        if left.samples and self.chance(0.5):
            return self.untyped(list(left.samples))
        if left.kind in NUMBERS and self.chance(0.2):
            finite = [text for text in left.samples if text[-1].isdigit() and "e" not in text]
            return verbatim(Kind.NUMERIC, f"({self.pick(*AWKWARD_NUMBERS, *finite)})")
        family = next((kinds for kinds in (NUMBERS, TIMES) if left.kind in kinds), [left.kind])
        return self.draw(*family) if self.chance(0.5) else self.draw(left.kind)

    def conditional(self, kind: Kind) -> Term:
        first = self.draw(kind)
        second = self.draw(kind, *NARROWER.get(kind, []))
        form = self.random.randrange(5)
        if form == 0:
            return compose(kind, "COALESCE({}, {})", first, second)
        if form == 1:
            return compose(kind, "NULLIF({}, {})", first, self.draw(kind))
        if form == 2:
            subject = self.draw(*DRAWN)
            template = "CASE {} WHEN {} THEN {} ELSE {} END"
            return compose(kind, template, subject, self.draw(subject.kind), first, second)
        arms = ["ELSE {2}", "WHEN {3} THEN {2}", "WHEN {3} THEN {2} ELSE NULL"]
        template = "CASE WHEN {0} THEN {1} " + self.pick(*arms) + " END"
        condition = self.draw(Kind.BOOL)
        other = self.draw(Kind.BOOL) if "{3}" in template else condition
        term = compose(kind, template, condition, first, second, other)
        # A branch that a constant rules out takes its aggregates with it.
        return term if condition.varies and other.varies else replace(term, may_skip_errors=True)

    def arithmetic(self, kind: Kind, operators: str, left: Term, right: Term) -> Term:
        operator = self.random.choice(operators)
        if self.chance(0.5):
            left, right = right, left
        template = f"({{0}} {operator} {{1}})"
        if operator in "/%" and self.chance(0.8):
            template = f"CASE WHEN {{1}} <> 0 THEN {template} END"
        term = compose(kind, template, left, right)
        if operator == "/" and kind == Kind.QUOTIENT:
            return divided(term, left, right)
        if operator == "*" and kind in DECIMALS:
            term = replace(term, whole=left.whole + right.whole, scale=left.scale + right.scale)
            if kind == Kind.NUMERIC and term.scale > MAX_PRODUCT_SCALE:
                # Such a product may have no fixed scale.
                return replace(compose(kind, "round({}, 9)", within_limits(term)), scale=9)
            return term
        if kind == Kind.QUOTIENT:
            # A tiny quotient has its digits far from the point.
            return replace(
                term, whole=term.whole + 1, scale=term.scale + max(left.whole, right.whole)
            )
        return replace(term, whole=term.whole + 1)

    def sign(self, kind: Kind) -> Term:
        return compose(kind, self.pick("(- {})", "abs({})", "(+ {})"), self.draw(kind))

    def cast(self, kind: Kind, arg: Term, name: str | None = None) -> Term:
        template = self.pick("({})::TYPE", "CAST({} AS TYPE)")
        return compose(kind, template.replace("TYPE", name or kind), arg)

    def written(self, arg: Term) -> Term:
        # Adding zero turns -0 into 0.
        reference = f"({{}} + 0::{arg.kind})::text" if arg.kind in FLOATS else None
        return compose(Kind.TEXT, "({})::text", arg, reference=reference)

    def quotient(self, left: Term, right: Term) -> Term:
        return divided(compose(Kind.QUOTIENT, "({} / {})", left, right), left, right)

    def round_float(self, kind: Kind) -> Term:
        args = self.draw(kind), self.small_integer(-3, 6, shapes_plan=True)
        return compose(kind, "round({}, {})", *args, reference="round_float({}, {})")

    def for_text(self) -> "Expressions":
        if self.allows_text or self.chance(0.2):
            return self
        column = self.random.choice([leaf for leaf in self.leaves if leaf.kind == Kind.TEXT])
        if self.chance(0.2):
            column = self.written(self.random.choice([t for t in self.leaves if t.kind in PARSED]))
        return replace(self, leaves=[column], allows_text=True)

    def integer(self, kind: Kind) -> Term:
        form = self.random.randrange(11 if kind == Kind.INT4 else 8)
        if form < 5:
            narrower = self.draw(*INTEGERS[: INTEGERS.index(kind) + 1])
            return self.arithmetic(kind, "+-*/%", self.draw(kind), narrower)
        if form == 5:
            return self.sign(kind)
        if form == 8:
            term = compose(kind, "length({})", self.for_text().draw(Kind.TEXT))
        elif form == 9:
            term = compose(kind, "({} - {})", self.draw(Kind.DATE), self.draw(Kind.DATE))
        else:
            term = self.cast(kind, self.draw(Kind.BOOL) if form == 10 else self.draw(*NUMBERS))
        return replace(term, whole=INTEGER_DIGITS[kind])

    def numeric(self, kind: Kind) -> Term:
        form = self.random.randrange(9)
        if form < 3:
            return self.arithmetic(kind, "+-**%", self.draw(kind), self.draw(*EXACT))
        if form == 3:
            return self.sign(kind)
        if form == 4:
            template = self.pick("floor({})", "ceil({})", "round({})")
            term = compose(kind, template, self.draw(*NUMERICS))
            return replace(term, whole=term.whole + 1, scale=0)
        if form == 5:
            most = self.random.choice([5, 5, 24])
            kept = self.small_integer(-3, most, shapes_plan=True)
            term = compose(kind, "round({}, {})", self.draw(*DECIMALS, Kind.QUOTIENT), kept)
            return replace(term, whole=term.whole + 1, scale=most)
        if form == 7 and self.chance(0.5):
            places = self.random.randint(0, 4)
            term = compose(kind, f"round(({{}})::numeric, {places})", self.draw(*FLOATS))
            return replace(term, whole=MAX_DIGITS, scale=places).limited_by(FINITE_LIMITS)
        if form == 6:
            time, field = self.time_field()
            term = compose(kind, f"extract({field} FROM {{}})", time).limited_by(FINITE_LIMITS)
            whole = 15 if field == "epoch" else 8
            return replace(term, whole=whole, scale=FIELD_SCALES.get(field, 0))
        precision, scale = self.random.choice(
            [(18, 0), (18, 6), (12, 2), (9, 3), (5, 1), (38, 0), (30, 12), (38, 20)]
        )
        term = self.cast(kind, self.draw(*NUMBERS), f"numeric({precision},{scale})")
        return replace(term, whole=precision - scale, scale=scale).limited_by(FINITE_LIMITS)

    def unconstrained(self, kind: Kind) -> Term:
        form = self.random.randrange(10 if self.is_per_row else 12)
        if form < 3:
            return self.arithmetic(kind, "+-*/%", self.draw(kind), self.draw(kind, *EXACT))
        if form == 3:
            return self.sign(kind)
        if form == 4 and self.chance(0.5):
            # A constant would be planned with a fixed scale.
            arg = self.draw(*FLOATS)
            term = compose(kind, "({})::numeric" if arg.varies else "(({})::numeric / 1)", arg)
            return replace(term, whole=MAX_SIGNIFICANT_DIGITS).limited_by(
                FINITE_LIMITS | NUMERIC_LIMITS
            )
        if form >= 10:
            powers = [f"power({{}}, {exponent})" for exponent in ("2", "3", "-1", "0.5", "1.25")]
            term = compose(
                kind, self.pick("sqrt({})", "sqrt(abs({}))", *powers), self.draw(*NUMERICS)
            )
            return replace(term, whole=3 * term.whole + term.scale, scale=max(term.scale, 20))
        left, right = self.draw(Kind.NUMERIC), self.draw(*EXACT)
        if self.chance(0.5):
            left, right = right, left
        if self.chance(0.8):
            right = compose(right.kind, "NULLIF({}, 0)", right)
        return self.quotient(left, right)

    def float4(self, kind: Kind) -> Term:
        form = self.random.randrange(4)
        if form < 2:
            return self.arithmetic(kind, "+-*/", self.draw(kind), self.draw(kind))
        return self.sign(kind) if form == 2 else self.cast(kind, self.draw(*NUMBERS))

    def float8(self, kind: Kind) -> Term:
        form = self.random.randrange(8)
        if form < 3:
            left = self.draw(*FLOATS)
            right = self.draw(*NUMBERS) if left.kind == kind else self.draw(kind, *EXACT)
            return self.arithmetic(kind, "+-*/", left, right)
        if form == 3:
            return self.sign(kind)
        if form == 4:
            template = self.pick("floor({})", "ceil({})", "round({})")
            return compose(kind, template, self.draw(*FLOATS, *INTEGERS))
        if form == 5:
            return self.round_float(kind)
        if form == 6 and self.chance(0.5):
            time, field = self.time_field()
            term = compose(kind, f"date_part('{field}', {{}})", time)
            return term.limited_by(FINITE_LIMITS)
        if form == 7 and self.chance(0.3):
            return compose(kind, "({})::numeric::float8", self.draw(*FLOATS)).limited_by(
                FINITE_LIMITS
            )
        return self.cast(kind, self.draw(*NUMBERS))

    def time_field(self) -> tuple[Term, str]:
        time = self.draw(*TIMES)
        clock = [] if time.kind == Kind.DATE else CLOCK_UNITS
        return time, self.pick(*clock, *CALENDAR_UNITS, *OTHER_FIELDS)

    def date(self, kind: Kind) -> Term:
        if self.chance(0.4):
            return self.cast(kind, self.draw(*TIMES))
        template = self.pick("({0} + {1})", "({0} - {1})", "({1} + {0})")
        return compose(kind, template, self.draw(kind), self.small_integer(-800, 800))

    def timestamp(self, kind: Kind) -> Term:
        form = self.random.randrange(7)
        if form == 0:
            return self.cast(kind, self.draw(*TIMES))
        if form == 5:
            zone = self.pick("America/New_York", "Australia/Lord_Howe", "Asia/Kolkata", "PST")
            time = self.draw(Kind.TIMESTAMP if kind == Kind.TIMESTAMPTZ else Kind.TIMESTAMPTZ)
            return compose(kind, f"({{}} AT TIME ZONE '{zone}')", time)
        if form == 6:
            stride = self.pick("15 minutes", "1 day", "7 days 1 us")
            return compose(kind, f"date_bin('{stride}', {{}}, '2001-01-01 00:07')", self.draw(kind))
        if form < 3:
            unit = self.pick(*CLOCK_UNITS, *CALENDAR_UNITS)
            time = self.draw(kind, Kind.DATE if kind == Kind.TIMESTAMPTZ else kind)
            return compose(kind, f"date_trunc('{unit}', {{}})", time)
        template = f"({{}} {self.pick('+', '-')} {self.pick(*INTERVALS)})"
        time = self.draw(kind, Kind.DATE if kind == Kind.TIMESTAMP else kind)
        return compose(kind, template, time)

    def text(self, kind: Kind) -> Term:
        one = self.for_text()
        form = self.random.randrange(6 if self.may_write else 5)
        if form == 5:
            return self.written(self.draw(*PARSED, *NUMERICS))
        text = one.draw(kind)
        if form < 2:
            return compose(kind, self.pick("lower({})", "upper({})", "trim({})"), text)
        if form == 2:
            template = f"trim({self.pick('BOTH', 'LEADING', 'TRAILING')} {{}} FROM {{}})"
            return compose(kind, template, self.untyped(["a", "ab ", "é日", ""]), text)
        if form == 3:
            args = [text, self.small_integer(-2, 5)]
            if self.chance(0.3):
                return compose(kind, "substring({} FROM {})", *args)
            template = self.pick("substring({} FROM {} FOR {})", "substring({}, {}, {})")
            return compose(kind, template, *args, self.small_integer(-self.chance(0.1), 6))
        field = self.small_integer(*self.random.choice([(1, 3), (1, 3), (-3, -1), (-3, 3)]))
        return compose(kind, "split_part({}, {}, {})", text, self.untyped([*",aé", ""]), field)

    def like(self) -> Term:
        pieces = ["%", "%", "%", "_", *(p for p in TEXT_PIECES if p != "\\"), "\\%", "\\\\"]
        patterns = ["".join(self.random.choices(pieces, k=n)) + end for n in (1, 2) for end in "%_"]
        operator = self.pick("", "", "NOT ") + self.pick("LIKE", "ILIKE")
        escape = self.pick("", "", "", " ESCAPE ''", " ESCAPE 'b'")
        text = self.for_text().draw(Kind.TEXT)
        if self.chance(0.15):
            array = f"{self.pick('ANY', 'ALL')} (ARRAY[{{}}])"
            items = joined([verbatim(Kind.TEXT, quoted(pattern)) for pattern in patterns])
            return compose(Kind.BOOL, f"({{}} {operator} {array})", text, items)
        return compose(Kind.BOOL, f"({{}} {operator} {{}}{escape})", text, self.untyped(patterns))

    def membership(self, left: Term) -> Term:
        if left.samples and self.chance(0.3):
            items = [text.replace("\\", "\\\\") for text in left.samples]
            arrays = ["{" + ",".join(f'"{item}"' for item in items[:n]) + "}" for n in (0, 2, 20)]
            return compose(
                Kind.BOOL, "({} = ANY ({}))", left, self.untyped(arrays, shapes_plan=True)
            )
        flat = replace(self, depth=0, leaves=self.leaves if self.chance(0.2) else [])
        count = self.random.choice([1, 2, 3, 12])
        if self.chance(0.2):
            members = joined([flat.draw(left.kind) for _ in range(count)])
            operator = self.pick("= ANY", "= ANY", "<> ALL", "< ANY", ">= ALL")
            return compose(Kind.BOOL, f"({{}} {operator} (ARRAY[{{}}]))", left, members)
        members = joined(
            [
                self.untyped(list(left.samples))
                if left.samples and self.chance(0.5)
                else flat.draw(left.kind)
                for _ in range(count)
            ]
        )
        return compose(Kind.BOOL, self.pick("({} IN ({}))", "({} NOT IN ({}))"), left, members)

    def predicate(self, kind: Kind) -> Term:
        form = self.random.randrange(14)
        if form < 3:
            template = self.pick("({} AND {})", "({} OR {})", "(NOT ({} OR {}))")
            first = self.draw(kind)
            if re.fullmatch(r"k\d", first.reference):
                # PostgreSQL's grammar would merge a key's own AND or OR into this one, and then
                # find no key there.
                first = self.cast(kind, first)
            return replace(compose(kind, template, first, self.draw(kind)), may_skip_errors=True)
        if form == 3:
            template = self.pick("(NOT {})", "({} IS TRUE)", "({} IS NOT FALSE)", "({} IS UNKNOWN)")
            return compose(kind, template, self.draw(kind))
        if form == 4:
            return self.like() if self.chance(0.9) else self.cast(kind, self.draw(Kind.INT4))
        left = self.draw(*DRAWN)
        if form == 5:
            return compose(kind, self.pick("({} IS NULL)", "({} IS NOT NULL)"), left)
        if form < 8:
            return replace(self.membership(left), may_skip_errors=True)
        if form == 8:
            operator = self.pick("", "NOT ") + "BETWEEN" + self.pick("", "", " SYMMETRIC")
            bounds = self.comparable(left), self.comparable(left)
            term = compose(kind, f"({{}} {operator} {{}} AND {{}})", left, *bounds)
            return replace(term, may_skip_errors=True)
        return compose(kind, f"({{}} {self.pick(*COMPARISONS)} {{}})", left, self.comparable(left))


OPERATORS: dict[Kind, Callable[[Expressions, Kind], Term]] = {
    Kind.BOOL: Expressions.predicate,
    **dict.fromkeys(INTEGERS, Expressions.integer),
    Kind.NUMERIC: Expressions.numeric,
    Kind.QUOTIENT: Expressions.unconstrained,
    Kind.FLOAT4: Expressions.float4,
    Kind.FLOAT8: Expressions.float8,
    Kind.DATE: Expressions.date,
    Kind.TIMESTAMP: Expressions.timestamp,
    Kind.TIMESTAMPTZ: Expressions.timestamp,
    Kind.TEXT: Expressions.text,
}
