"""With no address, a client has a server of its own."""

import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import gpuagg
from servers import rows, wait_until

SUM = "select sum(x) from t"


def process_at(address):
    with socket.socket(socket.AF_UNIX) as probe:
        probe.connect(address.removeprefix("unix:"))
        return struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


def is_gone(process, address):
    try:
        is_running = bool(Path(f"/proc/{process}/cmdline").read_bytes())
    except OSError:
        is_running = False
    return not is_running and not Path(address.removeprefix("unix:")).parent.exists()


def test_it_ignores_the_variables_and_stops_with_the_client(monkeypatch):
    monkeypatch.setenv("GPUAGG_TOKEN_FILE", "missing")
    monkeypatch.setenv("GPUAGG_CLIENT_TLS", "1")
    with gpuagg.connect() as client:
        assert rows(client.query(SUM, {"x": [0.1] * 10})) == [(1.0,)]
        process = process_at(client.address)
    assert is_gone(process, client.address)


@pytest.mark.parametrize("is_killed", [False, True])
def test_it_stops_with_the_process(is_killed):
    script = "import gpuagg; c = gpuagg.connect(); print(c.address, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as owner:
        address = owner.stdout.readline().strip()
        process = process_at(address)
        if is_killed:
            owner.kill()
        owner.communicate("\n")
    assert owner.returncode == (-signal.SIGKILL if is_killed else 0)
    wait_until(lambda: is_gone(process, address))


def test_its_death_is_reported():
    with gpuagg.connect() as client:
        os.kill(process_at(client.address), signal.SIGKILL)
        with pytest.raises(gpuagg.UnavailableError, match="killed by signal 9"):
            client.query(SUM, {"x": [1]})


def test_why_it_does_not_start(monkeypatch):
    with pytest.raises(gpuagg.UnavailableError, match="(?s)status 2.*--no-such-flag"):
        gpuagg.connect(server_flags=["--no-such-flag"])
    monkeypatch.setenv("PATH", ".")
    with pytest.raises(gpuagg.UnavailableError, match="no gpuagg-server on PATH"):
        gpuagg.connect()


def test_a_forked_child_is_refused_and_harms_nothing():
    script = """if True:
        import os, sys, gpuagg
        client = gpuagg.connect()
        def count():
            return client.query("select count(*) from t", {"x": [1]})[0][0]
        count()
        if os.fork() == 0:
            for call in (count, gpuagg.connect):
                try:
                    call()
                except gpuagg.Error as error:
                    print(error.code, flush=True)
            client.close()
            os._exit(0)
        os.wait()
        print(count())
    """
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["FAILED_PRECONDITION", "FAILED_PRECONDITION", "1"]
