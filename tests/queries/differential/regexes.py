#!/usr/bin/python3
"""Compares random regular expressions with PostgreSQL's: each has its answer, or is refused."""

import collections
import random
import sys

import psycopg2
import psycopg2.extensions

from client import Client
from model import Column, Kind, Outcome, Request, Row, Table, Value
from options import make_parser, server_for
from postgres import start_postgres

UNSUPPORTED = "0A000"
# In each, $1 is the pattern.
FORMS = [
    "s ~ $1",
    "s !~* $1",
    "substring(s FROM $1::text)",
    r"regexp_replace(s, $1, '<\&>', 'g')",
    r"regexp_replace(s, $1, '<\1|\2|\3\\\a>')",
    r"regexp_replace(s, $1, '<\2>\', 'gi')",
]
# Few different characters, so that a pattern can match a text in many ways. K and S have partners
# in Unicode that the C collation does not know.
COMMON = "aaabbc"
RARE = "AB/.-_ \n\t1é日kKsS\u212a\u017f\x85]"
ATOMS = [*"aaabbc..", "[ab]", "[^a]", "ab", "[bc]"]
CLASSES = ["alpha", "upper", "lower", "space", "punct", "cntrl", "print", "word", "blank"]
RARE_ATOMS = [
    *"ABks/é^$-]}{",
    *(f"\\{letter}" for letter in "dDsSwWnt.éAZ"),
    *(f"[{items}]" for items in [r"\w.-", r"^\s/", "]a", "a-c", "^A-Z", "à-ÿ", r"\D", "--a"]),
    *(f"[[:{name}:]]" for name in CLASSES),
]
QUANTIFIERS = [*"**++??", "*?", "+?", "??", "{2}", "{0,2}", "{1,}", "{1,1}", "{0}", "{1,2}?"]
SYNTAX = [*r"()[]{}\|*+?^$.-,:12ab", "(?", "[:", "alpha", r"\w", "{1", "[^"]

# What users write every day must not be refused.
ACCEPTED = [
    r"^https?://(?:www\.)?([^/]+)/.*$",
    r"^(http|https)://([^/:]+)(:\d+)?",
    r"[?&]q=([^&]*)",
    r".*[?&]id=(\d+)(?:&|$)",
    r"^.*/([^/]*)$",
    r"\.(jpg|jpeg|png)$",
    r"<b>(.*?)</b>",
    r"^(.*?)/(.*)$",
    r"(\d{4})-(\d\d)-(\d\d)",
    r"(?i)^\s*(\w+)\s+(\w+)",
    r"([[:alnum:]._]+)@([a-z.]+)",
    r"\s+|[^\w]",
]
REAL_TEXTS = [
    "http://www.example.org/a/b.jpeg?q=1&id=42",
    "https://www./x\ny",
    "http://host:80",
    "<b>x</b> and <b>y</b>",
    " Ann  Lee 2024-02-29 ann.lee@mail.org",
]
# RE2 lacks these, or would give another answer.
REFUSED = [r"(a)\1", "a(?=b)", "(?<!a)b", r"\ba", r"\ya", r"\ma", "(?n)a", "[[.a.]]", "a*b*?"]
REFUSED += ["(a+)+", "a?(?:ab)?(b?)", "(a|ab+)(b*)"]


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def text(self) -> str:
        alphabet = COMMON if self.random.random() < 0.6 else COMMON + RARE
        return "".join(self.random.choices(alphabet, k=self.random.randrange(9)))

    def atom(self, depth: int) -> str:
        if depth < 2 and self.random.random() < 0.35:
            atom = self.random.choice(["(", "(", "(?:"]) + self.alternatives(depth + 1) + ")"
            is_repeated = self.random.random() < 0.25
        else:
            atom = self.random.choice(ATOMS if self.random.random() < 0.8 else RARE_ATOMS)
            is_repeated = self.random.random() < 0.45
        return atom + (self.random.choice(QUANTIFIERS) if is_repeated else "")

    def alternatives(self, depth: int) -> str:
        sizes = self.random.choices([0, 1, 1, 1, 2, 2, 2, 3, 3], k=self.random.choice([1, 1, 1, 2]))
        return "|".join("".join(self.atom(depth) for _ in range(size)) for size in sizes)

    def pattern(self) -> str:
        if self.random.random() < 0.1:
            return "".join(self.random.choices(SYNTAX, k=self.random.randrange(1, 7)))
        start = self.random.choice(["", "", "", "^", ".*"])
        return (
            start + self.alternatives(0) + self.random.choice(["", "", "", "$", "$", ".*", ".*$"])
        )


def postgres_outcome(cursor: psycopg2.extensions.cursor, form: str, pattern: str) -> Outcome:
    value = form.replace("$1", "%s::text")
    try:
        cursor.execute(f"SELECT ({value})::text FROM t ORDER BY place", [pattern])
    except psycopg2.Error as error:
        return Outcome(error=str(error), sql_state=error.pgcode)
    rows: list[Row] = [[text] for (text,) in cursor]
    return Outcome(rows=rows)


def our_outcomes(client: Client, table: Table, form: str, patterns: list[str]) -> list[Outcome]:
    parameter = Column("", Kind.TEXT, [*patterns])
    request = Request(f"SELECT ({form})::text FROM t", len(patterns), [parameter])
    return client.run(table, [request])[0]


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--patterns", type=int, default=700)
    options = parser.parse_args()
    generator = Generator(options.seed)
    texts: list[Value] = [None, *REAL_TEXTS, *(generator.text() for _ in range(50))]
    table = Table(len(texts), [Column("s", Kind.TEXT, texts)])
    patterns = ACCEPTED + REFUSED + [generator.pattern() for _ in range(options.patterns)]
    faults = 0
    refusals: collections.Counter[str] = collections.Counter()
    with start_postgres() as connection, server_for(options) as client:
        cursor = connection.cursor()
        cursor.execute(
            "CREATE TABLE t AS SELECT * FROM unnest(%s::text[]) WITH ORDINALITY AS t(s, place)",
            [texts],
        )
        for form in FORMS:
            outcomes = our_outcomes(client, table, form, patterns)
            for pattern, ours in zip(patterns, outcomes, strict=True):
                if ours.sql_state == UNSUPPORTED:
                    refusals[pattern] += 1
                    continue
                theirs = postgres_outcome(cursor, form, pattern)
                if (ours.rows, ours.sql_state) == (theirs.rows, theirs.sql_state):
                    continue
                faults += 1
                rows = zip(texts, ours.rows, theirs.rows, strict=False)
                first = next((row for row in rows if row[1] != row[2]), None)
                print(f"{form} with {pattern!r}: {first or (ours.error, theirs.error)}")
    misjudged = [p for p in ACCEPTED if refusals[p]] + [p for p in REFUSED if not refusals[p]]
    for pattern in misjudged:
        print(f"{pattern!r} is refused in {refusals[pattern]} forms")
    cases = len(FORMS) * len(patterns)
    print(f"{faults} faults and {refusals.total()} refusals in {cases} cases")
    return 1 if faults or misjudged or refusals.total() > cases // 3 else 0


if __name__ == "__main__":
    sys.exit(main())
