"""A client for the Engine API of a Swarm manager."""

from typing import TypeVar

import anyio
import httpx
from pydantic import TypeAdapter, ValidationError

from adapters._shared.bulk import Refused
from adapters.swarm.objects import Service, SwarmNode, SwarmNodeSpec, Task
from adapters.swarm.settings import SwarmSettings
from adapters.swarm.view import SwarmSnapshot
from controller.model.errors import Misconfigured, Unavailable
from controller.model.units import format_duration

MAX_REPLY_MIB = 256

T = TypeVar("T")
_NODES, _SERVICES, _TASKS = TypeAdapter(list[SwarmNode]), TypeAdapter(list[Service]), TypeAdapter(list[Task])


class Engine:
    def __init__(self, settings: SwarmSettings) -> None:
        self._settings = settings
        self._socket = settings.socket
        transport = httpx.AsyncHTTPTransport(uds=str(settings.socket), verify=False)
        self._client = httpx.AsyncClient(transport=transport, base_url="http://docker", timeout=None)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def api_version(self) -> str:
        """Returns the engine's API version. No fixed one works: Docker 20.10 ends at 1.41, and 29.0 begins at 1.44."""
        reply = await self._send("GET", "/_ping")
        version: str = reply.headers.get("Api-Version", "")
        if not version.replace(".", "", 1).isdecimal():
            raise Misconfigured(f"{self._socket} is not the socket of a Docker engine.", "Correct scheduler.socket.")
        return version

    async def snapshot(self) -> SwarmSnapshot:
        """Reads the swarm, nodes first: a node that is drained by then cannot get a task that the snapshot misses."""
        api = f"/v{await self.api_version()}"
        nodes = await self._list(f"{api}/nodes", _NODES)
        tasks = await self._list(f"{api}/tasks", _TASKS)
        services = await self._list(f"{api}/services", _SERVICES)
        return SwarmSnapshot(nodes, tasks, services, self._settings)

    async def tasks(self) -> list[Task]:
        return await self._list(f"/v{await self.api_version()}/tasks", _TASKS)

    async def update(self, node: SwarmNode, spec: SwarmNodeSpec) -> bool:
        """Replaces the node's spec. Returns False if the node was changed or removed after it was read."""
        path = f"/v{await self.api_version()}/nodes/{node.id}/update?version={node.version}"
        reply = await self._send("POST", path, spec.model_dump(by_alias=True))
        if reply.status_code == httpx.codes.NOT_FOUND or "update out of sequence" in reply.text:
            return False
        self._check(reply)
        return True

    async def remove(self, node: SwarmNode) -> None:
        reply = await self._send("DELETE", f"/v{await self.api_version()}/nodes/{node.id}?force=1")
        if reply.status_code != httpx.codes.NOT_FOUND:
            self._check(reply)

    async def _list(self, path: str, shape: TypeAdapter[list[T]]) -> list[T]:
        reply = await self._send("GET", path)
        self._check(reply)
        try:
            return shape.validate_json(reply.content)
        except ValidationError as error:
            # The input stays out of the message, since a task's specification holds its environment.
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "the top"
            raise Unavailable(f"Docker's reply to {path} cannot be understood at {where}: {first['msg']}.") from None

    async def _send(self, method: str, path: str, body: object = None) -> httpx.Response:
        content = bytearray()
        try:
            with anyio.fail_after(self._settings.request_timeout):
                async with self._client.stream(method, path, json=body) as reply:
                    async for chunk in reply.aiter_bytes():
                        content += chunk
                        if len(content) > MAX_REPLY_MIB << 20:
                            raise Unavailable(f"Docker's reply to {path} is larger than {MAX_REPLY_MIB} MiB.")
        except TimeoutError:
            raise Unavailable(
                f"Docker gave no answer within {format_duration(self._settings.request_timeout)}."
            ) from None
        except httpx.HTTPError as error:
            detail = f"Cannot talk to Docker at {self._socket}: {str(error) or type(error).__name__}."
            remedy = "Check that it runs, that scheduler.socket is right, and that this user may open the socket."
            raise Unavailable(detail, remedy) from None
        version = {"Api-Version": reply.headers.get("Api-Version", "")}
        return httpx.Response(reply.status_code, headers=version, content=bytes(content))

    def _check(self, reply: httpx.Response) -> None:
        if reply.is_success:
            return
        if "not a swarm manager" in reply.text:
            detail = f"The engine at {self._socket} is not a swarm manager."
            raise Misconfigured(detail, "Set scheduler.socket to that of a manager.")
        detail = f"Docker answered {reply.status_code}: {' '.join(reply.text.split())[:300]}"
        if reply.status_code == httpx.codes.FORBIDDEN:
            raise Misconfigured(detail, "Allow reading nodes, tasks and services, and updating and removing nodes.")
        raise Refused(detail)
