"""TLS, client certificates, tokens and the server's variables."""

import re
import subprocess
import unittest
from functools import partial
from pathlib import Path

import grpc

from programs import DOCS, SERVER, SERVICE, SERVING, Case, Outcome, connect, gpuagg, health, run

WRITER = "s3cret+Writer/9w=="
READER = "s3cret-reader_7"
TLS = ["--tls-cert=server.pem", "--tls-key=server.key"]
TOKENS = "--token-file=tokens"
ROWS = "x\n1\n2\n39\n"
SUM = "select sum(x) from t"
ANSWER = "sum\n42\n"


def openssl(words: str) -> None:
    subprocess.run(["openssl", *words.split()], check=True, capture_output=True)


def certify(name: str, extra: str = "") -> None:
    openssl(
        f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 -subj /CN={name} "
        f"-keyout {name}.key -out {name}.pem {extra}"
    )


class SecurityTest(Case):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        certify("ca")
        certify("stranger")
        signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
        certify("server", f"{signed} -addext subjectAltName=IP:127.0.0.1,DNS:gpu.test")
        certify("client", signed)
        Path("tokens").write_text(f"{WRITER}\n{READER} read-only\n")
        Path("writer").write_text(WRITER)
        Path("reader").write_text(READER + "\n")

    def fails(self, outcome: Outcome, cause: str, status: int = 1) -> None:
        super().fails(outcome, cause, status)
        self.assertNotIn("s3cret", outcome.stdout + outcome.stderr)

    def test_tls_and_tokens_on_every_kind_of_call(self) -> None:
        server = self.serve(*TLS, TOKENS)
        command = partial(
            gpuagg, text=ROWS, GPUAGG_SERVER=server.address, GPUAGG_CLIENT_TLS_CA="ca.pem"
        )
        writer = partial(command, GPUAGG_TOKEN=f" {WRITER}\n")
        reader = partial(command, GPUAGG_CLIENT_TOKEN_FILE="reader")
        self.succeeds(writer("load", "t", "-"))
        for words in (["load", "t", "-", "--append"], ["drop", "t"], ["devices", "--measure"]):
            self.fails(reader(*words), "the token is read-only")
        self.assertEqual(self.succeeds(reader("query", SUM)), ANSWER)
        self.assertEqual(self.succeeds(reader("query", SUM, "-")), ANSWER)
        self.succeeds(reader("devices"))
        self.fails(command("query", SUM), "give --token-file, or set GPUAGG_TOKEN")
        self.fails(command("tables", GPUAGG_TOKEN=WRITER[:-1]), "does not accept the token")
        self.succeeds(reader("drop", "t", "--token-file=writer"))

        self.succeeds(reader("tables", "--tls-server-name=gpu.test"))
        self.fails(reader("tables", "--tls-server-name=other.test"), "no connection")
        self.fails(reader("tables", "--tls-ca=stranger.pem"), "certificate is trusted")
        self.fails(reader("tables", "--tls", GPUAGG_CLIENT_TLS_CA=""), "certificate is trusted")
        self.fails(reader("tables", GPUAGG_CLIENT_TLS_CA=""), "whether it needs TLS")
        self.assertEqual(server.stop(), 0)
        self.assertNotIn("s3cret", server.log)

    def test_client_certificates(self) -> None:
        # One file for both, as Windows would save it.
        both = Path("server.pem").read_text() + Path("server.key").read_text()
        Path("both.pem").write_text(both, encoding="utf-8-sig", newline="\r\n")
        server = self.serve(
            GPUAGG_LISTEN="0.0.0.0:0",
            GPUAGG_TLS_CERT="both.pem",
            GPUAGG_TLS_KEY="both.pem",
            GPUAGG_TLS_CLIENT_CA="ca.pem",
        )
        load = ["load", "t", "-", f"--server=127.0.0.1:{server.port}", "--tls-ca=ca.pem"]
        command = partial(gpuagg, *load, text=ROWS)
        self.succeeds(command("--tls-cert=client.pem", "--tls-key=client.key"))
        self.fails(command(), "no connection")
        self.fails(command("--tls-cert=stranger.pem", "--tls-key=stranger.key"), "no connection")
        self.fails(command("--tls-cert=client.pem"), "both a certificate and its key")

    def test_each_method_checks_the_token(self) -> None:
        channel = self.enterContext(connect(self.serve(TOKENS).address))
        self.assertEqual(health(channel), SERVING)

        def code(method: str, header: str | None, request: bytes = b"") -> object:
            metadata = [] if header is None else [("authorization", header)]
            call = channel.stream_stream(SERVICE + method)
            return self.code_of(lambda: list(call(iter([request]), metadata=metadata)))

        unknown, denied = grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED
        proto = Path(__file__).parents[3] / "proto/gpuagg/v1/aggregator.proto"
        methods = re.findall(r"^ *rpc (\w+)", proto.read_text(), re.MULTILINE)
        self.assertGreaterEqual(len(methods), 8)
        for method in methods:
            with self.subTest(method):
                for header in (None, "Bearer ", WRITER, f"Bearer {WRITER}x", "Bearer read-only"):
                    self.assertEqual(code(method, header), unknown)
                self.assertNotIn(code(method, f"bearer {WRITER}"), (unknown, denied))
                as_reader = code(method, f"Bearer {READER}")
                self.assertNotEqual(as_reader, unknown)
                self.assertEqual(as_reader == denied, method in ("PutTable", "DropTable"))

    def test_token_files_as_people_save_them(self) -> None:
        lines = [
            "# Clés de l'équipe",
            "",
            "  one  ",
            "two\tREAD-ONLY  # dashboards",
            '"three",read_write',
            "ro: four",
            "Bearer five",
            "one rw",
        ]
        Path("saved").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
        server = self.serve("--token-file=saved")
        command = partial(gpuagg, text=ROWS, GPUAGG_SERVER=server.address)
        for token in ("one", "three", "five"):
            self.succeeds(command("load", "t", "-", GPUAGG_TOKEN=token))
        for token in ("two", "four"):
            self.fails(command("drop", "t", GPUAGG_TOKEN=token), "read-only")
        self.fails(command("tables", GPUAGG_TOKEN="dashboards"), "does not accept")
        for saved in (b"\xef\xbb\xbfone\r\n\r\n", b"# mine\rone\r"):
            Path("own").write_bytes(saved)
            self.succeeds(command("tables", "--token-file=own"))
        self.succeeds(command("tables", "--token-file=/dev/stdin", text="one\n"))
        self.fails(command("tables", "--token-file=tokens"), "holds 2 tokens")

    def test_unfit_files_stop_the_server(self) -> None:
        server = partial(run, *SERVER, "--listen=127.0.0.1:0")
        for saved, cause in {
            "": "holds no token",
            "# s3cret\n": "holds no token",
            "a\ns3cret readonyl\n": "line 2: write one token",
            "s3cret ro rw": "line 1: write one token",
            "read-only\n": "line 1: a token is",
            "TOKEN=s3cret": "line 1: a token is",
            "s3creté": "line 1: a token is",
            "s3cret" * 700: "line 1: a token is",
            "s3cret ro\ns3cret\n": "line 2: an earlier line",
        }.items():
            Path("unfit").write_text(saved, encoding="utf-8")
            self.fails(server("--token-file=unfit"), cause)
        for encoding in ("utf-16", "utf-16be"):
            Path("unfit").write_text("s3cret\n", encoding=encoding)
            self.fails(server("--token-file=unfit"), "as a UTF-16 file does; save it as UTF-8")
        self.fails(server(f"--token-file={READER}"), "cannot read the token file")
        self.fails(server("--token-file", ""), "name is empty", 2)
        self.fails(server("--token-file=/dev/zero"), "over 1 MiB")

        openssl("pkey -in server.key -aes128 -passout pass:words -out locked.key")
        Path("cut.pem").write_text(Path("ca.pem").read_text() + Path("ca.pem").read_text()[:200])
        for cert, key, cause in [
            ("server.pem", "client.key", "client.key is not the key"),
            ("server.pem", "locked.key", "needs a passphrase"),
            ("server.pem", "server.pem", "holds no PEM private key"),
            ("server.key", "server.pem", "server.key holds no PEM certificate"),
            ("cut.pem", "ca.key", "certificate 2 of cut.pem is damaged"),
            ("absent.pem", "server.key", "cannot read absent.pem"),
        ]:
            self.fails(server(f"--tls-cert={cert}", f"--tls-key={key}"), cause)
        self.fails(server(*TLS, "--tls-client-ca=tokens"), "holds no PEM certificate")
        self.fails(server("--tls-cert=server.pem"), "--tls-key", 2)
        self.fails(server(GPUAGG_TLS_CLIENT_CA="ca.pem"), "--tls-cert", 2)

    def test_beyond_loopback(self) -> None:
        for address in ("0.0.0.0:0", "[::]:0", ":0"):
            self.fails(run(*SERVER, f"--listen={address}"), "beyond loopback")
        server = partial(run, *SERVER, "--listen=0.0.0.0:0")
        self.fails(server(*TLS), "give authentication")
        self.fails(server(TOKENS), "give TLS")
        for off in ("0", "false", "no"):
            self.fails(server(GPUAGG_INSECURE=off), "beyond loopback")

        port = self.serve("--listen=0.0.0.0:0", TOKENS, GPUAGG_INSECURE="1").port
        # Linux takes this address to be the machine's own, but the client cannot know so.
        command = partial(gpuagg, text=ROWS, GPUAGG_SERVER=f"0.0.0.0:{port}", GPUAGG_TOKEN=WRITER)
        for words in (["tables"], ["load", "t", "-"], ["query", SUM]):
            self.fails(command(*words), "unencrypted")
            self.succeeds(command(*words, "--insecure"))
        self.succeeds(command("tables", f"--server=127.0.0.1:{port}"))
        self.fails(command("tables", "--insecure", GPUAGG_TOKEN="s3cret\nx"), "a token is")
        self.fails(command("tables", "--token", WRITER), "there is no --token", 2)
        self.fails(command("tables", f"--token={WRITER}"), "there is no --token", 2)

    def test_metrics_beyond_loopback(self) -> None:
        metrics = "--metrics-listen=0.0.0.0:0"
        for flags in ([], [*TLS, TOKENS]):
            outcome = run(*SERVER, "--listen=127.0.0.1:0", metrics, *flags)
            self.fails(outcome, "0.0.0.0:0 is beyond loopback")
        server = self.serve(metrics, TOKENS, "--insecure")
        self.assertIn("metrics on http://0.0.0.0:", server.log)
        self.fails(gpuagg("tables", f"--server={server.address}"), "needs a bearer token")

    def test_variables(self) -> None:
        usage = self.succeeds(run(SERVER[0], "--help"))
        flags = set(re.findall(r"^  --([a-z0-9-]+)", usage, re.MULTILINE)) - {"version"}
        self.assertIn("listen", flags)
        pages = "".join(
            (DOCS / f"{page}.md").read_text() for page in ("operations", "devices", "tables")
        )
        self.assertEqual(flags - set(re.findall(r"--([a-z0-9-]+)", pages)), set())
        for flag in flags:
            self.assertIn("GPUAGG_" + flag.upper().replace("-", "_"), usage)
        self.fails(run(*SERVER, GPUAGG_LISTEN="127.0.0.1:0", GPUAGG_MEMORY="x"), "--memory", 2)

        server = self.serve(
            "--max-queued-bytes=3M", GPUAGG_MAX_QUEUED_BYTES="5M", GPUAGG_MAX_RESULT_BYTES="7M"
        )
        status = self.succeeds(gpuagg("status", "--format=json", f"--server={server.address}"))
        self.assertRegex(status, rf'"max_queued_bytes": ?{3 << 20}\b')
        self.assertRegex(status, rf'"max_result_bytes": ?{7 << 20}\b')

    def test_a_private_server_ignores_the_variables(self) -> None:
        outcome = gpuagg(
            *("query", SUM, "-"),
            text=ROWS,
            GPUAGG_TOKEN_FILE="tokens",
            GPUAGG_MEMORY="x",
            GPUAGG_CLIENT_TLS_CA="absent.pem",
        )
        self.assertEqual(self.succeeds(outcome), ANSWER)


if __name__ == "__main__":
    unittest.main()
