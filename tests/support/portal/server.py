"""The portal's routes, its rotating password, and the ways in which it can fail."""

import html
import json
import secrets
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from tests.support.portal import replies
from tests.support.portal.cloud import CLUSTER_ID, Cloud

LISTING, FLAVORS, UP, DOWN = ROUTES = ("scale-data", "usable_flavors", "scale-up", "scale-down/specific")
VERSIONS = {1: "1.8.7", 2: "2.3.0"}


@dataclass(frozen=True)
class Reply:
    status: int
    body: object
    """Bytes are sent as they are, and anything else as JSON."""
    headers: Mapping[str, str] = field(default_factory=dict)
    drips: bool = False
    """The body comes a byte at a time, for far longer than any deadline in a test."""


class Call(NamedTuple):
    route: str
    body: dict
    at: float


Fault = Callable[[Call, Callable[[], Reply]], Reply | None]
"""Gets the call and a function that serves it properly. None closes the connection without an answer."""


def answers(status: int, body: object, headers: Mapping[str, str] | None = None) -> Fault:
    return lambda call, serve: Reply(status, body, headers or {})


def server_error(call, serve):
    return Reply(500, b"<html><body><h1>Server Error (500)</h1></body></html>")


def page_that_quotes_the_request(call, serve):
    request = json.dumps(call.body)
    return Reply(500, f"<h1>Traceback</h1><pre>{request}</pre><p>{html.escape(request)}</p>".encode())


def lost_reply(call, serve):
    serve()


def then_down(portal: "StandIn", status: int, password: str | None = None) -> Fault:
    """Answers one scaling call with this status, and every later call with a server error, until `recover`.

    The call takes effect and the reply has the new password, unless another `password` is given for it.
    """

    def fault(call, serve):
        body = serve().body if password is None else {"password": password}
        portal.fail(server_error)
        return Reply(status, body)

    return fault


class Held:
    """A fault that serves the call, and keeps the reply back until `release` is set."""

    def __init__(self):
        self.served, self.release = threading.Event(), threading.Event()

    def __call__(self, call, serve):
        reply = serve()
        self.served.set()
        self.release.wait(60)
        return reply


class StandIn:
    """Serves while it is entered: on `listener`, or on a free port of the loopback."""

    def __init__(self, cloud: Cloud, listener: socket.socket | None = None):
        self.cloud = cloud
        self.version = VERSIONS[cloud.generation]
        self.scaling_py_version = "0.10.0"
        self.lists_inventory = True
        """False: only `scaling.py`'s request gets the inventory."""
        self.passwords: list[str] = []
        """All that were ever issued. Only the last is valid."""
        self.calls: list[Call] = []
        self._faults: dict[str, tuple[Fault, float]] = {}
        self._scaling = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.socket.close()
        self._server.socket = listener or socket.create_server(("127.0.0.1", 0))
        self._server.portal = self
        self.url = "http://{}:{}/api/autoscaling".format(*self._server.socket.getsockname())
        self.new_password()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.cloud.close()

    def settings(self, password_file: Path) -> dict:
        """The `provider` section for this portal. It also stores the valid password."""
        password_file.write_text(json.dumps({"password": self.passwords[-1]}))
        password_file.chmod(0o600)
        where = {"url": self.url, "cluster_id": CLUSTER_ID, "password_file": str(password_file)}
        return {"kind": "portal", "version": self.version, **where}

    def new_password(self) -> str:
        """As the button in the web page does."""
        self.passwords.append(f"{secrets.token_hex(8)}\"'|&;$(<\\{secrets.token_hex(8)}")
        return self.passwords[-1]

    def leaks_in(self, text: str) -> list[str]:
        """The passwords of which the text holds a part, however it is escaped."""
        return [password for password in self.passwords if password[:16] in text or password[-16:] in text]

    def fail(self, fault: Fault, *routes: str, times: float = float("inf")) -> None:
        """On these routes, or on all."""
        self._faults.update(dict.fromkeys(routes or ROUTES, (fault, times)))

    def recover(self) -> None:
        self._faults.clear()

    def calls_to(self, route: str) -> list[Call]:
        return [call for call in self.calls if call.route == route]

    def answer(self, path: str, body: dict) -> Reply | None:
        route = next((route for route in ROUTES if path == f"/api/autoscaling/{CLUSTER_ID}/{route}/"), None)
        if route is None:
            return Reply(404, b"<h1>Not Found</h1>")
        call = Call(route, body, time.monotonic())
        self.calls.append(call)
        fault, times = self._faults.get(route, (None, 0))
        if not times:
            return self._serve(call)
        self._faults[route] = fault, times - 1
        return fault(call, lambda: self._serve(call))

    def _serve(self, call: Call) -> Reply:
        old = self.cloud.generation == 1
        manual = call.route == LISTING and call.body.get("scaling_type") == "manualscaling"
        latest = self.scaling_py_version if manual else self.version
        if call.body["version"] != latest:
            message = "Please update." if old else "Wrong script version!"
            return Reply(400 if old else 401, {"message": message, "latest_version": latest})
        if call.body["password"] != self.passwords[-1]:
            return Reply(401, b"" if old else {"message": "Invalid Password"})
        if call.route == FLAVORS:
            return Reply(200, replies.usable_flavors(self.cloud))
        if call.route != LISTING:
            with self._scaling:
                refusal = self._scale_up(call.body) if call.route == UP else self._scale_down(call.body)
                return Reply(400, {"error": refusal}) if refusal else Reply(200, {"password": self.new_password()})
        if old:
            return Reply(200, {"VERSION": self.version, **replies.listing_v1(self.cloud)})
        listing = replies.listing_v2(self.cloud, with_inventory=manual or self.lists_inventory)
        return Reply(200, {"AUTOSCALING_VERSION": self.version, "VERSION": self.scaling_py_version, **listing})

    def _scale_up(self, body: dict) -> str | None:
        flavor = next((flavor for flavor in self.cloud.flavors if flavor.name == body["worker_flavor_name"]), None)
        if flavor is None:
            return "Flavor not found"
        if body["upscale_count"] > (possible := self.cloud.available(flavor)):
            return f"{body['upscale_count']} additional workers requested, only {possible} possible"
        return self.cloud.launch(flavor, body["upscale_count"])

    def _scale_down(self, body: dict) -> str | None:
        if not set(body["worker_hostnames"]) <= set(self.cloud.workers):
            return "Worker not found"
        for name in body["worker_hostnames"]:
            self.cloud.delete(name)
        return None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if reply := self.server.portal.answer(self.path, request):
            with suppress(ConnectionError):
                self._send(reply)

    def _send(self, reply: Reply) -> None:
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {**({} if reply.drips else {"Content-Length": len(body)}), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        for _ in range(3000 if reply.drips else 0):
            time.sleep(0.01)
            self.wfile.write(b" ")

    def log_message(self, *_):
        pass
