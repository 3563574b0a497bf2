"""Long flavor names in the report."""

from datetime import UTC
from itertools import combinations

import matplotlib.style
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from adapters.telemetry.charts import STYLE
from adapters.telemetry.image_report import draw_image
from adapters.telemetry.report import write_report
from adapters.telemetry.summary import Summary
from adapters.telemetry.timeline import Load, Sample, Timeline, Usage
from controller.model.pools import OfferingId
from controller.model.units import HOUR
from tests.support.publications import NOON

FLAVORS = [f"de.NBI highmem {size} + ephemeral" for size in ("mini", "small", "medium", "large", "xlarge")]


@pytest.fixture(params=["default", "the-institutes-own-cloud-in-bielefeld"])
def pool(request):
    return request.param


@pytest.fixture
def names(pool):
    return FLAVORS if pool == "default" else [f"{pool}/{flavor}" for flavor in FLAVORS]


@pytest.fixture
def timeline(pool):
    load = Load(busy_workers=5, cost_per_hour=50, users={"ana": Usage(5, 50)})
    offerings = {OfferingId(pool, flavor): Usage(1, 10) for flavor in FLAVORS}
    return Timeline("", [Sample(NOON, NOON + HOUR, load.with_offerings(offerings, ["default", pool]))])


def test_the_page_has_each_name_whole_in_the_legend_and_in_the_table(timeline, names, tmp_path):
    write_report(timeline, tmp_path / "report.html")

    page = (tmp_path / "report.html").read_text()
    assert [page.count(f">{name}<") for name in names] == [2] * len(names)


def test_the_image_has_each_name_whole_and_no_text_over_another_or_beyond_the_edge(timeline, names):
    with matplotlib.style.context(["default", STYLE]):
        figure = draw_image(Summary(timeline, UTC))
        FigureCanvasAgg(figure).draw()

    page, *charts = figure.axes
    legends = [legend for axes in charts if (legend := axes.get_legend())]
    texts = [*page.texts, *(text for legend in legends for text in legend.get_texts())]
    assert [sum(text.get_text() == name for text in texts) for name in names] == [2] * len(names)
    boxes = [each.get_window_extent() for each in (*texts, *charts)]
    assert not [pair for pair in combinations(boxes, 2) if pair[0].padded(-0.5).overlaps(pair[1])]
    assert all(figure.bbox.containsx(box.x0) and figure.bbox.containsx(box.x1) for box in boxes)
