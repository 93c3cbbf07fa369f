"""Stands before a server on loopback, and spoils the requests that a test chooses."""

import contextlib
import http.client
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Exchange(BaseHTTPRequestHandler):
    """A fault is a function that answers one of these."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        with self.server.lock:
            self.number = len(self.server.seen)
            self.server.seen.append((self.path, dict(self.headers)))
        (self.server.fault(self) or forward)(self)

    def upstream(self, without=""):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.target)) as to:
            to.request(
                "GET", self.path, headers={k: v for k, v in self.headers.items() if k != without}
            )
            response = to.getresponse()
            return response.status, dict(response.getheaders()), response.read()

    def answer(self, status, headers, body):
        self.send_response_only(status)
        framing = {"Content-Length": len(body), "Transfer-Encoding": None, "Connection": None}
        for name, value in (framing | headers | {"Transfer-Encoding": None}).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def forward(exchange):
    exchange.answer(*exchange.upstream())


def status(code, body=b"", **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda exchange: exchange.answer(code, named, body)


def reset(exchange):
    exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    exchange.connection.close()
    exchange.close_connection = True


def short_body(exchange):
    code, headers, body = exchange.upstream()
    exchange.answer(code, headers, body[: len(body) // 2])
    exchange.close_connection = True


def short_body_of_no_length(exchange):
    code, headers, body = exchange.upstream()
    exchange.answer(code, headers | {"Content-Length": None}, body[: len(body) // 2])
    exchange.close_connection = True


def stall(exchange):
    exchange.server.stalled.set()
    exchange.server.released.wait()
    forward(exchange)


def ignore_range(exchange):
    exchange.answer(*exchange.upstream(without="Range"))


def other_version(exchange):
    code, headers, body = exchange.upstream()
    exchange.answer(code, headers | {"ETag": '"other"'}, bytes(len(body)))


def redirect_to(url):
    return lambda exchange: exchange.answer(307, {"Location": url + exchange.path}, b"")


class FaultyProxy(ThreadingHTTPServer):
    """`fault(exchange)` gives the fault for a request, or None. `seen` has all that came."""

    request_queue_size = 256

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.target = target_port
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda exchange: None
        self.seen = []
        self.lock = threading.Lock()
        self.stalled = threading.Event()
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up, which is no news."""

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()
