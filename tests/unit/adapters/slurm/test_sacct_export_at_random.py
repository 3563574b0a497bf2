"""Exports as sacct prints them, with a seeded choice of columns, delimiter and texts."""

from datetime import UTC, datetime
from random import Random

import pytest

from adapters.slurm.sacct_export import parse_sacct
from controller.model.resources import Resources

TEXTS = {
    "JobName": "align",
    "SubmitLine": "sbatch run.sh",
    "WorkDir": "/home/ada",
    **dict.fromkeys(["Comment", "AdminComment", "SystemComment", "Constraints", "Extra", "StdOut", "WCKey"], ""),
}
WORDS = [
    "|",
    "|",
    "\n",
    "\n",
    "||",
    " | ",
    "\n\n",
    "wc -l",
    "a",
    "b&c",
    '"',
    "'",
    ",",
    ";",
    "\t",
    "$x",
    "é",
    "[",
    "k=v",
]
TIMES = [("Submit", "Start", "End"), ("Eligible", "Start", "ElapsedRaw"), ("Submit", "End", "Elapsed")]
SIZES = [("AllocTRES",), ("ReqTRES",), ("NCPUS", "NNodes", "ReqMem")]


def typed_values(job_id, number, as_epoch):
    def time(offset):
        at = 1769848200 + 100 * number + offset
        return str(at) if as_epoch else f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%S}"

    tres = f"billing={2 * number},cpu={2 * number},mem={number}G,node=2"
    return {
        "JobID": job_id,
        "Submit": time(0),
        "Eligible": time(0),
        "Start": time(5),
        "End": time(5 + number),
        "Elapsed": f"00:00:{number:02}",
        "ElapsedRaw": str(number),
        "Timelimit": "01:00:00",
        "State": "COMPLETED",
        "AllocTRES": tres,
        "ReqTRES": tres,
        "NCPUS": str(2 * number),
        "NNodes": "2",
        "ReqMem": f"{number}G",
        "User": "ada",
        "Partition": "main",
        "NodeList": "w[1,3]",
        "ExitCode": "0:0",
        "MaxRSS": "",
    }


class Export:
    """Twelve jobs, of which job N has N CPUs on each node and runs for N seconds."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        as_epoch, steps = random.random() < 0.3, ["", ".batch"][: random.randint(1, 2)]
        others = random.sample([*typed_values("1", 1, as_epoch), *TEXTS], random.randint(0, 29))
        self.columns = sorted({"JobID", *random.choice(TIMES), *random.choice(SIZES), *others})
        random.shuffle(self.columns)
        self.delimiter = random.choice(["|", "|", "|", ",", ";", "\t", "^|^"])
        self.end = random.choice(["", self.delimiter]) + "\n"
        self.rows = [
            typed_values(f"{number}{step}", number, as_epoch) | {name: self._text(name) for name in TEXTS}
            for number in range(1, 13)
            for step in steps
        ]

    def _text(self, column):
        if self.random.random() < 0.7:
            return TEXTS[column]
        return TEXTS[column] + "".join(self.random.choices(WORDS, k=self.random.randint(1, 8)))

    def read(self):
        rows = [self.columns, *([row[column] for column in self.columns] for row in self.rows)]
        return parse_sacct("".join(self.delimiter.join(row) + self.end for row in rows))


def outline(jobs):
    return [(job.id, job.size, job.nodes, job.submitted_at, job.ended_at - job.started_at) for job in jobs]


def expected(numbers):
    return [(str(n), Resources(n, n * 512), 2, 1769848200 + 100 * n, n) for n in numbers]


@pytest.mark.parametrize("seed", range(200))
def test_every_job_is_read_whatever_its_texts_hold(seed):
    found = Export(seed).read()
    assert (outline(found.jobs), found.bad_rows, found.unfinished) == (expected(range(1, 13)), [], 0)


@pytest.mark.parametrize("seed", range(200))
def test_rows_with_a_bad_value_are_skipped_and_the_others_are_read_as_before(seed):
    export = Export(seed)
    # Not neighbours: two damaged rows of several lines each can be the same bytes as one row that quotes another.
    spoilt = export.random.sample(range(export.random.randint(1, 2), 13, 2), 3)
    for row in export.rows:
        if row["JobID"] in map(str, spoilt):
            row |= dict.fromkeys(export.random.choice([["JobID"], ["Submit", "Eligible"]]), "what?")

    found = export.read()

    assert outline(found.jobs) == expected(n for n in range(1, 13) if n not in spoilt)
    assert len(found.bad_rows) >= len(spoilt)
