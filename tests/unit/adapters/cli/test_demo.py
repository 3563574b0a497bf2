import re
from pathlib import Path
from types import SimpleNamespace

from adapters.cli import demo_view
from tests.support.terminal import fleetkeeper


def test_the_demo_tells_of_a_burst_a_stop_a_start_and_the_cost_and_touches_nothing():
    Path("fleetkeeper.yaml").write_text("not: [settings")

    outcome = fleetkeeper("demo")

    lines = [
        "14 jobs arrive",
        "gets a new gpu worker",
        "takes jobs",
        "drains",
        "should get room",
        "is deleted. It is idle",
        "STOPPING",
        "It goes because the fleet stops",
        "STOPPED",
        "waits for the fleet to be started",
        "RUNNING",
        "29 finished, 0 interrupted",
        "0 left",
        "credits",
    ]
    assert re.search(".*".join(lines), outcome.words), outcome.out
    assert (outcome.status, outcome.err, "\x1b" in outcome.out) == (0, "", False)
    assert [path.name for path in Path().iterdir()] == ["fleetkeeper.yaml"]


def test_in_a_terminal_it_is_a_live_view_that_leaves_the_story_behind(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    waits = []
    monkeypatch.setattr(demo_view, "time", SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits)))

    live, afterwards = fleetkeeper("demo").out.split("\x1b[?1049l")

    assert all(word in live for word in ("booting", "worker_coming", "busy", "draining", "STOPPED"))
    assert "29 finished" in afterwards
    assert 10 < sum(waits) < 22
