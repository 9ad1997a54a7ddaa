"""A relay on loopback that stands before a real server, logs each request, and commits the faults that it is told to.

    relay.py UPSTREAM_PORT DIRECTORY

It writes its port to DIRECTORY/port, and a line for each request to DIRECTORY/log: the bytes of the answer's body, how
many requests were in flight, the method, the path and the headers. DIRECTORY/fault says what to do, as `KIND [EVERY
[PATTERN]]`: commit that fault on every so many requests whose head matches. A kind that ends in `-later`
spares the request with which an object is opened.
"""

import contextlib
import http.client
import http.server
import itertools
import re
import socket
import struct
import sys
import threading
import time
from pathlib import Path

UPSTREAM = int(sys.argv[1])
DIRECTORY = Path(sys.argv[2])
NUMBERS = itertools.count(1)
IN_FLIGHT: set[int] = set()
SPOILT: set[tuple[str, str, str]] = set()
LOG_LOCK = threading.Lock()
# For each of these faults, the headers that are taken out of the request and out of the answer.
DROPPED = {
    "no-ranges": {"range", "accept-ranges"},
    "no-conditions": {"if-match", "if-unmodified-since"},
    "no-etag": {"etag"},
    "no-version": {"etag", "last-modified"},
}


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def fault_for(self, number: int) -> str:
        kind, every, text = [*(DIRECTORY / "fault").read_text().split(), "", "", ""][:3]
        if kind.endswith("-later") and "bytes=-" in self.headers.get("Range", ""):
            return ""
        kind = kind.removesuffix("-later")
        # A fault that is not on every request is a passing one, so it spares a request that is made again.
        request = (kind, self.requestline, self.headers.get("Range", "").partition("-")[2])
        if int(every or 1) > 1 and request in SPOILT:
            SPOILT.discard(request)
            return ""
        if number % int(every or 1) != 0 or not re.search(text, f"{self.requestline} {self.headers}"):
            return ""
        SPOILT.add(request)
        return kind

    def handle_any(self) -> None:
        number = next(NUMBERS)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        IN_FLIGHT.add(number)
        try:
            self.serve(self.fault_for(number), body)
        finally:
            IN_FLIGHT.discard(number)

    do_GET = do_PUT = do_POST = do_DELETE = handle_any

    def log(self, length: int) -> None:
        headers = " ".join(f"{name.lower()}:{value}" for name, value in self.headers.items())
        with LOG_LOCK, (DIRECTORY / "log").open("a") as log:
            print(length, len(IN_FLIGHT), self.command, self.path, headers, file=log)

    def answer(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.log(len(body))
        self.send_response_only(status)
        for name, value in {"content-length": str(len(body)), **{k.lower(): v for k, v in headers}}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def refuse(self, status: int, code: str) -> None:
        # Like S3, it quotes the request.
        self.answer(status, [], f"<Error><Code>{code}</Code><Message>{self.headers}</Message></Error>".encode())

    def hang(self, fault: str) -> None:
        while (DIRECTORY / "fault").read_text().startswith(fault):
            time.sleep(0.05)
        self.close_connection = True

    def serve(self, fault: str, body: bytes) -> None:
        if fault.isdigit():
            self.refuse(int(fault), "SlowDown" if fault == "503" else "AccessDenied")
        elif fault == "empty":
            self.answer(200, [], b" ")
        elif fault == "page":
            self.answer(200, [], b"<html>Welcome</html>")
        elif fault == "expired":
            self.refuse(400, "ExpiredToken")
        elif fault.startswith("http"):
            self.answer(302, [("Location", fault + self.path.split("?")[0])], b"")
        elif fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
        elif fault == "stall":
            self.log(0)
            self.hang(fault)
        else:
            self.relay(fault, body)

    def relay(self, fault: str, body: bytes) -> None:
        dropped = DROPPED.get(fault, set()) | {"connection", "transfer-encoding"}
        headers = {name.lower(): value for name, value in self.headers.items() if name.lower() not in dropped}
        first, _, last = headers.get("range", "").removeprefix("bytes=").partition("-")
        if fault == "wrong-range" and first:
            shift = 512 if int(first) < 512 else -512
            headers["range"] = f"bytes={int(first) + shift}-{int(last) + shift}"
        if (fault == "whole" and first) or (fault == "no-suffix" and not first):
            headers.pop("range", None)
        time.sleep({"delay": 0.05, "slow": 1.2}.get(fault, 0))
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", UPSTREAM)) as upstream:
            # As a proxy, it is given a whole URL.
            path = "/" + self.path.split("/", 3)[3] if self.path.startswith("http://") else self.path
            upstream.request(self.command, path, body, headers)
            response = upstream.getresponse()
            data = response.read()
        kept = [(name, value) for name, value in response.getheaders() if name.lower() not in dropped]
        if fault == "flip" and first:
            data = bytes(byte ^ (place % 50_000 == 1000) for place, byte in enumerate(data))
        if fault in ("cut", "stall-within") or (fault == "lost" and response.status == 200):
            data = data[: len(data) // 2]
            self.close_connection = True
        self.answer(response.status, kept, data)
        if fault == "stall-within":
            self.hang(fault)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_: object) -> None:
        """A client may hang up at any time."""


with Server(("127.0.0.1", 0), Relay) as server:
    (DIRECTORY / "port").write_text(str(server.server_port))
    server.serve_forever()
