"""Runs the server and the command as a user would, and speaks gRPC without the C++ client."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

BUILD = Path(os.environ["GPUAGG_BUILD"]).resolve()
DOCS = Path(__file__).resolve().parents[3] / "docs"
SERVER = [str(BUILD / "bin/gpuagg-server"), "--small", "--devices=cpu"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("GPUAGG_")}
SERVICE = "/gpuagg.v1.Aggregator/"
SERVING = b"\x08\x01"
NOT_SERVING = b"\x08\x02"

Outcome = subprocess.CompletedProcess[str]

_pool = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(
    (BUILD / "gpuagg.protoset").read_bytes()
).file:
    _pool.AddSerializedFile(_file.SerializeToString())


def message(name: str) -> Any:
    factory: Any = message_factory
    make = getattr(factory, "GetMessageClass", None) or factory.MessageFactory().GetPrototype
    return make(_pool.FindMessageTypeByName(f"gpuagg.v1.{name}"))


def connect(address: str) -> Any:
    options = {"enable_http_proxy": 0, "use_local_subchannel_pool": 1}
    return grpc.insecure_channel(address, [(f"grpc.{k}", v) for k, v in options.items()])


def health(channel: Any) -> bytes:
    return bytes(channel.unary_unary("/grpc.health.v1.Health/Check")(b""))


def run(*words: str, text: str = "", **variables: str) -> Outcome:
    return subprocess.run(
        words, input=text, capture_output=True, text=True, env=ENVIRONMENT | variables
    )


def gpuagg(*words: str, text: str = "", **variables: str) -> Outcome:
    return run(str(BUILD / "bin/gpuagg"), *words, text=text, **variables)


class Server:
    """Listens on a free port of loopback, unless told otherwise."""

    def __init__(self, *flags: str, **variables: str) -> None:
        self.process = subprocess.Popen(
            [*SERVER, *flags],
            stderr=subprocess.PIPE,
            text=True,
            env=ENVIRONMENT | {"GPUAGG_LISTEN": "127.0.0.1:0"} | variables,
        )
        self.log = ""
        assert self.process.stderr
        for line in self.process.stderr:
            self.log += line
            if line.startswith("listening on "):
                self.address = line.split()[2]
                self.port = self.address.rpartition(":")[2]
                return
        raise RuntimeError(f"the server did not start: {self.log}")

    def wait(self) -> int:
        """Completes the log, and returns the exit status."""
        if self.process.returncode is None:
            self.log += self.process.communicate()[1]
        return self.process.returncode

    def stop(self) -> int:
        self.process.terminate()
        return self.wait()

    def kill(self) -> None:
        self.process.kill()
        self.wait()


class Case(unittest.TestCase):
    """Its tests run in a temporary folder."""

    @classmethod
    def setUpClass(cls) -> None:
        os.chdir(cls.enterClassContext(tempfile.TemporaryDirectory()))

    def serve(self, *flags: str, **variables: str) -> Server:
        server = Server(*flags, **variables)
        self.addCleanup(server.kill)
        return server

    def succeeds(self, outcome: Outcome) -> str:
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return outcome.stdout

    def fails(self, outcome: Outcome, cause: str, status: int = 1) -> None:
        self.assertIn(cause, outcome.stderr)
        self.assertEqual(outcome.returncode, status, outcome.stderr)

    def code_of(self, call: Any) -> Any:
        try:
            call()
        except grpc.RpcError as error:
            return error.code()
        return grpc.StatusCode.OK
