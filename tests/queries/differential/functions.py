"""Calls of scalar functions and operators, for expressions.py to draw among its own forms."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from model import DRAWN, EXACT, FLOATS, INTEGERS, NUMBERS, NUMERICS, TIMES, Kind
from terms import NUMERIC_LIMITS, Term, compose, joined, verbatim

if TYPE_CHECKING:
    from expressions import Expressions

# Where PostgreSQL 15's width_bucket overflows a float, its result is arbitrary.
BUCKET_LIMITS = NUMERIC_LIMITS | {"value out of range: overflow"}
INT8_DIGITS = 19
SOUGHT_TEXTS = ["a", "b", "ab", "é", " ", ""]


def extreme(source: "Expressions", kind: Kind, narrower: list[Kind]) -> Term:
    count = source.random.choice([0, 1, 1, 1, 2, 4])
    args = [source.draw(kind), *(source.draw(kind, *narrower) for _ in range(count))]
    source.random.shuffle(args)
    slots = ", ".join(["{}"] * len(args))
    return compose(kind, f"{source.pick('GREATEST', 'LEAST')}({slots})", *args)


def bits(source: "Expressions", kind: Kind) -> Term:
    operator = source.pick("&", "&", "|", "#", "<<", ">>", "~")
    args = [source.draw(kind)]
    if operator in ("<<", ">>"):
        args.append(source.small_integer(-2, 70) if source.chance(0.8) else source.draw(Kind.INT2))
    elif operator != "~":
        args.insert(source.chance(0.5), source.draw(*INTEGERS[: INTEGERS.index(kind) + 1]))
    template = "(~ {})" if operator == "~" else f"({{}} {operator} {{}})"
    return replace(compose(kind, template, *args), whole=INT8_DIGITS)


def width_bucket(source: "Expressions", kind: Kind) -> Term:
    value = source.draw(*NUMBERS)
    if source.chance(0.3):
        bounds = [source.draw(*NUMBERS) for _ in range(2)]
    else:
        finite = [text for text in value.samples if text[-1].isdigit() and len(text) < 20]
        texts = source.random.sample(["0", "1", "-7", "100", "0.3", "2.5", *finite], 2)
        bounds = [replace(verbatim(Kind.NUMERIC, f"({text})"), whole=20) for text in texts]
    count = source.small_integer(1 - 2 * source.chance(0.05), 12)
    term = compose(kind, "width_bucket({}, {}, {}, {})", value, *bounds, count)
    return replace(term, whole=2, may_skip_errors=True).limited_by(BUCKET_LIMITS)


def position(source: "Expressions", kind: Kind) -> Term:
    texts = source.for_text()
    sought = texts.draw(Kind.TEXT) if source.chance(0.3) else source.untyped(SOUGHT_TEXTS)
    template = source.pick("strpos({0}, {1})", "position({1} IN {0})")
    return replace(compose(kind, template, texts.draw(Kind.TEXT), sought), whole=10)


def whole_float(source: "Expressions", kind: Kind) -> Term:
    template = source.pick("sign({})", "trunc({})", "sqrt({})", "sqrt(abs({}))", "sqrt(abs({}))")
    return compose(kind, template, source.draw(*FLOATS, *INTEGERS))


def math(source: "Expressions", kind: Kind) -> Term:
    """A float4 hides the last bit of the float8, in which glibc is now and then wrong."""
    args = [source.draw(*FLOATS, *INTEGERS)]
    positive = source.pick("{}", *["abs({}::float8) + 0.5"] * 3)
    small = source.pick("{}", *["least(abs({}::float8), 50)"] * 3)
    template = source.pick(
        *(f"{name}({positive})" for name in ("ln", "ln", "log", "log10")),
        f"exp({small})",
        f"exp(-({small}))",
        f"(({small}) ^ {source.pick('2', '3', '-1', '0.5::float8')})",
        f"power({positive}, {{}})",
    )
    if template.startswith("power"):
        args.append(source.draw(*FLOATS) if source.chance(0.3) else source.small_integer(-3, 2))
    return compose(kind, template.replace("{}::", "({})::") + "::float4", *args)


def whole_numeric(source: "Expressions", kind: Kind) -> Term:
    if source.chance(0.3):
        return replace(compose(kind, "sign({})", source.draw(*NUMERICS)), whole=1, scale=0)
    if source.chance(0.4):
        term = compose(kind, "trunc({})", source.draw(*NUMERICS))
        return replace(term, whole=term.whole + 1, scale=0)
    most = source.random.choice([5, 5, 24])
    places = source.small_integer(-3, most, shapes_plan=True)
    term = compose(kind, "trunc({}, {})", source.draw(*EXACT, Kind.QUOTIENT), places)
    return replace(term, whole=term.whole + 1, scale=most)


def numeric_math(source: "Expressions", kind: Kind) -> Term:
    """Per row, a numeric has only small whole powers."""
    if source.is_per_row:
        bases = [t for t in source.leaves if t.kind == Kind.NUMERIC and t.scale <= 5]
        if not bases:
            return source.draw(kind)
        term = compose(
            kind, f"({{}} ^ {source.pick('2', '2.0', '3')})", source.random.choice(bases)
        )
        return replace(term, whole=3 * term.whole, scale=16)
    positive = source.pick("{}", *["abs({}) + 0.001"] * 3)
    template = source.pick(
        *(f"{name}({positive})" for name in ("ln", "log", "log10")),
        f"log({source.pick('2', '0.5', '1.01')}, {positive})",
        "exp(({}) % 40)",
    )
    term = compose(kind, template, source.draw(*NUMERICS))
    return replace(term, whole=18, scale=term.scale + 34).limited_by(NUMERIC_LIMITS)


def concatenation(source: "Expressions", kind: Kind) -> Term:
    def side() -> Term:
        term = source.draw(Kind.BOOL, *NUMBERS, *TIMES) if source.chance(0.5) else source.draw(kind)
        # Adding zero turns -0 into 0.
        reference = f"({{}} + 0::{term.kind})" if term.kind in FLOATS else None
        return compose(term.kind, "{}", term, reference=reference)

    text = source.draw(kind) if source.chance(0.5) else source.untyped(["-", "", " "])
    if source.chance(0.5):
        return compose(kind, "({} || {} || {})", side(), text, side())
    return compose(kind, source.pick("({0} || {1})", "({1} || {0})"), side(), text)


def part_of_text(source: "Expressions", kind: Kind) -> Term:
    text = source.for_text().draw(kind)
    if source.chance(0.4):
        texts = source.untyped(SOUGHT_TEXTS), source.untyped(["", "aa", "日"])
        return compose(kind, "replace({}, {}, {})", text, *texts)
    count = source.small_integer(-4, 4) if source.chance(0.8) else source.draw(Kind.INT4)
    return compose(kind, source.pick("left({}, {})", "right({}, {})"), text, count)


def collated(source: "Expressions", kind: Kind) -> Term:
    return compose(kind, '(({}) COLLATE "C")', source.draw(kind))


def row_test(source: "Expressions", kind: Kind) -> Term:
    fields = [source.draw(*DRAWN) for _ in range(source.random.choice([1, 2, 2, 2, 3]))]
    flat = replace(source, depth=0)

    def row(terms: list[Term]) -> Term:
        return compose(kind, "ROW({})" if len(terms) == 1 else "({})", joined(terms))

    operator = source.pick(
        *(f"{symbol} {{}}" for symbol in ("=", "<>", "<", "<=", ">", ">=", "<", ">")),
        *(f"{negation}IN ({{}}, {{}}, {{}})" for negation in ("", "NOT ")),
        *(f"IS {negation}DISTINCT FROM {{}}" for negation in ("", "NOT ")),
        source.pick("IS NULL", "IS NOT NULL"),
        source.pick("BETWEEN", "NOT BETWEEN SYMMETRIC") + " {} AND {}",
    )
    others = [row([flat.comparable(f) for f in fields]) for _ in range(operator.count("{}"))]
    return replace(compose(kind, f"({{}} {operator})", row(fields), *others), may_skip_errors=True)


CALLS: dict[Kind, list[Callable[["Expressions", Kind], Term]]] = {
    Kind.BOOL: [row_test],
    Kind.INT2: [bits],
    Kind.INT4: [bits, width_bucket, width_bucket, position],
    Kind.INT8: [bits],
    Kind.NUMERIC: [whole_numeric],
    Kind.QUOTIENT: [numeric_math],
    Kind.FLOAT4: [math],
    Kind.FLOAT8: [whole_float],
    Kind.TEXT: [concatenation, concatenation, part_of_text, collated],
}


def draw_call(source: "Expressions", kind: Kind, narrower: list[Kind]) -> Term:
    """`narrower` are the kinds that convert to this one without a cast."""
    if kind in CALLS and source.chance(0.8):
        return source.random.choice(CALLS[kind])(source, kind)
    return extreme(source, kind, narrower)
