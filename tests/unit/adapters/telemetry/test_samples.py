import pytest

from adapters.telemetry.samples import FOLDER, SampleFiles, read_timeline
from adapters.telemetry.timeline import Load, Mark, MarkKind, Sample, Usage
from controller.model.units import DAY
from tests.interface import state_1_0
from tests.support.publications import NOON, disk_full_at

FIRST_FORMAT = (
    '{"start":1798200000.0,"end":1798200060.0,"load":{"busy_workers":1.5,"flavors":{"large":[1.5,90.0]},'
    '"users":{"j\\u00f6rg\\udcff":[1.0,60.0]}},"waits":{"120":2},'
    '"marks":[{"at":1798200001.0,"what":"launched","detail":"large","count":2}]}\n'
)
SAMPLE = Sample(
    NOON,
    NOON + 60,
    Load(busy_workers=1.5, flavors={"large": Usage(1.5, 90.0)}, users={"jörg\udcff": Usage(1.0, 60.0)}),
    {120: 2},
    (Mark(NOON + 1, MarkKind.LAUNCHED, "large", 2),),
)


def minute(start):
    return Sample(start, start + 60, Load())


def stored(state_dir, *samples, keep=100 * DAY):
    files = SampleFiles(state_dir, keep=keep)
    for sample in samples:
        files.add(sample)


def starts(state_dir, **period):
    return [sample.start for sample in read_timeline(state_dir, title="", **period).samples]


def test_a_sample_is_written_and_read_in_the_first_format(tmp_path):
    stored(tmp_path, SAMPLE)

    assert (tmp_path / "samples/v1/2026-12-25.jsonl").read_text() == FIRST_FORMAT
    assert read_timeline(tmp_path, title="").samples == [SAMPLE]


def test_every_key_and_kind_of_mark_is_written_as_release_1_0_wrote_it(tmp_path):
    stored(tmp_path, state_1_0.SAMPLE)

    file = "samples/v1/2026-12-25.jsonl"
    assert (tmp_path / file).read_text() == (state_1_0.FOLDER / "state" / file).read_text()


def test_a_torn_line_is_passed_over_and_a_field_of_a_later_release_ignored(tmp_path):
    (tmp_path / FOLDER).mkdir(parents=True)
    later = FIRST_FORMAT.replace('"load":{', '"load":{"watts":7,')
    (tmp_path / FOLDER / "2026-12-25.jsonl").write_text(f"{FIRST_FORMAT[:40]}\0\0\n[]\n{later}")

    assert read_timeline(tmp_path, title="").samples == [SAMPLE]


def test_a_period_takes_the_samples_that_began_in_it_in_order(tmp_path):
    stored(tmp_path, *(minute(NOON + at) for at in (DAY, -60, 0, DAY + 60, 60, 3 * DAY)))

    assert starts(tmp_path, since=NOON, until=NOON + DAY + 60) == [NOON, NOON + 60, NOON + DAY]


def test_only_so_many_days_are_kept_besides_today(tmp_path):
    stored(tmp_path, *(minute(NOON + day * DAY) for day in range(10)), keep=2 * DAY)

    assert starts(tmp_path) == [NOON + day * DAY for day in (7, 8, 9)]


def test_neither_a_restart_nor_a_clock_far_ahead_wipes_the_days_that_are_due_to_stay(tmp_path):
    for start in NOON, NOON + DAY, NOON + 999 * DAY, NOON + 999 * DAY + 60:
        stored(tmp_path, minute(start), keep=2 * DAY)

    assert len(starts(tmp_path)) == 4


def test_a_sample_that_met_a_full_disk_can_be_added_again(tmp_path):
    files = SampleFiles(tmp_path, keep=DAY)
    with disk_full_at(10), pytest.raises(OSError):
        files.add(minute(NOON))
    files.add(minute(NOON))

    assert starts(tmp_path) == [NOON]
