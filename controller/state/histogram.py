"""Counts run times in bounded space."""

import math
from collections import Counter
from collections.abc import Iterable

# Rounded run times in seconds, shortest first, each with its number of runs.
Histogram = tuple[tuple[int, int], ...]

BUCKETS_PER_DOUBLING = 4
# Beyond this many runs all counts are halved, so that old runs fade. To keep only the latest runs would not do: the
# last tasks of a batch to end are its longest.
MAX_RUNS = 400


def rounded(seconds: float) -> int:
    return round(math.exp2(round(math.log2(max(1, seconds)) * BUCKETS_PER_DOUBLING) / BUCKETS_PER_DOUBLING))


def histogram_of(runs: Iterable[tuple[float, int]]) -> Histogram:
    counts = Counter[int]()
    for seconds, count in runs:
        counts[rounded(seconds)] += count
    return tuple(sorted(counts.items()))


def runs_in(histogram: Histogram) -> int:
    return sum(count for _, count in histogram)


def with_run(histogram: Histogram, seconds: float) -> Histogram:
    if runs_in(histogram) >= MAX_RUNS:
        histogram = tuple((each, count // 2) for each, count in histogram if count > 1)
    counts, bucket = dict(histogram), rounded(seconds)
    return tuple(sorted((counts | {bucket: counts.get(bucket, 0) + 1}).items()))
