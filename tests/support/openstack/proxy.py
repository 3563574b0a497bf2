"""A proxy in front of the rig's real APIs. It records calls, adds faults, and can listen on Slurm's head node.

    with Proxy(project.ports) as proxy:  # or Proxy(project.ports, lambda: listener_in(slurm_rig))
        project.isolate(monkeypatch, tmp_path, identity_port=proxy.ports["identity"])
        proxy.on("POST compute /servers", lose_reply, times=1)

It has a port for each service, and puts these in place of the real ones in every reply, the catalog among them.
"""

import http.client
import json
import math
import re
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_VERSION = re.compile(r"^/v[0-9.]+")
_HOP_HEADERS = {"connection", "content-length", "transfer-encoding", "host", "accept-encoding"}


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "application/json"})

    @classmethod
    def of(cls, status: int, document: object) -> "Reply":
        return cls(status, json.dumps(document).encode())

    def json(self) -> dict:
        return json.loads(self.body)


@dataclass
class Call:
    method: str
    service: str
    path: str
    headers: dict[str, str]
    body: bytes
    port: int | None
    """The real service's."""

    def matches(self, pattern: str) -> bool:
        """`pattern` is a regular expression for the like of `GET compute /servers/detail`: no version, no query."""
        return bool(re.fullmatch(pattern, f"{self.method} {self.service} {_VERSION.sub('', self.path).split('?')[0]}"))

    def json(self) -> dict:
        return json.loads(self.body)

    def forward(self) -> Reply:
        service = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        try:
            service.request(self.method, self.path, self.body or None, self.headers)
            reply = service.getresponse()
            return Reply(reply.status, reply.read(), _end_to_end(reply.headers))
        finally:
            service.close()


Fault = Callable[[Call], Reply | None]
"""Answers a call in the service's place. None closes the connection without an answer."""


def lose_reply(call: Call) -> None:
    call.forward()


def answer(status: int, document: object = "") -> Fault:
    return lambda call: Reply.of(status, document)


def edit(change: Callable[[dict], object]) -> Fault:
    """The real reply, after `change` has altered its document in place."""

    def fault(call: Call) -> Reply:
        reply = call.forward()
        change(document := reply.json())
        return Reply(reply.status, json.dumps(document).encode(), reply.headers)

    return fault


@dataclass
class Rule:
    pattern: str
    fault: Fault
    times: float

    def lift(self) -> None:
        self.times = 0


class Proxy:
    def __init__(
        self,
        ports: Mapping[str, int | None],
        new_listener: Callable[[], socket.socket] = lambda: socket.create_server(("127.0.0.1", 0)),
    ) -> None:
        """A service whose port is None exists only as far as faults answer for it."""
        self.calls: list[Call] = []
        self._real = {service: port for service, port in ports.items() if service != "placement"}
        self._rules: list[Rule] = []
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._servers = [_Server(self, service, new_listener()) for service in self._real]
        self.ports = {server.service: server.socket.getsockname()[1] for server in self._servers}

    def __enter__(self) -> "Proxy":
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def on(self, pattern: str, fault: Fault, *, times: float = math.inf) -> Rule:
        """The fault answers the next calls that match. Of several rules, the oldest that is not used up counts."""
        self._rules.append(rule := Rule(pattern, fault, times))
        return rule

    def hang(self, call: Call) -> None:
        """A fault that neither passes the call on nor answers it."""
        self._closed.wait()

    def made(self, pattern: str) -> list[Call]:
        return [call for call in self.calls if call.matches(pattern)]

    def reply_to(self, method: str, service: str, path: str, headers: dict[str, str], body: bytes) -> Reply | None:
        call = Call(method, service, path, headers, body, self._real[service])
        with self._lock:
            self.calls.append(call)
            if rule := next((rule for rule in self._rules if rule.times and call.matches(rule.pattern)), None):
                rule.times -= 1
        if reply := rule.fault(call) if rule else call.forward():
            ours = {str(port).encode(): str(self.ports[name]).encode() for name, port in self._real.items()}
            reply.body = re.sub(rb"(?<=//127\.0\.0\.1:)\d+", lambda port: ours.get(port[0], port[0]), reply.body)
        return reply


def _end_to_end(headers) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _HOP_HEADERS}


class _Server(ThreadingHTTPServer):
    def __init__(self, proxy: Proxy, service: str, listener: socket.socket) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.proxy, self.service, self.socket = proxy, service, listener


class _Handler(BaseHTTPRequestHandler):
    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.proxy.reply_to(
            self.command, self.server.service, self.path, _end_to_end(self.headers), body
        )
        if reply:
            # The client may have given up, or been killed.
            with suppress(ConnectionError):
                self.send_response_only(reply.status)
                for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_DELETE = answer
