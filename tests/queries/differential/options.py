"""The command-line options that choose a server."""

import argparse
from contextlib import AbstractContextManager
from pathlib import Path

from client import Client, Route, start_server


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--build",
        type=Path,
        default=Path("build"),
        help="the folder with bin/gpuagg-server and gpuagg.protoset (default: build)",
    )
    parser.add_argument(
        "--server-flag",
        action="append",
        default=[],
        help="an argument for the server, as in --server-flag=--memory=staged; may be repeated",
    )
    parser.add_argument(
        "--route",
        type=Route,
        choices=list(Route),
        default=Route.BATCH,
        help="how tables reach the server (default: batch)",
    )
    parser.add_argument(
        "--outgrow-pool",
        action="store_true",
        help="fail unless some resident rows are in the device's pool and some are not",
    )
    return parser


def server_for(options: argparse.Namespace) -> AbstractContextManager[Client]:
    descriptors = (options.build / "gpuagg.protoset").read_bytes()
    return start_server(
        options.build / "bin/gpuagg-server", options.server_flag, descriptors, options.route
    )
