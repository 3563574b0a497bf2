import re
import sys
from dataclasses import replace
from datetime import UTC
from html.parser import HTMLParser

import pytest

from adapters.telemetry.report import write_report
from adapters.telemetry.summary import Summary
from adapters.telemetry.timeline import Load, Mark, MarkKind, Sample, Timeline, Usage
from controller.model.errors import CannotWrite, Misconfigured
from controller.model.units import HOUR
from tests.support.publications import NOON

UNRULY = "_<script>$\\frac$\x1b\udcff漢"
LOAD = Load(
    busy_workers=3,
    idle_workers=1,
    cpus=32,
    cpus_used=16,
    cost_per_hour=400,
    flavors={UNRULY: Usage(4, 400)},
    users={"ada": Usage(2, 200), UNRULY: Usage(1, 100)},
)
TWO_HOURS_OF_THREE = Timeline(
    UNRULY,
    [
        Sample(NOON, NOON + HOUR, LOAD, {90: 19, 600: 1}, (Mark(NOON, MarkKind.PROBLEM, UNRULY),)),
        Sample(NOON + 2 * HOUR, NOON + 3 * HOUR, LOAD),
    ],
)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text.strip())


def test_the_page_holds_the_charts_and_totals_loads_nothing_and_keeps_names_as_text(tmp_path):
    write_report(TWO_HOURS_OF_THREE, tmp_path / "r.html", timezone="Europe/Berlin")
    page = Page(tmp_path / "r.html")

    assert {"Workers", "CPUs", "Queue (jobs)", "Cost (credits an hour)", "Events", "800", "14:00"} <= set(page.texts)
    assert "GPUs" not in page.texts
    assert "svg" in page.tags and "script" not in page.tags
    # In the heading, the legend, both tables and the events.
    assert page.texts.count("_<script>$\\frac$\\x1b\\udcff漢") == 5
    assert not re.search(r'src=|href="[^#]|url\([^#]', (tmp_path / "r.html").read_text())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "magic", "timeline"),
    [
        ("r.PNG", b"\x89PNG", TWO_HOURS_OF_THREE),
        ("r.pdf", b"%PDF", Timeline("an empty fleet", [Sample(NOON, NOON + 1, Load())])),
    ],
)
def test_the_suffix_chooses_the_format(tmp_path, name, magic, timeline):
    write_report(timeline, tmp_path / name)

    assert (tmp_path / name).read_bytes().startswith(magic)


def test_the_headlines_count_only_the_time_that_has_samples_and_say_so():
    summary = Summary(TWO_HOURS_OF_THREE, UTC)

    assert [headline.value for headline in summary.headlines] == ["800", "8.00", "25%", "50%", "1m30s", "1m30s"]
    assert summary.period.endswith("3h. The totals leave out 1h for which there are no samples.")


def test_the_users_with_the_others_and_the_idle_time_add_up_to_the_whole():
    load = replace(LOAD, users={f"u{n}": Usage(n / 5, 20 * n) for n in range(1, 6)})
    rows = Summary(Timeline("", [Sample(NOON, NOON + HOUR, load)]), UTC).users(4)

    assert [(row.name, row.cost) for row in rows] == [("u5", 100), ("u4", 80), ("(3 others)", 120), ("(no job)", 100)]


def test_without_prices_nothing_looks_free_and_shares_follow_the_hours():
    load = Load(busy_workers=4, flavors={"large": Usage(3), "small": Usage(1)})
    summary = Summary(Timeline("", [Sample(NOON, NOON + HOUR, load)]), UTC)

    assert summary.headlines[0] == ("Spent", "n/a", "no prices are known")
    assert [row.share for row in summary.flavors(8)] == [0.75, 0.25]


@pytest.mark.parametrize(
    ("name", "timeline", "cause"),
    [("r.docx", TWO_HOURS_OF_THREE, r"\.png, \.pdf or \.html"), ("r.png", Timeline("", []), "no samples")],
)
def test_an_unknown_format_or_an_empty_time_is_a_clear_error(tmp_path, name, timeline, cause):
    with pytest.raises(Misconfigured, match=cause):
        write_report(timeline, tmp_path / name)

    assert not list(tmp_path.iterdir())


def test_a_missing_folder_is_a_clear_error(tmp_path):
    with pytest.raises(CannotWrite, match="No such file or directory"):
        write_report(Timeline("", [Sample(NOON, NOON + 60, Load())]), tmp_path / "nowhere/r.html")


def test_without_matplotlib_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)

    with pytest.raises(Misconfigured, match="extra `report`"):
        write_report(TWO_HOURS_OF_THREE, tmp_path / "r.png")
