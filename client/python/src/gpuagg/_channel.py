"""One connection, and the RPCs on it. It connects again by itself."""

import queue
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import grpc

from gpuagg import _api
from gpuagg._control import Control
from gpuagg._errors import (
    Error,
    UnavailableError,
    closed_error,
    deadline_error,
    decode_error,
    error_with_code,
)
from gpuagg._settings import Endpoint

_SERVICE = "/gpuagg.v1.Aggregator/"
_ERROR_KEY = "gpuagg-error-bin"
_FRAME_BYTES = 4 << 20
_QUEUED_MESSAGES = 2
_ARGUMENTS = {
    "enable_http_proxy": 0,
    "enable_retries": 0,
    "service_config_disable_resolution": 1,
    "use_local_subchannel_pool": 1,
    "max_receive_message_length": -1,
    # An error that quotes the SQL travels in the metadata.
    "max_metadata_size": _FRAME_BYTES,
    "http2.max_frame_size": _FRAME_BYTES,
    "http2.lookahead_bytes": _FRAME_BYTES,
    # A channel fails every call while it waits to connect again.
    "initial_reconnect_backoff_ms": 100,
    "max_reconnect_backoff_ms": 500,
    "dns_min_time_between_resolutions_ms": 1000,
    # A server whose machine has vanished is noticed after the sum of these.
    "keepalive_time_ms": 30_000,
    "http2.ping_timeout_ms": 20_000,
    "http2.max_pings_without_data": 0,
}


class Channel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._is_closed = False
        token = endpoint.token
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        arguments: list[tuple[str, Any]] = [(f"grpc.{k}", v) for k, v in _ARGUMENTS.items()]
        if (tls := endpoint.tls) is None:
            self._channel = grpc.insecure_channel(endpoint.address, arguments)
            return
        if tls.server_name:
            arguments.append(("grpc.ssl_target_name_override", tls.server_name))
        credentials = grpc.ssl_channel_credentials(
            tls.authorities, tls.private_key, tls.certificate_chain
        )
        self._channel = grpc.secure_channel(endpoint.address, credentials, arguments)

    def close(self) -> None:
        self._is_closed = True
        self._channel.close()

    def call(self, method: str, request: bytes, control: Control) -> bytes:
        """Makes a unary RPC."""
        (reply,) = self.upload(method, [request], control)
        return reply

    def start(self, method: str, messages: Iterator[bytes], timeout: float | None = None) -> Any:
        """Starts an RPC of any kind as a pair of streams, which is what each is on the wire."""
        try:
            rpc: Any = self._channel.stream_stream(_SERVICE + method)
            return rpc(messages, timeout=timeout, metadata=self._metadata)
        except ValueError:
            if not self._is_closed:
                raise
        raise closed_error()

    def upload(self, method: str, messages: Iterable[bytes], control: Control) -> list[bytes]:
        """Makes the messages on this thread while gRPC's sends them. Returns the replies."""
        outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        room = threading.Semaphore(_QUEUED_MESSAGES)

        def send() -> Iterator[bytes]:
            for message in iter(outgoing.get, None):
                room.release()
                yield message

        rpc = self.start(method, send(), control.seconds_left())
        try:
            control.on_cancel(rpc.cancel)
            if rpc.add_callback(lambda: room.release(_QUEUED_MESSAGES)):
                for message in messages:
                    room.acquire()
                    if rpc.done():
                        break
                    outgoing.put(message)
            outgoing.put(None)
            try:
                return list(rpc)
            except grpc.RpcError as failure:
                error = self.error_of(failure)
            control.check()
            raise error
        finally:
            # Cancel first, since the end of the messages would tell the server that all were sent.
            rpc.cancel()
            outgoing.put(None)

    def error_of(self, failure: Any) -> Error:
        if self._is_closed:
            return closed_error()
        for key, value in failure.trailing_metadata() or ():
            if key == _ERROR_KEY:
                return self._with_advice(decode_error(_api.Error.FromString(value)))
        code, details = failure.code().name, failure.details() or ""
        if code == "DEADLINE_EXCEEDED":
            return deadline_error()
        # A server that shuts down cancels its RPCs.
        if code in ("UNAVAILABLE", "CANCELLED"):
            return UnavailableError(
                f"no connection to a server at {self._endpoint.address}: {details}"
                + self._handshake_advice(details)
            )
        return self._with_advice(error_with_code(code, details))

    def _with_advice(self, error: Error) -> Error:
        if error.code == "UNAUTHENTICATED" and not self._endpoint.token:
            error.args = (f"{error}; give a token file, or set GPUAGG_TOKEN",)
        return error

    def _handshake_advice(self, details: str) -> str:
        """Advice for a connection that the server closed, as it does when a TLS handshake fails.

        gRPC tells that from a refused connection only in its text.
        """
        if "failed to connect" not in details or "refused" in details or "No such file" in details:
            return ""
        if self._endpoint.tls is None:
            return " (check whether it needs TLS)"
        return (
            " (check that it uses TLS, that its certificate is trusted and names this host, and"
            " whether it needs a client certificate)"
        )
