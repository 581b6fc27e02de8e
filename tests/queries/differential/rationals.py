"""The aggregates that gpuagg computes exactly, from their textbook definitions.

Each result is rounded once, square roots included. Raises OverflowError past the greatest float8.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

# A float stands only for NaN or an infinity.
Number = Fraction | float
Numbers = Sequence[Number]


def mean(values: Numbers) -> Number:
    return total(values) / len(values)


def total(values: Numbers) -> Number:
    special = [value for value in values if isinstance(value, float)]
    return sum(special) if special else sum(values, Fraction(0))


def deviations(xs: Numbers, ys: Numbers) -> Number:
    """The sum of the products of deviations from the means."""
    if any(isinstance(value, float) for value in (*xs, *ys)):
        return math.nan
    x_mean, y_mean = mean(xs), mean(ys)
    return total([(x - x_mean) * (y - y_mean) for x, y in zip(xs, ys, strict=True)])


def divide(dividend: Number, divisor: Number) -> Number | None:
    if divisor == 0:
        return None
    is_special = isinstance(dividend, float) or isinstance(divisor, float)
    return math.nan if is_special else dividend / divisor


def root(square: Number | None) -> Number | None:
    """Close enough to round as the true root does: exact, or strictly between the same ties."""
    if square is None or isinstance(square, float):
        return square
    unit = 2**1200
    floor = math.isqrt(math.floor(square * unit * unit))
    is_exact = Fraction(floor, unit) ** 2 == square
    return Fraction(2 * floor + (not is_exact), 2 * unit)


def population(xs: Numbers, ys: Numbers) -> Number | None:
    return divide(deviations(xs, ys), Fraction(len(xs)))


def sample(xs: Numbers, ys: Numbers) -> Number | None:
    return divide(deviations(xs, ys), Fraction(len(xs) - 1))


def slope(ys: Numbers, xs: Numbers) -> Number | None:
    return divide(deviations(xs, ys), deviations(xs, xs))


def intercept(ys: Numbers, xs: Numbers) -> Number | None:
    rise = slope(ys, xs)
    return mean(ys) - rise * mean(xs) if isinstance(rise, Fraction) else rise


def r_squared(ys: Numbers, xs: Numbers) -> Number | None:
    rise, run = slope(ys, xs), slope(xs, ys)
    if rise is None or run is None:
        return None if rise is None else Fraction(1)
    return rise * run


def correlation(ys: Numbers, xs: Numbers) -> Number | None:
    rise = slope(ys, xs)
    size = root(r_squared(ys, xs))
    if rise is None or size is None or deviations(ys, ys) == 0:
        return None
    return -size if rise < 0 else size


ONE_ARGUMENT: dict[str, Callable[[Numbers], Number | None]] = {
    "sum": total,
    "avg": mean,
    "var_pop": lambda xs: population(xs, xs),
    "var_samp": lambda xs: sample(xs, xs),
    "variance": lambda xs: sample(xs, xs),
    "stddev_pop": lambda xs: root(population(xs, xs)),
    "stddev_samp": lambda xs: root(sample(xs, xs)),
    "stddev": lambda xs: root(sample(xs, xs)),
}

TWO_ARGUMENTS: dict[str, Callable[[Numbers, Numbers], Number | None]] = {
    "covar_pop": population,
    "covar_samp": sample,
    "corr": correlation,
    "regr_avgx": lambda _, xs: mean(xs),
    "regr_avgy": lambda ys, _: mean(ys),
    "regr_sxx": lambda _, xs: deviations(xs, xs),
    "regr_syy": lambda ys, _: deviations(ys, ys),
    "regr_sxy": deviations,
    "regr_slope": slope,
    "regr_intercept": intercept,
    "regr_r2": r_squared,
}


def aggregate(name: str, rows: Sequence[Numbers]) -> float | None:
    """Each row holds the function's arguments, none of them NULL."""
    if not rows:
        return None
    columns = list(zip(*rows, strict=True))
    result = ONE_ARGUMENT[name](*columns) if name in ONE_ARGUMENT else TWO_ARGUMENTS[name](*columns)
    return None if result is None else float(result)
