from itertools import islice, product
from string import ascii_lowercase

from controller.model.cluster import FinishedJob
from controller.model.resources import Resources
from controller.policy import HistoryRules
from controller.state.histogram import MAX_RUNS
from controller.state.history import MAX_KINDS, History, learn_run_times
from controller.state.job_kinds import Kind


def learnt(runs, **rules):
    jobs = [
        FinishedJob(str(n), name, Resources(1, n), 0, 1000 * n, 1000 * n + seconds)
        for n, (name, seconds) in enumerate(runs)
    ]
    return learn_run_times(History(), jobs, HistoryRules(**rules))


def by_name(history):
    return {Kind.from_key(key).name: times for key, times in history.by_users_name.items()}


def test_recent_runs_weigh_more_unless_smoothing_is_off():
    runs = [("align", 100)] * 20 + [("align", 300)] * 20

    assert by_name(learnt(runs, smoothing=0.2))["align"].mean > 290
    assert round(by_name(learnt(runs, smoothing=0))["align"].mean) == 200


def test_history_is_bounded_and_forgets_the_oldest_first():
    names = ["".join(letters) for letters in islice(product(ascii_lowercase, repeat=4), MAX_KINDS + 10)]

    history = learnt((name, 60) for name in names)

    assert by_name(history).keys() == set(names[10:])
    assert len(history.by_kind) == MAX_KINDS >= len(history.by_users_size)


def histogram_after(seconds):
    jobs = [FinishedJob("1", "align", Resources(1), 0, 0, each) for each in seconds]
    (times,) = learn_run_times(History(), jobs, HistoryRules()).by_kind.values()
    return dict(times.histogram)


def test_run_times_are_counted_to_within_a_tenth():
    for seconds in (7, 100, 3600, 86400, 1e7):
        ((rounded, count),) = histogram_after([seconds] * 3).items()
        assert count == 3 and 1 / 1.1 < rounded / seconds < 1.1


def test_old_runs_fade_from_the_histogram():
    assert histogram_after([64] * MAX_RUNS + [4096] * 10 * MAX_RUNS).keys() == {4096}
    assert sum(histogram_after(range(1, 5000)).values()) <= MAX_RUNS
