"""One test's share of the OpenStack rig: a project, its member's credential, and the truth about its servers."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import httpx

from tests.support.rig import wait_for

PASSWORD = "rig"
CLOUD = "rig"
"""The entry of `clouds.yaml`."""
PATIENCE = 180
_ROOTS = {"identity": "/v3", "image": "/v2", "network": "/v2.0", "compute": "/v2.1"}
_DOMAIN = {"id": "default"}


class Client:
    """Calls the APIs directly, as the user whose project has the same name."""

    def __init__(self, ports: Mapping[str, int], name: str) -> None:
        self._ports = ports
        headers = {"OpenStack-API-Version": "compute 2.79", "Connection": "close"}
        self._http = httpx.Client(headers=headers, timeout=PATIENCE, trust_env=False, verify=False)
        user = {"name": name, "domain": _DOMAIN, "password": PASSWORD}
        scope = {"project": {"name": name, "domain": _DOMAIN}}
        self._http.headers["X-Auth-Token"] = self.log_in("password", {"user": user}, scope=scope)

    def log_in(self, method: str, proof: dict, **rest: object) -> str:
        """Return a new token."""
        auth = {"identity": {"methods": [method], method: proof}, **rest}
        return self.attempt("POST", "identity", "/auth/tokens", {"auth": auth}).headers["X-Subject-Token"]

    def attempt(self, method: str, service: str, path: str, body: object = None) -> httpx.Response:
        return self._http.request(method, f"http://127.0.0.1:{self._ports[service]}{_ROOTS[service]}{path}", json=body)

    def __call__(self, method: str, service: str, path: str, body: object = None) -> dict:
        reply = self.attempt(method, service, path, body)
        assert reply.is_success, f"{method} {path}: {reply.text}"
        return reply.json() if reply.content else {}

    def create(self, service: str, path: str, **fields: object) -> dict:
        """Such as `create("identity", "/projects", name="hpc")`."""
        kind = path.rpartition("/")[2].removeprefix("os-").removesuffix("s").replace("-", "_")
        return self("POST", service, path, {kind: fields})[kind]


class Project:
    """It sees the flavors and images of `seed.py` and the network `cluster`. Its quota is 10 servers and 20 cores."""

    def __init__(self, folder: Path, ports: Mapping[str, int], admin: Client) -> None:
        self._folder, self.ports, self.admin = folder, ports, admin
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.id = admin.create("identity", "/projects", name=self.name)["id"]
        self.user = admin.create("identity", "/users", name=self.name, password=PASSWORD)["id"]
        (role,) = admin("GET", "identity", "/roles?name=member")["roles"]
        admin("PUT", "identity", f"/projects/{self.id}/users/{self.user}/roles/{role['id']}")
        self.member = Client(ports, self.name)

    @cached_property
    def credential(self) -> dict:
        return self.new_credential()

    def new_credential(self, **fields: object) -> dict:
        path = f"/users/{self.user}/application_credentials"
        return self.member.create("identity", path, name=uuid.uuid4().hex, **fields)

    def clouds_yaml(self, *, identity_port: int | None = None, credential: dict | None = None) -> str:
        """The file as Horizon offers it with an application credential. JSON is YAML."""
        credential = credential or self.credential
        auth = {
            "auth_url": f"http://127.0.0.1:{identity_port or self.ports['identity']}/v3",
            "application_credential_id": credential["id"],
            "application_credential_secret": credential["secret"],
        }
        entry = {"auth": auth, "auth_type": "v3applicationcredential", "region_name": "RegionOne"}
        return json.dumps({"clouds": {CLOUD: entry}}, indent=2)

    def isolate(self, monkeypatch, folder: Path, **options) -> Path:
        """Make this project the only cloud that the environment leads to. Returns its `clouds.yaml`."""
        for name in [name for name in os.environ if name.startswith("OS_")]:
            monkeypatch.delenv(name)
        file = folder / "clouds.yaml"
        file.write_text(self.clouds_yaml(**options))
        for name, value in environment(file).items():
            monkeypatch.setenv(name, value)
        return file

    def servers(self) -> list[dict]:
        return self.member("GET", "compute", "/servers/detail")["servers"]

    def server(self, name: str) -> dict:
        (server,) = (server for server in self.servers() if server["name"] == name)
        return server

    def act(self, name: str, action: str, *, as_admin: bool = False) -> None:
        """An action without arguments, such as `os-stop` or `lock`."""
        client = self.admin if as_admin else self.member
        client("POST", "compute", f"/servers/{self.server(name)['id']}/action", {action: None})

    def powered_on(self) -> dict[str, dict]:
        """What the hypervisor runs, by the server's id: `name`, `address`, `cpus`, `memory_mib` and `user_data`."""
        running = {}
        for note in self._folder.glob(f"servers/{self.id}-*.json"):
            try:
                running[note.stem.removeprefix(f"{self.id}-")] = json.loads(note.read_text())
            except FileNotFoundError:
                continue
        return running

    def launch_by_hand(self, name: str, flavor: str = "small", **fields: object) -> str:
        """Return the id of a new server. Unless `networks` is given, it has no port, which saves seconds."""
        flavors = {each["name"]: each["id"] for each in self.member("GET", "compute", "/flavors")["flavors"]}
        (image,) = self.member("GET", "image", "/images?name=worker")["images"]
        server = {"name": name, "flavorRef": flavors[flavor], "imageRef": image["id"], "networks": "none", **fields}
        return self.member.create("compute", "/servers", **server)["id"]

    def wait_until_settled(self) -> list[dict]:
        """Return the servers, once none is being built, stopped or deleted."""

        def settled() -> list[list[dict]]:
            servers = self.servers()
            # For a moment, Nova lists a server as DELETED.
            busy = any(each["status"] in ("BUILD", "DELETED") or each["OS-EXT-STS:task_state"] for each in servers)
            return [] if busy else [servers]

        return wait_for(settled, "the servers to settle", timeout=PATIENCE, interval=0.5)[0]

    def set_quota(self, *, ports: int | None = None, **compute: int) -> None:
        """`compute` takes `instances`, `cores` and `ram`."""
        if compute:
            self.admin("PUT", "compute", f"/os-quota-sets/{self.id}", {"quota_set": {**compute, "force": True}})
        if ports is not None:
            self.admin("PUT", "network", f"/quotas/{self.id}", {"quota": {"port": ports}})

    @contextmanager
    def fault(self, name: str) -> Iterator[None]:
        """Meanwhile Nova is faulty for this project: `hold-` or `fail-`, then `schedule`, `spawn` or `destroy`."""
        switch = self._folder / f"faults/{name}-{self.id}"
        switch.touch()
        try:
            yield
        finally:
            switch.unlink()

    def clear(self) -> None:
        """Order every server deleted, even a locked one, to free its address and its GPUs."""
        for server in self.servers():
            self.admin.attempt("DELETE", "compute", f"/servers/{server['id']}")


def environment(clouds_yaml: Path) -> dict[str, str]:
    """The variables that lead a client to this file. The second keeps it from merging in this user's own secrets."""
    file = str(clouds_yaml)
    return {"OS_CLIENT_CONFIG_FILE": file, "OS_CLIENT_SECURE_FILE": file, "OS_CLOUD": CLOUD, "no_proxy": "*"}
