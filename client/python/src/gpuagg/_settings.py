"""A client's options, and the address and credentials that they give."""

import ipaddress
import os
import re
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from gpuagg._errors import OptionError
from gpuagg._replies import Execution

FilePath = str | os.PathLike[str]

_MAX_TOKEN_BYTES = 4096
_TOKEN = re.compile(r"""(?:(?![=,;:"'])[!-~])+=*""")
_NOT_TOKENS = {"bearer", "readonly", "read", "ro", "readwrite", "write", "rw"}


class Options(TypedDict, total=False):
    """The keywords of `connect`. One that is absent or None takes its environment variable."""

    # Use TLS, trusting the system's authorities. Each tls_* option implies it.
    tls: bool | None
    # PEM files: the authorities to trust instead, and this client's certificate and key.
    tls_ca: FilePath | None
    tls_cert: FilePath | None
    tls_key: FilePath | None
    # The name in the server's certificate, if it is not the address's host.
    tls_server_name: str | None
    token: str | None
    token_file: FilePath | None
    # Send the token beyond loopback without TLS.
    insecure: bool | None
    # Seconds, for each call that gives none, and with all its attempts.
    timeout: float | None
    # The most attempts of each call, the first included.
    max_attempts: int
    # The flags of a private server.
    server_flags: Sequence[str]
    # Called with how each request ran, on the thread that made the call or on one of the client's.
    on_execution: Callable[[Execution], object] | None


@dataclass(frozen=True)
class Tls:
    """PEM text."""

    authorities: bytes | None
    certificate_chain: bytes | None
    private_key: bytes | None = field(repr=False)
    server_name: str | None


@dataclass(frozen=True)
class Endpoint:
    address: str
    tls: Tls | None = None
    token: str | None = field(default=None, repr=False)


def check_options(options: Options) -> None:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}")
    if options.get("max_attempts", 1) < 1:
        raise OptionError("max_attempts must be at least 1")


def endpoint_of(address: str, options: Options) -> Endpoint:
    """Resolves the options, reading the environment and the files that they name."""
    if re.match(r"https?://|grpcs?://", address):
        raise OptionError("write the address as HOST:PORT or unix:PATH, not as a URL")
    endpoint = Endpoint(address, _tls_of(options), _token_of(options))
    is_safe = endpoint.tls or _is_loopback(address)
    if endpoint.token and not is_safe and not _is_on(options.get("insecure"), "INSECURE"):
        raise OptionError(
            f"the token would travel to {address} unencrypted; use TLS, or allow that with the "
            "insecure option"
        )
    return endpoint


def _variable(name: str) -> str | None:
    return os.environ.get(f"GPUAGG_CLIENT_{name}") or None


def _is_on(given: bool | None, name: str) -> bool:
    if given is not None:
        return given
    return (_variable(name) or "").lower() in ("1", "t", "true", "y", "yes", "on")


def _is_loopback(address: str) -> bool:
    """Whether an address surely is on this machine. The only host name that is, is localhost."""
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    if parts := re.fullmatch(r"(?:\[([0-9a-fA-F:]+)\]|([^:]+))(?::[0-9]+)?", address):
        with suppress(ValueError):
            host = parts[1] or parts[2]
            return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


def _read(path: FilePath, name: str) -> str:
    cause = "it is not plain text; if it is UTF-16, save it as UTF-8"
    try:
        # UTF-16 with no byte order mark decodes as UTF-8, with a zero beside each letter.
        if "\0" not in (text := Path(path).read_text(encoding="utf-8-sig")):
            return text
    except OSError as error:
        cause = error.strerror or "the system gave no cause"
    except UnicodeError:
        pass
    # Raised here so as not to carry the OSError, whose path may be a secret given by mistake.
    raise OptionError(f"cannot read {name}: {cause}")


def _token_of(options: Options) -> str | None:
    token = options.get("token")
    if token is None:
        if path := options.get("token_file") or _variable("TOKEN_FILE"):
            token = _token_in(_read(path, "the token file"))
        else:
            token = os.environ.get("GPUAGG_TOKEN", "")
    token = token.strip()
    if token and (len(token) > _MAX_TOKEN_BYTES or not _TOKEN.fullmatch(token)):
        raise OptionError(
            f"a token is 1 to {_MAX_TOKEN_BYTES} ASCII characters, with no space, quote, comma, "
            "colon or semicolon, and = only at its end"
        )
    return token or None


def _token_in(text: str) -> str:
    """Finds the one token of a file that is written as a server's token file is."""
    words = re.findall(r"""#.*|[^\s,;:"']+""", text)
    tokens = {
        word
        for word in words
        if word[0] != "#" and re.sub("[-_]", "", word.lower()) not in _NOT_TOKENS
    }
    if len(tokens) != 1:
        raise OptionError(f"the token file must hold one token, not {len(tokens)}")
    return str(tokens.pop())


def _tls_of(options: Options) -> Tls | None:
    # tls=False overrides the environment's TLS variables.
    variable = (lambda name: None) if options.get("tls") is False else _variable
    authorities = options.get("tls_ca") or variable("TLS_CA")
    chain = options.get("tls_cert") or variable("TLS_CERT")
    key = options.get("tls_key") or variable("TLS_KEY")
    server_name = options.get("tls_server_name") or variable("TLS_SERVER_NAME")
    if not (authorities or chain or key or server_name or _is_on(options.get("tls"), "TLS")):
        return None
    if bool(chain) != bool(key):
        raise OptionError("give both a certificate and its key, or neither")
    tls = Tls(
        authorities=_pem(authorities, "the authorities' file") or _system_authorities(),
        certificate_chain=_pem(chain, "the certificate's file"),
        private_key=_pem(key, "the key's file"),
        server_name=server_name,
    )
    if chain and key:
        _check_identity(chain, key)
    return tls


def _pem(path: FilePath | None, name: str) -> bytes | None:
    if not path:
        return None
    text = _read(path, name)
    if "-----BEGIN " not in text:
        raise OptionError(f"{name} is not in PEM form")
    return text.encode()


def _system_authorities() -> bytes | None:
    """Left to itself, grpcio trusts a list of its own, which lacks those that a site has added."""
    path = os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH")
    return _pem(path or ssl.get_default_verify_paths().cafile, "the system's file of authorities")


def _check_identity(chain: FilePath, key: FilePath) -> None:
    """With a wrong key, gRPC would only say that it cannot connect."""
    # The files have been read once, which is all that a pipe allows.
    if not (os.path.isfile(chain) and os.path.isfile(key)):
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(chain, key, password="")
    except ssl.SSLError:
        raise OptionError(
            f"{key} must be the key of the first certificate in {chain}, with no passphrase"
        ) from None
