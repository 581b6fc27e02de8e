"""Seeded queries with joins and subqueries, on the tables of join_tables.py.

A Relation is a table or a subquery, and a Source is a FROM clause of several. Every join is to a
relation whose key is unique, and no expression can fail, so each query has just one right outcome.
"""

import collections
import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random

from join_tables import Domain, Resident
from model import EXACT, FLOATS, NUMBERS, TIMES, Column, Kind, Request
from terms import quoted

# Each query is run with this many sets of literals.
VARIANTS = 2
# More digits than these could overflow a numeric, or make a float's sum inexact.
EXACT_DIGITS = 28
FLOAT_DIGITS = 12
COUNT_DIGITS = 5
# With more facts, results are kept small, and PostgreSQL gets no subquery to run for each row.
FEW_FACTS = 1000
DIRECTIONS = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]


class Construct(enum.StrEnum):
    INNER_JOIN = enum.auto()
    LEFT_JOIN = enum.auto()
    USING = enum.auto()
    COMMAS = enum.auto()
    UNIQUE_SIDE_FIRST = enum.auto()
    SEVERAL_KEY_COLUMNS = enum.auto()
    COMPUTED_KEY = enum.auto()
    EXTRA_ON = enum.auto()
    SELF_JOIN = enum.auto()
    JOIN_TO_SELECTION = enum.auto()
    JOIN_TO_GROUPS = enum.auto()
    JOIN_TO_ONE_ROW = enum.auto()
    GROUP_BY_UNIQUE_KEY = enum.auto()
    ALL_COLUMNS = enum.auto()
    ORDER_BY_OTHER_COLUMNS = enum.auto()
    IN = enum.auto()
    NOT_IN = enum.auto()
    ROW_IN = enum.auto()
    EXISTS = enum.auto()
    NOT_EXISTS = enum.auto()
    UNCORRELATED_EXISTS = enum.auto()
    EXISTS_WITH_INEQUALITY = enum.auto()
    SCALAR_SUBQUERY = enum.auto()
    FROM_SUBQUERY = enum.auto()
    INNER_LIMIT = enum.auto()
    INNER_AVG = enum.auto()
    WITH = enum.auto()
    WITH_REUSED = enum.auto()
    UNION_ALL = enum.auto()
    PARAMETERS = enum.auto()


@dataclass(frozen=True)
class Term:
    sql: str
    # Of a computed number, this tells only whether it is exact, a float or a quotient.
    kind: Kind
    # Terms with the same domain can be compared, and are often equal.
    domain: Domain | None = None
    # No number has more before its point.
    digits: int = COUNT_DIGITS
    # Set for text that reads several columns, which a text function does not take.
    is_mixed: bool = False
    # Set if the term is just a column.
    name: str = ""


@dataclass(frozen=True)
class Relation:
    sql: str
    columns: list[Term]
    # The names of columns that are unique together, if any are known to be.
    key: list[str] | None = None
    primary_key: list[str] = field(default_factory=list)


@dataclass
class Source:
    sql: str
    terms: list[Term]
    # The join conditions of tables that are listed with commas.
    conditions: list[str] = field(default_factory=list)
    # The primary key of each table, and its columns.
    tables: list[tuple[list[Term], list[Term]]] = field(default_factory=list)


@dataclass(frozen=True)
class JoinQuery:
    # Has $n for the nth of `literals`, each of which has a value for each variant.
    template: str
    literals: list[Column]
    is_ordered: bool
    constructs: frozenset[Construct]

    def text(self, variant: int) -> str:
        def literal(match: re.Match[str]) -> str:
            column = self.literals[int(match[1]) - 1]
            text = str(column.texts()[variant])
            if column.kind in EXACT and Construct.PARAMETERS not in self.constructs:
                return text
            return quoted(text) + ("" if column.kind == Kind.TEXT else f"::{column.kind}")

        return re.sub(r"\$(\d+)", literal, self.template)

    def requests(self) -> list[Request]:
        """Gives one with a call for each variant, or one for each variant's text."""
        if Construct.PARAMETERS in self.constructs:
            return [Request(self.template, VARIANTS, self.literals)]
        return [Request(self.text(variant)) for variant in range(VARIANTS if self.literals else 1)]


def listed(terms: Sequence[Term]) -> str:
    return ", ".join(term.sql for term in terms)


def either(sql: str, a: Term, b: Term) -> Term:
    """Describes a term that has the value of one of two others."""
    kind = b.kind if b.kind in FLOATS else a.kind
    return Term(sql, kind, a.domain, max(a.digits, b.digits), is_mixed=True)


def table_relation(resident: Resident) -> Relation:
    columns = []
    for column in resident.table.columns:
        domain = resident.domains[column.name]
        columns.append(Term(column.name, column.kind, domain, domain.digits, name=column.name))
    return Relation(resident.name, columns, resident.key, resident.primary_key)


class QueryBuilder:
    """Draws one query. `depth` is how many more levels of subqueries a part of it may have."""

    def __init__(self, random: Random, residents: list[Resident]) -> None:
        self._random = random
        self._tables = [*map(table_relation, residents)]
        self._is_small = residents[0].table.row_count <= FEW_FACTS
        self._constructs: set[Construct] = set()
        self._literals: list[Column] = []
        # The queries of the WITH clause, and the relations that name them.
        self._definitions: list[str] = []
        self._defined: list[Relation] = []
        self._name_count = 0

    def _chance(self, share: float, construct: Construct | None = None) -> bool:
        happens = self._random.random() < share
        if happens and construct:
            self._constructs.add(construct)
        return happens

    def _new_name(self, prefix: str) -> str:
        self._name_count += 1
        return f"{prefix}{self._name_count}"

    def _literal(self, term: Term) -> str:
        if term.domain:
            column = term.domain.column(self._random, "", VARIANTS, null_share=0)
        elif term.kind in NUMBERS:
            column = Column("", Kind.INT4, [*self._random.choices(range(9), k=VARIANTS)])
        else:
            return {Kind.TEXT: "'a'", Kind.BOOL: "true"}.get(term.kind, "DATE '2000-01-01'")
        self._literals.append(column)
        return f"${len(self._literals)}"

    def _keyed(self, terms: Sequence[Term]) -> Term:
        """Picks a term that has a domain, or failing that any."""
        return self._random.choice([term for term in terms if term.domain] or terms)

    def _partner(self, term: Term, terms: Sequence[Term]) -> Term:
        """Picks another term of the same domain, or failing that the same one."""
        others = [t for t in terms if term.domain and t.domain is term.domain and t is not term]
        return self._random.choice(others or [term])

    def _expression(self, terms: list[Term], depth: int) -> Term:
        random = self._random
        a = random.choice(terms)
        if self._chance(0.7):
            return a
        if self._chance(0.5):
            b = self._partner(a, terms)
            if self._chance(0.5):
                return either(f"coalesce({a.sql}, {b.sql})", a, b)
            test = self._condition(terms, depth)
            return either(f"CASE WHEN {test} THEN {a.sql} ELSE {b.sql} END", a, b)
        if a.kind == Kind.TEXT and not a.is_mixed:
            if self._chance(0.3):
                return Term(f"length({a.sql})", Kind.INT4)
            form = random.choice(["upper({})", "substr({}, 1, 2)", "split_part({}, '/', 1)"])
            return Term(form.format(a.sql), Kind.TEXT)
        if a.kind in TIMES:
            return Term(f"date_trunc('month', {a.sql})", Kind.TIMESTAMPTZ)
        small = [term for term in terms if term.kind in EXACT and term.digits <= COUNT_DIGITS]
        if a in small:
            sql = f"({a.sql}::int8 {random.choice('+-*')} {random.choice(small).sql})"
            return Term(sql, Kind.NUMERIC, digits=2 * COUNT_DIGITS + 1)
        # These are not NULL where a left join has found no row, unless they are in its subquery.
        if self._chance(0.3):
            return Term("(2 + 5)", Kind.INT4)
        return Term(f"({self._condition(terms, depth)})", Kind.BOOL)

    def _simple_condition(self, terms: list[Term]) -> str:
        random = self._random
        a = random.choice(terms)
        operator = random.choice(["<", "<=", ">", ">=", "<>", "<>", "="])
        if self._chance(0.15):
            return f"{a.sql} IS {random.choice(['', 'NOT ', 'NOT '])}NULL"
        if a.kind == Kind.BOOL:
            return random.choice([a.sql, f"{a.sql} IS NOT TRUE"])
        if a.kind == Kind.TEXT and not a.is_mixed and self._chance(0.4):
            test = random.choice(["LIKE '%a%'", "NOT LIKE '%1'", "ILIKE '%N%'", "~ '[a-e1-4]'"])
            return f"{a.sql} {test}"
        if (b := self._partner(a, terms)) is not a and self._chance(0.3):
            return f"{a.sql} {operator} {b.sql}"
        if self._chance(0.15):
            members = ", ".join(self._literal(a) for _ in range(3))
            return f"{a.sql} {random.choice(['IN', 'NOT IN'])} ({members})"
        return f"{a.sql} {operator} {self._literal(a)}"

    def _condition(self, terms: list[Term], depth: int, is_conjunct: bool = False) -> str:
        if self._chance(0.2):
            form = self._random.choice(["({} OR {})", "({} OR {})", "NOT ({} AND {})"])
            return form.format(self._condition(terms, depth), self._simple_condition(terms))
        if depth == 0 or not any(term.domain for term in terms) or self._chance(0.4):
            return self._simple_condition(terms)
        if self._chance(0.25):
            a = self._keyed(terms)
            operator = self._random.choice(["<", ">=", "<>", "="])
            return f"{a.sql} {operator} {self._scalar(a, depth - 1)}"
        if self._chance(0.5):
            return self._membership(terms, depth - 1, is_conjunct)
        return self._exists(terms, depth - 1)

    def _matching(self, terms: list[Term], count: int, depth: int) -> tuple[list[Term], Source]:
        """Picks up to `count` of the terms, and a source that has columns of their domains."""
        keys = [term for term in terms if term.domain and "_k" in term.domain.name]
        first = self._keyed(keys if keys and self._chance(0.6) else terms)
        table = self._table_with(first)
        domains = {column.domain for column in table.columns} - {None, first.domain}
        more = [term for term in terms if term.domain in domains]
        picked = [first, *self._random.sample(more, min(count - 1, len(more)))]
        return picked, self._source(table, depth, joins=self._random.choice([0, 0, 0, 1]))

    def _table_with(self, term: Term) -> Relation:
        tables = [t for t in self._tables if any(c.domain is term.domain for c in t.columns)]
        return self._random.choice(tables)

    def _scalar(self, like: Term, depth: int) -> str:
        """Gives a subquery of at most one row, whose value can be compared with the term."""
        self._constructs.add(Construct.SCALAR_SUBQUERY)
        source = self._source(self._table_with(like), depth, joins=self._random.choice([0, 0, 1]))
        value = self._partner(like, source.terms)
        if value.kind != Kind.BOOL and self._chance(0.6):
            functions = ["min", "max", *(["avg"] if value.kind in EXACT else [])]
            return f"(SELECT {self._random.choice(functions)}({value.sql}) {self._from(source, 0)})"
        if self._chance(0.5):
            return f"(SELECT {value.sql} {self._from(source, 0)} ORDER BY 1 LIMIT 1)"
        row = source.terms[0]
        source.conditions.append(f"{row.sql} = {self._literal(row)}")
        return f"(SELECT {value.sql} {self._from(source, 0)})"

    def _membership(self, terms: list[Term], depth: int, is_conjunct: bool) -> str:
        is_row = is_conjunct and self._chance(0.15, Construct.ROW_IN)
        outer, source = self._matching(terms, 1 + is_row, depth)
        inner = [self._partner(term, source.terms) for term in outer]
        is_negated = not is_row and self._chance(0.4)
        self._constructs.add(Construct.NOT_IN if is_negated else Construct.IN)
        if is_negated and self._chance(0.6):
            source.conditions.append(f"{inner[0].sql} IS NOT NULL")
        sql = f"SELECT {listed(inner)} {self._from(source, depth)}"
        if self._chance(0.2):
            sql += f" GROUP BY {listed(inner)} HAVING count(*) > 1"
        return f"({listed(outer)}) {'NOT IN' if is_negated else 'IN'} ({sql})"

    def _exists(self, terms: list[Term], depth: int) -> str:
        # Within the subquery, a name with no qualifier would mean one of its own columns.
        terms = [term for term in terms if "." in term.sql]
        is_negated = self._chance(0.4)
        self._constructs.add(Construct.NOT_EXISTS if is_negated else Construct.EXISTS)
        dimensions = self._joinable(self._tables, terms)
        if dimensions and self._is_small and self._chance(0.15, Construct.EXISTS_WITH_INEQUALITY):
            dimension = self._random.choice(dimensions)
            source = self._source(dimension, 0, joins=0)
            keys = [term for term in source.terms if term.name in (dimension.key or ())]
            source.conditions += [self._equal(key, self._partner(key, terms)) for key in keys]
            other = self._keyed(source.terms)
            source.conditions.append(f"{other.sql} <= {self._partner(other, terms).sql}")
        else:
            outer, source = self._matching(terms, self._random.choice([1, 1, 2]), depth)
            if not self._chance(0.1, Construct.UNCORRELATED_EXISTS):
                source.conditions += [self._equal(t, self._partner(t, source.terms)) for t in outer]
        output = self._random.choice(["1", "*"])
        return f"{'NOT ' * is_negated}EXISTS (SELECT {output} {self._from(source, 0)})"

    def _equal(self, a: Term, b: Term) -> str:
        return " = ".join(self._random.sample([a.sql, b.sql], 2))

    def _joinable(self, relations: list[Relation], terms: list[Term]) -> list[Relation]:
        """Keeps the relations for whose whole key there are terms."""
        domains = {term.domain for term in terms} - {None}
        return [
            relation
            for relation in relations
            if relation.key
            and all(c.domain in domains for c in relation.columns if c.name in relation.key)
        ]

    def _unique_side(self, terms: list[Term], used: list[str], depth: int) -> Relation | None:
        random = self._random
        if (defined := self._joinable(self._defined, terms)) and self._chance(0.5):
            self._constructs.add(Construct.WITH_REUSED)
            return random.choice(defined)
        dimensions = self._joinable(self._tables, terms)
        if depth > 0 and any(t.domain for t in terms) and (not dimensions or self._chance(0.3)):
            if self._chance(0.1, Construct.JOIN_TO_ONE_ROW):
                source = self._source(random.choice(self._tables), 0, joins=0)
                return self._named(self._grouped(source, [], depth - 1))
            self._constructs.add(Construct.JOIN_TO_GROUPS)
            outer, source = self._matching(terms, random.choice([1, 1, 1, 2]), depth - 1)
            keys = [*dict.fromkeys(self._partner(term, source.terms) for term in outer)]
            select = self._distinct if self._chance(0.2) else self._grouped
            return self._named(select(source, keys, depth - 1))
        if not dimensions:
            return None
        unused = [dimension for dimension in dimensions if dimension.sql not in used]
        dimension = random.choice(unused if unused and self._chance(0.8) else dimensions)
        if dimension.sql in used:
            self._constructs.add(Construct.SELF_JOIN)
        if depth > 0 and self._chance(0.2, Construct.JOIN_TO_SELECTION):
            source = self._source(dimension, depth - 1, joins=random.choice([0, 0, 1]))
            keys = [t for t in source.tables[0][1] if t.name in (dimension.key or ())]
            rows = self._selection(source, keys, depth - 1)
            return self._named(replace(rows, key=[c.name for c in rows.columns[: len(keys)]]))
        return dimension

    def _add(self, source: Source, relation: Relation) -> tuple[str, list[Term]]:
        """Gives the relation an alias, and returns its text and its columns."""
        alias = self._new_name("t")
        columns = [replace(column, sql=f"{alias}.{column.name}") for column in relation.columns]
        source.terms += columns
        if relation.primary_key:
            source.tables.append(([c for c in columns if c.name in relation.primary_key], columns))
        return f"{relation.sql} {alias}", columns

    def _probe(self, key: Term, terms: list[Term]) -> Term:
        """Picks what to look a key up by. A table that was joined by that key is a dull choice."""
        others = [term for term in terms if term.domain is key.domain]
        parents = [term for term in others if term.name.startswith("parent_")]
        probe = parents[-1] if parents else self._random.choice([others[0], *others])
        if self._chance(0.06, Construct.COMPUTED_KEY):
            return replace(probe, sql=f"coalesce({probe.sql}, {self._literal(probe)})", name="")
        return probe

    def _source(self, first: Relation, depth: int, joins: int) -> Source:
        random = self._random
        source = Source("", [])
        items, used = [self._add(source, first)[0]], [first.sql]
        name_counts = collections.Counter(term.name for term in source.terms)
        merged: dict[str, Term] = {}
        for _ in range(joins):
            left = [*source.terms]
            if (relation := self._unique_side(left, used, depth)) is None:
                break
            text, columns = self._add(source, relation)
            keys = [column for column in columns if column.name in (relation.key or ())]
            pairs = [(key, self._probe(key, left)) for key in keys]
            tests = [self._equal(*pair) for pair in pairs]
            if len(keys) > 1:
                self._constructs.add(Construct.SEVERAL_KEY_COLUMNS)
            can_use_names = all(a.name == b.name and name_counts[a.name] == 1 for a, b in pairs)
            name_counts.update(column.name for column in columns)
            used.append(relation.sql)
            if len(items) > 1 or not keys or self._chance(0.2):
                self._constructs.add(Construct.COMMAS)
                items.append(text)
                source.conditions += tests
                continue
            if can_use_names and self._chance(0.3, Construct.USING):
                clause = f"USING ({', '.join(key.name for key in keys)})"
                name_counts.subtract(key.name for key in keys)
                merged |= {a.name: either(a.name, b, a) for a, b in pairs}
            else:
                if self._chance(0.3, Construct.EXTRA_ON):
                    tests.append(self._simple_condition(random.choice([columns, source.terms])))
                clause = "ON " + " AND ".join(random.sample(tests, len(tests)))
            is_left = self._chance(0.5)
            self._constructs.add(Construct.LEFT_JOIN if is_left else Construct.INNER_JOIN)
            sides = [items[0], text]
            if not is_left and len(used) == 2 and self._chance(0.4, Construct.UNIQUE_SIDE_FIRST):
                sides.reverse()
            items[0] = f"{sides[0]} {'LEFT ' * is_left}JOIN {sides[1]} {clause}"
        source.sql = ", ".join(random.sample(items, len(items)))
        # Some of the columns that need no qualifier go without.
        bare = {t.name: replace(t, sql=t.name) for t in source.terms if self._chance(0.2)} | merged
        source.terms += [term for name, term in bare.items() if name_counts[name] == 1]
        return source

    def _from(self, source: Source, depth: int) -> str:
        count = self._random.choice([0, 1, 1, 1, 2] if depth else [0, 0, 1])
        tests = [self._condition(source.terms, depth, is_conjunct=True) for _ in range(count)]
        tests = self._random.sample(tests + source.conditions, count + len(source.conditions))
        return f"FROM {source.sql}" + (f" WHERE {' AND '.join(tests)}" if tests else "")

    def _select(self, outputs: list[Term], rest: str, start: str = "SELECT") -> Relation:
        items: list[str] = []
        columns: list[Term] = []
        for term in outputs:
            is_new = term.name and all(column.name != term.name for column in columns)
            name = term.name if is_new else self._new_name("c")
            items.append(term.sql if is_new else f"{term.sql} AS {name}")
            columns.append(replace(term, sql=name, name=name))
        return Relation(f"{start} {', '.join(items)} {rest}", columns)

    def _expressions(self, source: Source, counts: list[int], depth: int) -> list[Term]:
        return [self._expression(source.terms, depth) for _ in range(self._random.choice(counts))]

    def _selection(self, source: Source, first: list[Term], depth: int) -> Relation:
        outputs = [*first, *self._expressions(source, [1, 2, 4], depth)]
        return self._select(outputs, self._from(source, depth))

    def _distinct(self, source: Source, keys: list[Term], depth: int) -> Relation:
        rows = self._select(keys, self._from(source, depth), "SELECT DISTINCT")
        return replace(rows, key=[column.name for column in rows.columns])

    def _aggregate(self, terms: list[Term], depth: int) -> Term:
        a = self._expression(terms, depth)
        calls = [Term(sql, Kind.INT8) for sql in ("count(*)", "count({})", "count(DISTINCT {})")]
        same = replace(a, name="")
        calls.append(replace(same, sql="percentile_disc(0.5) WITHIN GROUP (ORDER BY {})"))
        if a.kind == Kind.BOOL:
            calls += [replace(same, sql="bool_and({})"), replace(same, sql="bool_or({})")]
        else:
            calls += [replace(same, sql="min({})"), replace(same, sql="max({})")]
        digits = a.digits + COUNT_DIGITS
        if a.kind in FLOATS and digits <= FLOAT_DIGITS:
            calls += [Term("sum({}::float8)", Kind.FLOAT8, digits=digits)] * 3
        if a.kind in (*EXACT, Kind.QUOTIENT) and digits <= EXACT_DIGITS:
            calls += [Term("sum({})", a.kind, digits=digits)] * 3
            calls += [Term("avg({})", Kind.QUOTIENT, digits=a.digits)] * 2
        if a.kind in EXACT and a.digits <= COUNT_DIGITS:
            sql = "percentile_cont(0.75) WITHIN GROUP (ORDER BY {})"
            calls.append(Term(sql, Kind.FLOAT8, digits=FLOAT_DIGITS))
        call = self._random.choice(calls)
        sql = call.sql.format(a.sql)
        if self._chance(0.12):
            sql += f" FILTER (WHERE {self._condition(terms, depth)})"
        return replace(call, sql=sql)

    def _grouped(
        self, source: Source, keys: list[Term], depth: int, dependents: Sequence[Term] = ()
    ) -> Relation:
        count = self._random.choice([1, 1, 2, 3])
        aggregates = [self._aggregate(source.terms, depth) for _ in range(count)]
        rest = self._from(source, depth)
        if keys:
            places = (key.sql if key.name else str(i) for i, key in enumerate(keys, 1))
            rest += f" GROUP BY {', '.join(places)}"
            if self._chance(0.15):
                rest += f" HAVING {self._having(aggregates, depth)}"
        rows = self._select([*keys, *dependents, *aggregates], rest)
        return replace(rows, key=[column.name for column in rows.columns[: len(keys)]])

    def _having(self, aggregates: list[Term], depth: int) -> str:
        a = self._keyed(aggregates)
        if a.domain and depth > 0:
            return f"{a.sql} >= {self._scalar(a, 0)}"
        return self._simple_condition([Term("count(*)", Kind.INT8), a])

    def _union(self, depth: int) -> Relation:
        self._constructs.add(Construct.UNION_ALL)
        attributes = [column for column in self._tables[0].columns if "_k" not in column.name]
        columns = self._random.sample(attributes, self._random.choice([1, 2, 3]))
        is_grouped = self._chance(0.4 if self._is_small else 0.8)
        arms = []
        for index in range(self._random.choice([2, 2, 3])):
            table = self._random.choice([self._tables[0], *self._tables])
            source = self._source(table, depth, joins=self._random.choice([0, 0, 1]))
            outputs = [self._partner(column, source.terms) for column in columns]
            rest = self._from(source, depth) + f" GROUP BY {listed(outputs)}" * is_grouped
            last = Term("count(*)" if is_grouped else str(index), Kind.INT8)
            arms.append(self._select([*outputs, last], rest))
        return replace(arms[0], sql=" UNION ALL ".join(arm.sql for arm in arms))

    def _ordered(self, rows: Relation, limit: int | None) -> Relation:
        """Orders by every column, so that only equal rows tie."""
        places = self._random.sample(range(1, len(rows.columns) + 1), len(rows.columns))
        sql = " ORDER BY " + ", ".join(f"{i}{self._random.choice(DIRECTIONS)}" for i in places)
        if limit is not None:
            sql += f" LIMIT {limit}" + self._random.choice(["", "", "", " OFFSET 2"])
        return replace(rows, sql=rows.sql + sql)

    def _named(self, rows: Relation) -> Relation:
        """Makes a query fit to stand in FROM."""
        if any(column.kind == Kind.QUOTIENT for column in rows.columns):
            self._constructs.add(Construct.INNER_AVG)
        if self._chance(0.15, Construct.INNER_LIMIT):
            rows = self._ordered(rows, self._random.choice([1, 10, 50, 400]))
        if not self._chance(0.3, Construct.WITH):
            self._constructs.add(Construct.FROM_SUBQUERY)
            return replace(rows, sql=f"({rows.sql})")
        name = self._new_name("w")
        if self._chance(0.2):
            names = {column.name: self._new_name("c") for column in rows.columns}
            columns = [replace(c, sql=names[c.name], name=names[c.name]) for c in rows.columns]
            rows = Relation(rows.sql, columns, rows.key and [names[key] for key in rows.key])
            self._definitions.append(f"{name}({listed(columns)}) AS ({rows.sql})")
        else:
            self._definitions.append(f"{name} AS ({rows.sql})")
        self._defined.append(replace(rows, sql=name))
        return self._defined[-1]

    def _query(self, depth: int, least_joins: int = 0) -> Relation:
        random = self._random
        if depth > 0 and self._chance(0.08):
            return self._union(depth - 1)
        if depth > 0 and self._chance(0.3):
            first = self._named(self._union(0) if self._chance(0.15) else self._query(depth - 1))
            source = self._source(first, depth, joins=random.choice([0, 0, 1, 1, 2]))
        else:
            first = self._tables[0] if self._chance(0.8) else random.choice(self._tables)
            joins = max(least_joins, random.choice([0, 0, 1, 1, 1, 2, 2, 3, 5]))
            source = self._source(first, depth, joins)
        if source.tables and self._chance(0.1, Construct.GROUP_BY_UNIQUE_KEY):
            key, columns = random.choice(source.tables[1:] or source.tables)
            return self._grouped(source, key, depth, random.sample(columns, 2))
        if self._chance(0.3):
            return self._selection(source, [self._keyed(source.terms)], depth)
        if self._chance(0.12):
            return self._distinct(source, self._expressions(source, [1, 2], depth), depth)
        keys = self._expressions(source, [0, 1, 1, 1, 2], depth)
        return self._grouped(source, [*dict.fromkeys(keys)], depth)

    def _with_scalar_output(self) -> Relation:
        """Its subquery is certain to be run, and so may fail for having several rows."""
        self._constructs.add(Construct.SCALAR_SUBQUERY)
        inner, outer = (self._source(self._random.choice(self._tables), 0, 0) for _ in range(2))
        inner.conditions.append(f"{inner.terms[0].sql} < {self._random.choice([0, 1, 1, 2])}")
        value = self._random.choice(inner.terms)
        scalar = replace(value, sql=f"(SELECT {value.sql} {self._from(inner, 0)})", name="")
        return self._select([scalar, Term("count(*)", Kind.INT8)], self._from(outer, 0))

    def _outermost(self) -> tuple[str, bool]:
        """Gives the text, and whether it sets the order of the rows."""
        random = self._random
        if self._is_small and self._chance(0.02, Construct.ALL_COLUMNS):
            source = self._source(self._tables[0], 0, joins=random.choice([1, 2]))
            return f"SELECT * {self._from(source, 0)}", False
        if self._chance(0.07, Construct.ORDER_BY_OTHER_COLUMNS):
            source = self._source(self._tables[0], 0, joins=random.choice([1, 2, 3]))
            order = [
                term.sql + random.choice(DIRECTIONS) for term in random.sample(source.terms, 2)
            ]
            order.append(source.terms[0].sql)
            sql = self._selection(source, [], 1).sql
            return f"{sql} ORDER BY {', '.join(order)} LIMIT {random.choice([1, 20, 300])}", True
        depth = random.choice([0, 0, 1, 1, 1, 2])
        rows = self._with_scalar_output() if self._chance(0.03) else self._query(depth, depth == 0)
        if any(column.kind == Kind.QUOTIENT for column in rows.columns):
            # gpuagg would give these as floats.
            outputs = [
                replace(c, sql=f"round({c.sql}, 5)", name="") if c.kind == Kind.QUOTIENT else c
                for c in rows.columns
            ]
            rows = self._select(outputs, f"FROM ({rows.sql}) rounded")
        if self._is_small and self._chance(0.5):
            return rows.sql, False
        limits = [3, 10, 100, None if self._is_small else 500]
        return self._ordered(rows, random.choice(limits)).sql, True

    def draw(self) -> JoinQuery:
        sql, is_ordered = self._outermost()
        if self._definitions:
            sql = f"WITH {', '.join(self._definitions)} {sql}"
        # Not every literal that was drawn has been used.
        used = [*dict.fromkeys(re.findall(r"\$(\d+)", sql))]
        sql = re.sub(r"\$(\d+)", lambda match: f"${used.index(match[1]) + 1}", sql)
        if used:
            self._chance(0.3, Construct.PARAMETERS)
        literals = [self._literals[int(number) - 1] for number in used]
        return JoinQuery(sql, literals, is_ordered, frozenset(self._constructs))
