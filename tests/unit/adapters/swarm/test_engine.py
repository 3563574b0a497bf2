"""Replies that a real engine does not give on demand."""

import asyncio
import json
import tempfile
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import pytest

from adapters._shared.findings import Grade
from adapters.swarm import engine
from adapters.swarm.checks import diagnose
from adapters.swarm.scheduler import Swarm
from adapters.swarm.settings import SwarmSettings
from controller.model.errors import Misconfigured, Unavailable
from tests.unit.adapters.swarm.docker_json import node, task


@asynccontextmanager
async def swarm_that_answers(version="1.52", timeout=30, paths=None, **replies):
    """By the last word of the path, each a status with a body. None never answers. `paths` collects the requests."""
    replies = {"_ping": (200, ""), "nodes": (200, []), "tasks": (200, []), "services": (200, [])} | replies

    async def serve(reader, writer):
        path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode().partition("?")[0]
        if paths is not None:
            paths.append(path)
        reply = replies[path.rpartition("/")[2]] if path.startswith(("/_ping", f"/v{version}/")) else (400, "too old")
        if reply:
            body = reply[1] if isinstance(reply[1], str) else json.dumps(reply[1])
            head = (
                f"HTTP/1.1 {reply[0]} -\r\nApi-Version: {version}\r\nConnection: close\r\nContent-Length: {len(body)}"
            )
            writer.write(f"{head}\r\n\r\n{body}".encode())
        await reader.read()
        writer.close()

    with tempfile.TemporaryDirectory() as folder:
        settings = SwarmSettings(socket=Path(folder, "sock"), request_timeout=timeout)
        async with await asyncio.start_unix_server(serve, settings.socket), aclosing(Swarm(settings)) as swarm:
            yield swarm


async def test_it_speaks_the_engines_own_version():
    async with swarm_that_answers(nodes=(200, [node()])) as swarm:
        assert [each.name for each in (await swarm.observe()).nodes] == ["w1"]


@pytest.mark.parametrize(
    ("replies", "error", "words"),
    [
        ({"tasks": (200, '[{"ID": "cut of')}, Unavailable, "cannot be understood"),
        ({"tasks": (200, "null")}, Unavailable, "cannot be understood"),
        ({"tasks": (200, "[" * 10000)}, Unavailable, "cannot be understood"),
        ({"tasks": (500, "no leader")}, Unavailable, "500: no leader"),
        ({"tasks": (403, "")}, Misconfigured, "Allow reading"),
        ({"tasks": None, "timeout": 0.1}, Unavailable, "no answer"),
        ({"version": ""}, Misconfigured, "not the socket of a Docker engine"),
    ],
)
async def test_a_bad_reply_is_an_error_and_not_an_empty_swarm(replies, error, words):
    async with swarm_that_answers(**replies) as swarm:
        with pytest.raises(error, match=words):
            await swarm.observe()


async def test_an_endless_reply_is_refused(monkeypatch):
    monkeypatch.setattr(engine, "MAX_REPLY_MIB", 1)
    async with swarm_that_answers(tasks=(200, " " * (2 << 20))) as swarm:
        with pytest.raises(Unavailable, match="larger than 1 MiB"):
            await swarm.observe()


async def test_an_error_does_not_quote_a_tasks_environment():
    broken = task() | {"Status": {}, "Spec": {"ContainerSpec": {"Env": ["TOKEN=hunter2"]}}}
    async with swarm_that_answers(tasks=(200, [broken])) as swarm:
        with pytest.raises(Unavailable, match=r"Status\.State") as raised:
            await swarm.observe()
    assert "hunter2" not in str(raised.value)


async def test_an_update_that_is_always_stale_is_given_up():
    async with swarm_that_answers(nodes=(200, [node()]), update=(500, "update out of sequence")) as swarm:
        with pytest.raises(Unavailable, match="keeps changing the nodes w1"):
            await swarm.drain(["w1"])


async def test_doctor_fails_on_a_missing_socket(tmp_path):
    (finding,) = await diagnose(SwarmSettings(socket=tmp_path / "s"))
    assert (finding.check, finding.grade) == ("swarm_manager", Grade.FAILED)
    assert "scheduler.socket" in finding.remedy


@pytest.mark.parametrize("action", ["drain", "forget"])
async def test_a_node_whose_change_is_refused_holds_up_no_other(action):
    paths, refusal = [], (500, {"message": "rpc error"})
    nodes = (200, [node("w1", state="down"), node("w2", state="down")])
    async with swarm_that_answers(paths=paths, nodes=nodes, update=refusal, idw1=refusal, idw2=refusal) as swarm:
        with pytest.raises(Unavailable, match="rpc error"):
            await getattr(swarm, action)(["w1", "w2"])

    assert [path.split("/")[3] for path in paths if "/nodes/" in path] == ["idw1", "idw2"]
