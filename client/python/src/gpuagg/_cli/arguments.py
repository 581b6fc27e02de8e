"""The flags, which are those of the gpuagg command."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from gpuagg import __version__, _types
from gpuagg._cli.terminal import print_diagnostic
from gpuagg._errors import OptionError

USAGE_STATUS = 2

_OVERVIEW = """\
Exact SQL aggregates on a GPU, for Parquet and Arrow files.

usage: python -m gpuagg query SQL [FILE...]   Run SQL on files or on a resident table
       python -m gpuagg load TABLE FILE...    Put files in a resident table

Each takes --help."""
_QUERY_EXAMPLES = """\
Examples:
  python -m gpuagg query 'select region, sum(amount) from t group by 1' sales.parquet
  python -m gpuagg query 'select avg(price) from t where day >= $1' --param 2024-01-01 sales/
  python -m gpuagg query 'select count(*) from sales'   # with no file, a table that is loaded"""
_LOAD_EXAMPLES = """\
Examples:
  python -m gpuagg load sales 2023.parquet 2024.parquet --type 'amount=numeric(12,2)'
  python -m gpuagg load sales today.arrow --append
  python -m gpuagg load sales may/ --replace-range day --from 2024-05-01 --before 2024-06-01"""
_FILE_HELP = "Parquet or Arrow, or a folder of them; - is standard input"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _refuse(message)


def _refuse(message: str) -> NoReturn:
    print_diagnostic("error", f"{message}\nRun with --help for the usage.")
    sys.exit(USAGE_STATUS)


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Exits if they are wrong, or ask only for help."""
    # Looked for before parsing, whose error would quote the token.
    if any(word.partition("=")[0] == "--token" for word in words):
        _refuse(
            "other users can read a command line, so there is no --token; give --token-file, or "
            "set GPUAGG_TOKEN"
        )
    match words:
        case ["query", *rest]:
            parser = _query_parser()
        case ["load", *rest]:
            parser = _load_parser()
        case ["--version" | "--help" | "-h", *_]:
            print(f"gpuagg {__version__}" if words[0] == "--version" else _OVERVIEW)
            sys.exit(0)
        case _:
            print(_OVERVIEW, file=sys.stderr)
            sys.exit(USAGE_STATUS)
    flags, operands = _split(parser, rest)
    arguments, unknown = parser.parse_known_args([*flags, "--", *operands] if operands else flags)
    if unknown:
        _refuse(f"{unknown[0].partition('=')[0]} is not a flag for Parquet or Arrow files")
    arguments.command = words[0]
    if arguments.type and not arguments.files:
        _refuse("--type is about files, and none is named")
    if arguments.command == "load" and arguments.replace_range is None:
        for flag, value in (("--from", arguments.start), ("--before", arguments.end)):
            if value is not None:
                _refuse(f"{flag} requires --replace-range")
    elif arguments.command == "load" and arguments.start is None and arguments.end is None:
        _refuse(
            "--replace-range: give --from, --before or both; to replace the whole table, leave the "
            "flag out"
        )
    return arguments


def _split(parser: argparse.ArgumentParser, words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Lets flags stand among files, and take values such as -infinity, as argparse would not."""
    valued = {flag for a in parser._actions if a.nargs != 0 for flag in a.option_strings}
    flags: list[str] = []
    operands: list[str] = []
    rest: Iterator[str] = iter(words)
    for word in rest:
        if word == "--":
            operands.extend(rest)
        elif word in valued and (value := next(rest, None)) is not None:
            flags.append(f"{word}={value}")
        elif word.startswith("-") and len(word.partition("=")[0].split()) == 1 and word != "-":
            flags.append(word)
        else:
            operands.append(word)
    return flags, operands


def _declared_type(text: str) -> tuple[str, str]:
    column, equals, name = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write COLUMN=TYPE")
    try:
        _types.parse_type(name)
    except OptionError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return column, name


def _parser(command: str, description: str, examples: str) -> _Parser:
    parser = _Parser(
        prog=f"python -m gpuagg {command}",
        description=description,
        epilog=examples,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--type",
        action="append",
        default=[],
        type=_declared_type,
        metavar="COLUMN=TYPE",
        help="A column's type, in place of the file's",
    )
    parser.add_argument(
        "--format",
        choices=["table", "csv", "json"],
        help="The default is table on a terminal, and otherwise csv",
    )
    parser.add_argument(
        "--escape-formulas",
        action=argparse.BooleanOptionalAction,
        help="In CSV, quote all text, besides escaping formulas such as =1+1; or escape none",
    )
    parser.add_argument(
        "--stats", action="store_true", help="Write the device and the times to standard error"
    )
    add: Any = parser.add_argument_group("connection").add_argument
    switch = {"action": "store_true", "default": None}
    add("--server", metavar="ADDRESS", help="HOST:PORT or unix:PATH; or set GPUAGG_SERVER")
    add("--tls", **switch, help="Use TLS, as each --tls-* flag also does")
    add("--tls-ca", metavar="FILE", help="Trust these, not the system's authorities")
    add("--tls-cert", metavar="FILE", help="This client's certificate")
    add("--tls-key", metavar="FILE", help="Its key")
    add("--tls-server-name", metavar="NAME", help="The name in the server's certificate")
    add("--token-file", metavar="FILE", help="Holds a bearer token; or set GPUAGG_TOKEN")
    add("--insecure", **switch, help="Send the token to another machine without TLS")
    return parser


def _query_parser() -> _Parser:
    parser = _parser("query", "Run SQL on files or on a resident table.", _QUERY_EXAMPLES)
    parser.add_argument("sql", metavar="SQL", help="One PostgreSQL SELECT, or an EXPLAIN of one")
    parser.add_argument("files", metavar="FILE", nargs="*", default=[], help=_FILE_HELP)
    parser.add_argument(
        "--param",
        action="append",
        default=[],
        metavar="VALUE",
        help="The value of $1, then of $2, and so on",
    )
    parser.add_argument(
        "--time-zone",
        metavar="ZONE",
        help="For days and hours, such as Europe/Paris; a column's own by default",
    )
    return parser


def _load_parser() -> _Parser:
    parser = _parser("load", "Put files in a resident table.", _LOAD_EXAMPLES)
    parser.add_argument("table", metavar="TABLE", help="Created, or else replaced")
    parser.add_argument("files", metavar="FILE", nargs="+", help=_FILE_HELP)
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--append", action="store_true", help="Add to the table's rows")
    modes.add_argument(
        "--replace-range",
        metavar="COLUMN",
        help="Replace only the rows with --from <= COLUMN < --before",
    )
    parser.add_argument("--from", dest="start", metavar="VALUE", help="The range's first value")
    parser.add_argument("--before", dest="end", metavar="VALUE", help="The first value past it")
    parser.add_argument(
        "--order-by",
        action="extend",
        type=lambda names: names.split(","),
        metavar="COLUMN,...",
        help="Keep the rows sorted by these columns",
    )
    parser.add_argument(
        "--put-id", metavar="ID", help="Of the loads with one ID, only the first counts"
    )
    return parser
