"""Times gRPC alone: another process sends bytes that it has ready, and this one keeps them."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc

# These are as for a streamed result, and the Python package.
MESSAGE_BYTES = 2 << 20
OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.http2.max_frame_size", 4 << 20),
    ("grpc.http2.lookahead_bytes", 4 << 20),
]


def time_to_send(size: int, seconds: float) -> float:
    """Gives the median seconds that so many bytes take over loopback, after a first run."""
    command = [sys.executable, __file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sender:
        assert sender.stdout
        address = f"127.0.0.1:{int(sender.stdout.readline())}"
        with grpc.insecure_channel(address, OPTIONS) as channel:
            times: list[float] = []
            while len(times) < 2 or sum(times[1:]) < seconds:
                start = time.perf_counter()
                received = sum(map(len, list(channel.unary_stream("/bytes/Send")(b"%d" % size))))
                times.append(time.perf_counter() - start)
                assert received == size
    return statistics.median(times[1:])


def serve() -> None:
    """Prints its port, and serves until its input ends."""
    message = bytes(range(256)) * (MESSAGE_BYTES // 256)

    def send(request: bytes, _context: object) -> Iterator[bytes]:
        for left in range(int(request), 0, -MESSAGE_BYTES):
            yield message[:left]

    methods = {"Send": grpc.unary_stream_rpc_method_handler(send)}
    handler = grpc.method_handlers_generic_handler("bytes", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler], options=OPTIONS)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    sys.stdin.read()
    server.stop(None)


if __name__ == "__main__":
    serve()
