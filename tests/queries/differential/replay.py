#!/usr/bin/python3
"""Runs the cases that differential.py recorded. Needs no PostgreSQL.

Two devices gave the same bits if they print the same digest.
"""

import sys
from pathlib import Path

import corpus
from judge import Tally, report
from options import make_parser, server_for


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("corpus", type=Path)
    options = parser.parse_args()
    tally = Tally()
    with server_for(options) as client:
        for table, cases in corpus.read(options.corpus):
            results = client.run(table, [case.request for case in cases])
            for case, outcomes in zip(cases, results, strict=True):
                if not tally.add(case, outcomes):
                    print("MISMATCH:", report(table, case, outcomes), flush=True)
    return 0 if all([tally.conclude(), client.conclude(options.outgrow_pool)]) else 1


if __name__ == "__main__":
    sys.exit(main())
