"""Writes a timeline's charts and totals to a file."""

import warnings
from importlib.util import find_spec
from pathlib import Path
from zoneinfo import ZoneInfo

from adapters.telemetry.summary import Summary
from adapters.telemetry.timeline import Timeline
from controller.model.errors import CannotWrite, Misconfigured


def report_format(path: Path) -> str:
    """Return the format that the path's suffix names. Raise if it is unknown, or if Matplotlib is missing."""
    suffix = path.suffix.lower().removeprefix(".")
    if suffix not in ("png", "pdf", "html"):
        raise Misconfigured(f"The format of {path} is not known.", "End its name with .png, .pdf or .html.")
    if not find_spec("matplotlib"):
        raise Misconfigured("Reports need matplotlib.", "Install fleetkeeper with its extra `report`.")
    return suffix


def write_report(timeline: Timeline, path: Path, *, timezone: str = "UTC") -> None:
    suffix = report_format(path)
    content = _render(Summary(timeline, ZoneInfo(timezone)), suffix)
    try:
        path.write_bytes(content)
    except OSError as error:
        raise CannotWrite(f"Cannot write {path}: {error.strerror}.", "Choose another file.") from None


def _render(summary: Summary, suffix: str) -> bytes:
    import matplotlib.style

    from adapters.telemetry.charts import STYLE
    from adapters.telemetry.html_report import render_html
    from adapters.telemetry.image_report import render_image

    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # A letter that the font lacks is drawn as a box.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return render_html(summary) if suffix == "html" else render_image(summary, suffix)
