"""What `doctor` prints."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.segment import Segment, Segments

from adapters._shared.findings import Finding, Grade
from adapters.cli.views.text import labelled, text
from controller.model.units import counted

_STYLES = {Grade.OK: "green", Grade.WARNING: "bold yellow", Grade.FAILED: "bold red"}
_LABEL_WIDTH = max(map(len, Grade))


def findings_view(findings: Sequence[Finding]) -> Group:
    counts = Counter(finding.grade for finding in findings)
    tally = f"{counts[Grade.OK]} ok, {counted(counts[Grade.WARNING], 'warning')}, {counts[Grade.FAILED]} failed."
    return Group(*(part for finding in findings for part in _parts(finding)), "", text(tally, "bold"))


def _parts(finding: Finding) -> Iterator[RenderableType]:
    remedy, *to_paste = finding.remedy.split("\n")
    label = text(finding.grade.ljust(_LABEL_WIDTH), _STYLES[finding.grade])
    yield labelled([(label, finding.detail), *([("", text(remedy, "bold"))] if remedy else [])])
    # A remedy's further lines are for pasting, into slurm.conf for example, so they must not wrap.
    yield from (Segments([Segment(text(line).plain), Segment.line()]) for line in to_paste)
