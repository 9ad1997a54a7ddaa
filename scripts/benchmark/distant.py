"""A server on loopback that is as slow as a distant one: each answer starts late, and all share one link."""

import http.server
import os
import threading
import time
from pathlib import Path

# Bytes that are sent between two looks at the clock.
BURST = 256 * 1024


class DistantServer(http.server.ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, directory: Path, latency: float, bytes_per_second: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.directory, self.latency, self.bytes_per_second = directory, latency, bytes_per_second
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bytes_sent = 0
        self.link = threading.Lock()
        self.link_busy_until = 0.0

    def wait_for_link(self, count: int) -> None:
        """Returns once `count` more bytes would have crossed the link."""
        duration = count / self.bytes_per_second
        with self.link:
            self.bytes_sent += count
            # A sender that woke late may catch up by one burst, or the link would be slower than it is meant to be.
            start = max(self.link_busy_until, time.monotonic() - BURST / self.bytes_per_second)
            end = self.link_busy_until = start + duration
        time.sleep(max(0.0, end - time.monotonic()))

    def handle_error(self, *_: object) -> None:
        """A client may hang up at any time."""


class Handler(http.server.BaseHTTPRequestHandler):
    server: DistantServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def start_answer(self, status: int, headers: dict[str, object]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def asked_range(self, size: int) -> range:
        first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        if not first:
            return range(max(0, size - int(last)), size)
        return range(int(first), min(size, int(last) + 1) if last else size)

    def do_GET(self) -> None:
        time.sleep(self.server.latency)
        path = self.server.directory / Path(self.path).name
        if not path.is_file():
            return self.start_answer(404, {"Content-Length": 0})
        stat = path.stat()
        wanted = self.asked_range(stat.st_size)
        if not wanted:
            return self.start_answer(416, {"Content-Length": 0})
        headers: dict[str, object] = {"Content-Length": len(wanted), "Accept-Ranges": "bytes"}
        headers["ETag"] = f'"{stat.st_ctime_ns}"'
        if "Range" in self.headers:
            headers["Content-Range"] = f"bytes {wanted.start}-{wanted.stop - 1}/{stat.st_size}"
        self.start_answer(206 if "Range" in self.headers else 200, headers)
        if self.command == "GET":
            self.send_range(path, wanted)

    do_HEAD = do_GET

    def send_range(self, path: Path, wanted: range) -> None:
        with path.open("rb") as file:
            for start in wanted[::BURST]:
                count = min(BURST, wanted.stop - start)
                self.server.wait_for_link(count)
                os.sendfile(self.connection.fileno(), file.fileno(), start, count)
