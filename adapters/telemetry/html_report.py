"""Renders a report as one self-contained HTML page without scripts."""

from collections.abc import Sequence
from html import escape
from io import StringIO

from matplotlib.figure import Figure

from adapters.telemetry.charts import WIDTH, Charts
from adapters.telemetry.colors import BORDER, MUTED, TEXT
from adapters.telemetry.summary import NotableEvent, ReportRow, Summary, amount

_ROWS, _EVENTS = 50, 200

_STYLE = f"""
body {{ font: 15px/1.45 system-ui, sans-serif; color: {TEXT}; background: white; max-width: 1100px;
       margin: 2rem auto; padding: 0 1rem }}
h1 {{ font-size: 1.6rem; margin: 0; overflow-wrap: anywhere }}
h2 {{ font-size: 1rem; margin: 1.5rem 0 0 }}
p, dt, th, small, time {{ color: {MUTED}; font-weight: normal }}
p {{ margin: .2rem 0 }}
dl {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(10rem, 1fr)); gap: .6rem; margin: 1.2rem 0 0 }}
dl div {{ background: #f5f7fa; border-radius: 6px; padding: .6rem .7rem }}
dt, th {{ font-size: .85rem }}
dd {{ margin: 0 }}
dd b {{ display: block; font-size: 1.6rem }}
small {{ font-size: .75rem }}
figure {{ margin: 0; overflow-x: auto }}
svg {{ width: 100%; min-width: 720px; height: auto }}
svg text {{ font-family: system-ui, sans-serif !important }}
.pair {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 0 3rem }}
table {{ width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ padding: .3rem .8rem .3rem 0; border-bottom: 1px solid {BORDER}; text-align: right; white-space: nowrap;
         vertical-align: baseline }}
.text {{ text-align: left; white-space: normal; overflow-wrap: anywhere }}
.bar {{ width: 15% }}
.bar span {{ display: block; height: .7rem }}
.notices td {{ text-align: left }}
.notices .text {{ width: 100% }}
"""


def render_html(summary: Summary) -> bytes:
    headlines = "".join(
        f"<div><dt>{escape(each.label)}</dt><dd><b>{escape(each.value)}</b><small>{escape(each.note)}</small></dd></div>"
        for each in summary.headlines
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(summary.title)}: fleetkeeper report</title>
<style>{_STYLE}</style>
<h1>{escape(summary.title)}</h1>
<p>{escape(summary.period)}</p>
<dl>{headlines}</dl>
<figure role="img" aria-label="Workers, capacity against use, the queue, cost, budgets and events over time">
{_svg(Charts(summary))}
</figure>
<div class="pair">
{_table("pool", summary.pools(_ROWS), summary)}
{_table("flavor", summary.flavors(_ROWS), summary)}
{_table("user", summary.users(_ROWS), summary)}
</div>
{_notable_events(summary.notable_events)}
</html>
""".encode()


def _svg(charts: Charts) -> str:
    figure, text = Figure(figsize=(WIDTH, charts.height)), StringIO()
    charts.draw(figure, top=0)
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(text, format="svg", bbox_inches="tight", metadata=no_metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]


def _table(subject: str, rows: Sequence[ReportRow], summary: Summary) -> str:
    if not rows:
        return ""
    body = "\n".join(
        f'<tr><td class="text">{escape(row.name)}'
        f'<td class="bar"><span style="width: {row.share:.1%}; background: {row.color}"></span><td>{row.share:.0%}'
        f"<td>{amount(row.worker_hours)}<td>{amount(row.cost) if summary.totals.cost else 'n/a'}"
        for row in rows
    )
    head = f'<tr><th class="text">{subject}<th><th>share<th>worker-hours<th>{escape(summary.timeline.currency)}'
    return f"<section><h2>By {subject}</h2><table>\n{head}\n{body}\n</table></section>"


def _notable_events(notable_events: Sequence[NotableEvent]) -> str:
    if not notable_events:
        return ""
    part = f"<p>The last {_EVENTS} of {len(notable_events):,}.</p>" if len(notable_events) > _EVENTS else ""
    body = "\n".join(
        f'<tr><td><time>{event.when}</time><td><span style="color: {event.color}">●</span> {event.what}'
        f'<td class="text">{escape(event.detail)}'
        for event in notable_events[-_EVENTS:]
    )
    return f'<h2>Notable events</h2>{part}<table class="notices">\n{body}\n</table>'
