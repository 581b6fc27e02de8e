"""Seeded queries of the kinds that dashboards send, on the tables of dashboard_tables.py."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

UNITS = "microseconds milliseconds second minute hour day week month quarter year decade century"
# In a template, {name} stands for any of that name's choices.
CHOICES = {
    "unit": [*UNITS.split(), "millennium"],
    "time": ["ts", "ts", "tz", "tz", "day", "day", "absent"],
    "bucket": [
        *["date_trunc('{unit}', {time})"] * 5,
        "{time}::date",
        "day::timestamp",
        "date_trunc('{unit}', {time})::date",
        "date_trunc('{unit}', ts::date)",
        "date_trunc('{unit}', date_trunc('{unit}', ts))",
        "coalesce(date_trunc('{unit}', ts), '2001-02-03 04:05:06.7')",
    ],
    "key": [
        *["tenant", "item", "visitor", "url", "{bucket}"] * 4,
        *["kind", "flag", "token", "region", "odd", "price", "wide", "ratio", "ts"],
        *["item % 50", "lower(url)", "substr(url, 3)", "length(url)", "url LIKE {pattern}"],
    ],
    "integer": ["quantity", "quantity", "close", "bytes", "token", "kind", "item * quantity"],
    "exact": ["{integer}", "{integer}", "price", "price * quantity", "wide"],
    "number": ["{exact}", "{exact}", "latency", "odd", "ratio"],
    "text": ["url", "url", "region", "upper(url)"],
    "value": ["{number}", "{number}", "{text}", "{time}", "visitor"],
    "pattern": ["'%item%'", "'%a'", "'abcdef_%'", "'%é%'", "'%/_'", "'_%日%'"],
    "row_test": [
        *["flag", "NOT flag", "quantity > 5", "kind = 3", "price < 100", "region = 'north'"],
        *["url LIKE {pattern}", "url NOT ILIKE {pattern}", "flag AND quantity <> 0"],
        *["latency IS NOT NULL", "tenant IN (1, 2, 30) OR kind IS NULL"],
    ],
    "filter": [*["", "", "", " FILTER (WHERE {row_test})"] * 8, " FILTER (WHERE item < -99)"],
    "fraction": [
        *["0", "1", "0.5", "0.5", "0.95", "0.99", "0.1", "0.3", "0.7", "0.07", "0.28", "1e-300"],
        *["0.3333333333333333", "0.6666666666666667", "0.9999999999999999"],
    ],
    "direction": ["", "", " DESC"],
    "unusual": ["1", "NULL::int4", "'a'::text", "price / 3", "flag", "nullif(kind, 1)", "-odd"],
    "count": [
        *["count(*)", "count(*){filter}", "count({value}){filter}"],
        *["count(DISTINCT {value}){filter}", "count(DISTINCT {key}){filter}"],
        "count(DISTINCT {unusual})",
        "count(DISTINCT 70 / quantity) FILTER (WHERE quantity <> 0)",
    ],
    "exact_aggregate": [
        *["{count}", "{count}", "sum({exact}){filter}", "sum({exact}){filter}"],
        *["min({exact}){filter}", "max({exact}){filter}", "bit_or(quantity)", "bit_and(bytes)"],
        "percentile_disc({fraction}) WITHIN GROUP (ORDER BY {exact}{direction}){filter}",
    ],
    "small": ["{count}", "sum(quantity){filter}", "min(quantity)", "max(item){filter}"],
    "float_aggregate": [
        *["sum(latency){filter}", "avg(latency){filter}", "sum(spiky)", "avg(ratio)"],
        *["min(odd){filter}", "max(odd)", "max(latency)", "min(ratio)", "sum(ratio::float8)"],
        "percentile_cont({fraction}) WITHIN GROUP (ORDER BY {number}{direction}){filter}",
        "percentile_cont({fraction}) WITHIN GROUP (ORDER BY latency{direction}){filter}",
        "percentile_disc({fraction}) WITHIN GROUP (ORDER BY odd{direction}){filter}",
    ],
    "other_aggregate": [
        *["min({text}){filter}", "max({text}){filter}", "min({time})", "max({time}){filter}"],
        *["bool_and(flag){filter}", "bool_or(quantity > 6)"],
        "percentile_disc({fraction}) WITHIN GROUP (ORDER BY {value}{direction}){filter}",
    ],
    # Numerics with no fixed scale.
    "quotient": [
        *["avg({exact}){filter}", "avg({exact}){filter}", "sum(price / 3){filter}"],
        *["sum({exact}) / 100.0", "{exact_aggregate}::numeric / nullif({small}, 0)"],
        *["100.0 * {small} / count(*)", "avg(close) - 1099511627800", "var_pop(quantity)"],
        *["coalesce(avg(price){filter}, -1)", "max(price / 7)"],
    ],
    "arithmetic": [
        *["{small} + {small}", "{small} - {small}", "{small} * {small}", "-{small}"],
        *["{small} / count(*)", "{small} / 3", "{small} % 4", "abs({small})"],
        *["sum(close) - count(close) * 1099511627776", "max(close) - min(close)"],
        *["round({quotient})", "round({quotient}, 1)", "round(sum(price), -2)"],
        *["floor({quotient})", "ceil(avg(quantity))", "avg(quantity)::int2"],
        *["avg(price)::numeric(9, 1)", "sum(price)::float4", "{exact_aggregate}::float8"],
        *["{float_aggregate} - {float_aggregate}", "{float_aggregate} / count(*)"],
        *["-{float_aggregate}", "round({float_aggregate})", "sum(latency) * {small}"],
        *["coalesce({exact_aggregate}, 0)", "coalesce({float_aggregate}, {small}, 1)"],
        "CASE WHEN {small} > 2 THEN {small} WHEN {small} IS NULL THEN 3 END",
        "CASE WHEN avg(quantity) >= 2 THEN sum(price) ELSE -sum(price) END",
        "CASE WHEN sum(quantity) <> 0 THEN 1000 / sum(quantity) ELSE 0 END",
    ],
    # These fail for some groups of most tables, and seldom for the first.
    "failing": [
        *["100 / {small}", "sum(price) / ({small} - 3)", "avg(ratio) / sum(quantity)"],
        *["max(bytes) * count(*)", "sum(bytes)::int8", "min(token) - 1", "-min(token)"],
        *["(sum(item) * 40)::int2", "sum(price)::numeric(6, 2)", "max(quantity) * 310000000"],
        *["max(odd) * 1e10", "min(odd)::float4", "max(odd) * min(odd)", "sum(spiky)::int4"],
        *["sqrt(sum(quantity)::float8)", "sum(700 / (item - 77))"],
    ],
    "measure": [
        *["{exact_aggregate}", "{exact_aggregate}", "{float_aggregate}", "{other_aggregate}"],
        *["{quotient}", "{arithmetic}", "{arithmetic}"],
    ],
    # With these a scan no longer reads url or region by its own codes.
    "text_use": [
        *["min(url){filter}", "max(url)", "min(region)", "max(region){filter}"],
        *["max(coalesce(url, region))", "min(CASE WHEN flag THEN url ELSE region END)"],
        *["count(*) FILTER (WHERE url {comparison} region)", "count(nullif(region, url))"],
        *["count(*) FILTER (WHERE url > 'abcdefg')", "count(DISTINCT coalesce(region, url))"],
        "percentile_disc({fraction}) WITHIN GROUP (ORDER BY {text}{direction})",
    ],
    "beside_text": [
        *["count(DISTINCT {text}){filter}", "count(DISTINCT visitor)", "sum(quantity)"],
        "percentile_cont({fraction}) WITHIN GROUP (ORDER BY latency)",
    ],
    "text_key": ["url", "region", "kind", "coalesce(region, url)", "url < region"],
    "row_value": ["{value}", "{value}", "{key}", "flag", "-latency", "price / 3"],
    "order": ["", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"],
    "comparison": ["<", "<=", ">", ">=", "=", "<>"],
}
LIMITS = [0, 1500, *[1, 3, 5, 10, 10, 25, 100] * 3]
OFFSETS = [*[0] * 9, 1, 2, 7, 60]
LIST_LENGTHS = [3, 10, 64, 65, 300]

# Gives, as SQL, some values that an expression has in the rows or groups of "FROM ...".
Sampler = Callable[[str, str], list[str]]


@dataclass
class Dashboard:
    outputs: list[str]
    source: str  # from FROM to HAVING
    order: list[str] = field(default_factory=list)
    # What settles ties in gpuagg, and must be spelled out for PostgreSQL.
    ties: list[str] = field(default_factory=list)
    limit: int | None = None
    offset: int = 0

    def select(self, order: list[str]) -> str:
        outputs = ", ".join(f"{output} AS o{i}" for i, output in enumerate(self.outputs))
        sql = f"SELECT {outputs} {self.source}"
        return sql + (f" ORDER BY {', '.join(order)}" if order else "")

    def sql(self) -> str:
        limit = "" if self.limit is None else f" LIMIT {self.limit}"
        return self.select(self.order) + limit + (f" OFFSET {self.offset}" if self.offset else "")


class Dashboards:
    def __init__(self, random: Random, sample: Sampler, is_sorted: bool) -> None:
        """`is_sorted` says that the table has order_by, so that `id` is not a row's position."""
        self._random = random
        self._sample = sample
        self._is_sorted = is_sorted

    def draw(self) -> Dashboard:
        shapes = [self._top_groups, self._kept_groups, self._collections, self._top_rows]
        shapes += [self._failure, self._tested_texts]
        (shape,) = self._random.choices(shapes, [7, 5, 3, 3, 2, 4])
        return shape()

    def _fill(self, template: str) -> str:
        return re.sub(
            r"{(\w+)}", lambda name: self._fill(self._random.choice(CHOICES[name[1]])), template
        )

    def _some(self, template: str, counts: list[int]) -> list[str]:
        return [*dict.fromkeys(self._fill(template) for _ in range(self._random.choice(counts)))]

    def _rows(self) -> str:
        tests = self._some("({row_test})", [0, 0, 1])
        if self._random.random() < 0.3:
            column = self._random.choice(["id", "tenant", "ts"])
            low, high = self._sample(column, "FROM t")[:2]
            tests.append(f"{column} BETWEEN SYMMETRIC {low} AND {high}")
        return "FROM t" + (f" WHERE {' AND '.join(tests)}" if tests else "")

    def _groups(self, key_counts: list[int]) -> Dashboard:
        keys = self._some("{key}", key_counts)
        source = self._rows() + (f" GROUP BY {', '.join(keys)}" if keys else "")
        return Dashboard([*keys], source, ties=keys)

    def _cut(self, query: Dashboard) -> Dashboard:
        query.limit = self._random.choice(LIMITS)
        query.offset = self._random.choice(OFFSETS)
        return query

    def _sort(self, query: Dashboard, terms: list[str]) -> Dashboard:
        query.order += [term + self._fill("{order}") for term in terms]
        # The text of a numeric with no fixed scale has all its digits. Adding 0 turns -0 into 0.
        query.outputs += [f"({t} + 0)::text" if re.search("avg|var_| / ", t) else t for t in terms]
        return self._cut(query)

    def _group_test(self, query: Dashboard, depth: int = 0) -> str:
        """Compares with values that groups really have, since the bounds must decide equality."""
        random = self._random
        if depth < 2 and random.random() < 0.3:
            a, b = (self._group_test(query, depth + 1) for _ in range(2))
            return random.choice([f"({a} AND {b})", f"({a} OR {b})", f"NOT ({a} OR {b})"])
        term = f"({random.choice([*[self._fill('{measure}')] * 7, random.choice(query.ties)])})"
        a, b, c = self._sample(term, query.source)
        tests = [
            *[f"{term} {{comparison}} {a}"] * 8,
            *[f"{a} {{comparison}} {term}", f"NOT {term} {{comparison}} {a}"],
            *[f"{term} BETWEEN {a} AND {b}", f"{term} NOT BETWEEN {a} AND {b}"],
            *[f"{term} IN ({a}, {b}, {c})", f"{term} NOT IN ({a}, {b})"],
            *[f"{term} IS NULL", f"{term} IS NOT NULL", f"{term} IS DISTINCT FROM {a}"],
            *["{small} {comparison} {small}", "{exact_aggregate} {comparison} 2.5"],
            *["{exact_aggregate} {comparison} -1e19", "{small} NOT IN (1, NULL)"],
            *["{float_aggregate} {comparison} {exact_aggregate}", "bool_and(flag){filter}"],
        ]
        return self._fill(random.choice(tests))

    def _top_groups(self) -> Dashboard:
        query = self._groups([1, 1, 1, 2, 2, 3])
        terms = self._some("{measure}", [0, 1, 1, 1, 1, 2, 3])
        if self._random.random() < 0.3:
            terms.insert(self._random.randint(0, len(terms)), self._random.choice(query.ties))
        return self._sort(query, terms)

    def _kept_groups(self) -> Dashboard:
        query = self._groups([1, 1, 1, 2])
        query.source += f" HAVING {self._group_test(query)}"
        if self._random.random() < 0.3:
            query.outputs.append("count(*)")
            query.order = query.ties
            return query
        return self._sort(query, self._some("{measure}", [0, 1, 1]))

    def _collections(self) -> Dashboard:
        query = self._groups([0, 1, 1, 2])
        value = self._random.choice([self._fill("{number}"), self._fill("{value}"), *query.ties])
        within = f"({{fraction}}) WITHIN GROUP (ORDER BY {value}{{direction}}){{filter}}"
        query.outputs += [
            *self._some(f"count(DISTINCT {value}){{filter}}", [0, 1, 2]),
            *self._some(f"percentile_disc{within}", [0, 1, 3]),
            *self._some("percentile_cont({fraction}) WITHIN GROUP (ORDER BY {number})", [0, 2]),
            *self._some("count(DISTINCT {value}){filter}", [1, 2]),
            f"count({value})",
        ]
        query.limit = 300 if query.ties else None
        return query

    def _top_rows(self) -> Dashboard:
        query = Dashboard(["id", *self._some("{value}", [0, 1, 3])], self._rows(), ties=["id"])
        terms = self._some("{row_value}", [0, 1, 1, 1, 1, 2, 3])
        return self._sort(query, terms + ["id"] * self._is_sorted)

    def _code_test(self, column: str) -> str:
        """A test that the column's codes can answer: see server/compiler/code_tests.h."""
        random = self._random
        a, b, c = self._sample(column, f"FROM t WHERE id >= {random.randrange(900)}")
        others = [f"'abcdef{'a' * n}'" for n in range(random.choice(LIST_LENGTHS) - 3)]
        members = ", ".join([a, *others, b, c])
        tests = [
            *[f"= {a}", f"= {b}", f"<> {a}", "= 'absent'", "IS NULL", "IS NOT NULL"],
            *[f"IN ({members})", f"IN ({members})", f"NOT IN ({members})", f"IN ({a}, NULL)"],
            *[f"IS DISTINCT FROM {a}", f"IS NOT DISTINCT FROM {b}", f"= {c} OR {column} IS NULL"],
            *[f"= {a} OR {column} > {b}", f"IN ({members}) AND {column} <= {b}"],
            f"= {a} OR url < region",
        ]
        return f"({column} {random.choice(tests)})"

    def _tested_texts(self) -> Dashboard:
        """Filters by a text column's codes, and also orders its texts or lets them meet others."""
        random = self._random
        column = random.choice(["url", "url", "region"])
        columns = [column, *random.choice([[], [], [], ["url"], ["region"]])]
        source = "FROM t WHERE " + random.choice([" AND ", " OR "]).join(
            map(self._code_test, columns)
        )
        if random.random() < 0.2:
            return self._sort(Dashboard(["id"], source, ties=["id"]), [column, "id"])
        keys = self._some("{text_key}", [0, 0, 1, 1, 2])
        source += f" GROUP BY {', '.join(keys)}" if keys else ""
        outputs = [*keys, "count(*)", f"count(*) FILTER (WHERE {self._code_test(column)})"]
        query = Dashboard([*outputs, *self._some("{beside_text}", [0, 1, 2])], source, ties=keys)
        return self._sort(query, self._some("{text_use}", [1, 2, 3]))

    def _failure(self) -> Dashboard:
        """An error in a sort key or in HAVING counts, even in a group that LIMIT would drop."""
        query = self._groups([1, 1, 2])
        if self._random.random() < 0.4:
            query.source += self._fill(" HAVING {failing} {comparison} 5")
            return self._sort(query, ["count(*)"])
        return self._sort(query, [*self._some("{small}", [0, 1]), self._fill("{failing}")])
