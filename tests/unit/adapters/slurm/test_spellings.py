"""Host lists, times, sizes, GPUs and constraints."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapters.slurm.constraints import alternatives
from adapters.slurm.hostlist import expand
from adapters.slurm.values import gpus, mib, time_limit, totals
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("", ""),
        ("w1,big", "w1 big"),
        ("w[8-10,3],x", "w8 w9 w10 w3 x"),
        ("w[098-100]", "w098 w099 w100"),
        ("r[1-2]n[1,3].x", "r1n1.x r1n3.x r2n1.x r2n3.x"),
    ],
)
def test_a_host_list_expands(text, hosts):
    assert expand(text) == tuple(hosts.split())


@pytest.mark.parametrize(
    "text", ["w[", "w]", "w[]", "w[3-1]", "w[a]", "w[[1]]", "a,,b", "a,", "a b", "w[0-999999999999]", "[0-9]" * 30]
)
def test_a_host_list_that_is_malformed_or_vast_is_refused(text):
    with pytest.raises(ValueError, match=r"hosts|range"):
        expand(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("5:00", 300), ("1:30:00", 5400), ("2-03:04:05", 183845), ("90", 5400)]
    + [(text, None) for text in ("UNLIMITED", "Partition_Limit", "365-00:00:00", "525600", "NOT_SET")],
)
def test_a_time_limit_is_seconds_or_none(text, seconds):
    assert time_limit(text) == seconds


@pytest.mark.parametrize(("text", "size"), [("0", 0), ("100M", 100), ("62.50G", 64000), ("2T", 2 << 20), ("1K", 1)])
def test_a_size_is_mebibytes(text, size):
    assert mib(text) == size


@pytest.mark.parametrize(
    ("text", "amount", "kind"),
    [
        ("N/A", 0, ""),
        ("gres:gpu", 1, ""),
        ("gres:gpu:2", 2, ""),
        ("gres/gpu=2", 2, ""),
        ("gres/gpu:a100", 1, "a100"),
        ("gres/gpu:2080ti:3", 3, "2080ti"),
        ("cpu=4,gres/gpu:1g.5gb=2", 2, "1g.5gb"),
        ("gres/gpu:4090:2", 2, "4090"),
        ("gpu:a100:2(S:0,1),shard:8", 2, "a100"),
        ("gpu:(null):1(IDX:0)", 1, ""),
        ("gpu:a100:1,gpu:t4:2", 3, ""),
        ("gres/gpumem:10,gres/mps:50", 0, ""),
    ],
)
def test_gpus_are_read_in_every_spelling(text, amount, kind):
    assert gpus(text) == (amount, kind)


@pytest.mark.parametrize("text", ["gres/gpu=2", "gres/gpu=2,gres/gpu:a100=2", "gres/gpu:a100=1,gres/gpu:t4=1"])
def test_typed_gpus_count_once(text):
    assert totals(text).gpus == 2


@pytest.mark.parametrize(
    ("text", "ways"),
    [
        ("a,b", ["a b"]),
        ("a|b&c", ["a c", "b c"]),
        ("a&b|c", ["a b", "c"]),
        ("a|(b&c)", ["a", "b c"]),
        ("[a|b]&c", ["a c", "b c"]),
        ("[(a&b)*2&c*1]", ["a b c"]),
        ("a&!b", ["a !b"]),
        ("a|a", ["a"]),
    ],
)
def test_a_constraint_is_multiplied_out_from_left_to_right(text, ways):
    spelt = [" ".join([*sorted(way.all_of), *(f"!{name}" for name in way.none_of)]) for way in alternatives(text)]
    assert spelt == ways


@pytest.mark.parametrize("text", ["a&", "|a", "(a", "a)", "(a]", "()", "(" * 5000 + "a" + ")" * 5000], ids=range(7))
def test_a_malformed_constraint_is_refused(text):
    with pytest.raises(ValueError, match=r"missing|brackets|nested"):
        alternatives(text)


@pytest.mark.parametrize("target", TARGETS)
@settings(max_examples=25)
@given(data=st.data())
def test_damaged_input_gives_a_sound_result_or_the_expected_refusal(target, data):
    check, seeds = TARGETS[target]
    seed = data.draw(st.sampled_from(seeds))
    start = data.draw(st.integers(0, len(seed)))
    check(
        seed[:start]
        + data.draw(st.text("019-:,[]|a\n\x01²", max_size=3))
        + seed[start + data.draw(st.integers(0, 3)) :]
    )
