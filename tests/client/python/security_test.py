"""TLS, client certificates and tokens."""

import subprocess
from pathlib import Path

import pyarrow as pa
import pytest

import gpuagg
from servers import rows

WRITER = "s3cret+Writer/9w=="
READER = "s3cret-reader_7"
TLS = ["--tls-cert=server.pem", "--tls-key=server.key"]


def certify(name, extra=""):
    words = (
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 "
        f"-subj /CN={name} -keyout {name}.key -out {name}.pem {extra}"
    )
    subprocess.run(words.split(), check=True, capture_output=True)


@pytest.fixture(autouse=True)
def credentials(in_own_folder):
    certify("ca")
    certify("stranger")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    certify("server", f"{signed} -addext subjectAltName=IP:127.0.0.1,DNS:gpu.test")
    certify("client", signed)
    Path("tokens").write_text(f"{WRITER}\n{READER} read-only\n")
    Path("reader").write_bytes(f"\ufeff# dashboards\r\n{READER} read-only\r\n".encode())


def reads(address, **options):
    with gpuagg.connect(address, **options) as client:
        for count in (2, 1_500_000):
            total = client.query("select sum(x) from t", {"x": pa.repeat(1, count)})
            assert rows(total) == [(count,)]


def refused(kind, cause, address, **options):
    with pytest.raises(kind, match=cause) as caught:
        gpuagg.connect(address, **options)
    assert "s3cret" not in str(caught.value)


def test_tls_and_tokens(serve, monkeypatch):
    address = serve(*TLS, "--token-file=tokens").address
    with gpuagg.connect(address, tls_ca="ca.pem", token=WRITER) as writer:
        assert writer.load("t", {"x": [1]}).rows == 1
    with gpuagg.connect(address, tls_ca="ca.pem", token_file="reader") as reader:
        assert rows(reader.query("select x from t")) == [(1,)]
        with pytest.raises(gpuagg.AccessError, match="read-only"):
            reader.load("t", {"x": [2]})
    reads(address, tls_ca="ca.pem", token=READER, tls_server_name="gpu.test")

    refused(gpuagg.AccessError, "GPUAGG_TOKEN", address, tls_ca="ca.pem")
    refused(gpuagg.AccessError, "token", address, tls_ca="ca.pem", token="s3cret")
    refused(gpuagg.UnavailableError, "needs TLS", address, token=READER)
    for trust in ({"tls": True}, {"tls_ca": "stranger.pem", "insecure": True}):
        refused(gpuagg.UnavailableError, "trusted", address, token=READER, **trust)
    refused(gpuagg.UnavailableError, "names", address, tls_ca="ca.pem", tls_server_name="no.test")

    monkeypatch.setenv("GPUAGG_SERVER", address)
    monkeypatch.setenv("GPUAGG_CLIENT_TLS_CA", "ca.pem")
    monkeypatch.setenv("GPUAGG_TOKEN", f" {WRITER}\n")
    with gpuagg.connect() as writer:
        writer.drop("t")
    monkeypatch.setenv("GPUAGG_CLIENT_TOKEN_FILE", "reader")
    with gpuagg.connect() as reader, pytest.raises(gpuagg.AccessError, match="read-only"):
        reader.load("t", {"x": [2]})


def test_client_certificates(serve, monkeypatch):
    address = serve(*TLS, "--tls-client-ca=ca.pem").address
    reads(address, tls_ca="ca.pem", tls_cert="client.pem", tls_key="client.key")
    for identity in ({}, {"tls_cert": "stranger.pem", "tls_key": "stranger.key"}):
        refused(gpuagg.UnavailableError, "client certificate", address, tls_ca="ca.pem", **identity)
    for name, path in (("CA", "ca.pem"), ("CERT", "client.pem"), ("KEY", "client.key")):
        monkeypatch.setenv(f"GPUAGG_CLIENT_TLS_{name}", path)
    reads(address)


def test_a_token_needs_tls_unless_the_address_is_plainly_loopback(serve, monkeypatch):
    address = serve("--token-file=tokens").address
    reads(address, token=READER)
    refused(gpuagg.OptionError, "unencrypted", f"ipv4:{address}", token=READER)
    monkeypatch.setenv("GPUAGG_CLIENT_INSECURE", "1")
    reads(f"ipv4:{address}", token=READER)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"tls_ca": "missing"}, "No such file"),
        ({"tls_ca": "tokens"}, "PEM"),
        ({"tls_cert": "client.pem"}, "both"),
        ({"tls_cert": "client.pem", "tls_key": "server.key"}, "must be the key"),
        ({"token_file": "tokens"}, "one token, not 2"),
        ({"token_file": WRITER}, "No such file"),
        ({"token": "s3cret\nx: y"}, "no space"),
    ],
)
def test_invalid_credentials(server, options, cause):
    refused(gpuagg.OptionError, cause, server.address, **options)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_token_file_in_utf16_is_refused(server, encoding):
    Path("wide").write_text(f"{READER}\r\n", encoding)
    refused(gpuagg.OptionError, "UTF-16, save it as UTF-8", server.address, token_file="wide")
