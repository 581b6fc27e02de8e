import os

import pytest

import gpuagg
from servers import BIN, Relay, Server

for name in [name for name in os.environ if name.startswith("GPUAGG_")]:
    del os.environ[name]
os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def server():
    shared = Server("127.0.0.1:0")
    yield shared
    shared.kill()


@pytest.fixture(scope="session")
def client(server):
    with gpuagg.connect(server.address) as shared:
        yield shared


@pytest.fixture
def serve():
    """Starts a server that the test may stop."""
    started = []

    def start(*flags):
        started.append(Server("127.0.0.1:0", *flags))
        return started[-1]

    yield start
    for own in started:
        own.kill()


@pytest.fixture
def relay(server):
    between = Relay(server)
    yield between
    between.close()
