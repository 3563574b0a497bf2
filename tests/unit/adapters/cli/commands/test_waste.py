"""`cost --waste` behind a `command_prefix` that answers as Slurm 22.05 did, with jobs that ended on 1 January 2027."""

import csv
import io
import sys

import pytest

from tests.support.dq.folder import DqFolder
from tests.support.slurm_captures import FIELD, captured
from tests.support.terminal import fleetkeeper

SLURM = """
import pathlib, sys
if "sacct" in sys.argv:
    delimiter = next(word for word in sys.argv if word.startswith("--delimiter=")).partition("=")[2]
    sys.stdout.buffer.write(pathlib.Path("sacct").read_bytes().replace(sys.argv[1].encode(), delimiter.encode()))
else:
    print("slurm-wlm 22.05.8" if "squeue" in sys.argv else pathlib.Path("config").read_text())
"""
CONFIG = {
    "PrivateData": "none",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_CORE_MEMORY",
    "SlurmUser": "root(0)",
    "SLURM_VERSION": "22.05.8",
    "AccountingStorageType": "accounting_storage/slurmdbd",
    "JobAcctGatherType": "jobacct_gather/linux",
    "JobAcctGatherFrequency": "energy=60,task=2",
}
JOBS = captured("22.05", "sacct-steps.txt")


@pytest.fixture
def waste(tmp_path, settings_file, portal, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1_798_765_000)
    prefix = [sys.executable, "-c", SLURM, FIELD]
    settings_file(provider=portal.settings(tmp_path / "password.json"), scheduler={"command_prefix": prefix})

    def ask(*options, jobs=JOBS, **config):
        (tmp_path / "sacct").write_bytes(jobs.encode(errors="surrogateescape"))
        (tmp_path / "config").write_text("".join(f"{key} = {value}\n" for key, value in (CONFIG | config).items()))
        return fleetkeeper("cost", "--waste", *options)

    return ask


def test_each_kind_gets_the_options_to_type_and_the_largest_saving_comes_first(waste):
    report = waste("--json").json
    options = {row["name"]: row["options"] for row in report["rows"]}
    savings = [row["saving"] for row in report["rows"] if row["options"]]
    assert (options["plain"], options["side"], options["failed"]) == ("--mem=256M", "--mem-per-cpu=128M", None)
    assert savings == sorted(savings, reverse=True) and report["total"] == pytest.approx(sum(savings), abs=1e-5)
    assert "plain (root) asked for 1 CPU, 8 GiB; 1 run used 110 MiB at the peak" in waste().words


def test_fewer_cpus_come_with_the_memory_and_a_word_on_the_mean(waste):
    shown = waste(jobs=JOBS.replace("cpu=32,mem=3200M", "cpu=16,mem=1600M")).words
    assert "--ntasks=1 --cpus-per-task=1 --mem=128M, without --exclusive" in shown
    assert "a mean, not a peak" in shown


def test_a_name_of_any_length_and_bytes_fits_80_columns_and_stays_text(waste):
    jobs = JOBS.replace("plain", "=\x1b[H\udcff\n" + "語" * 150)
    shown, table = waste(jobs=jobs).out, waste("--csv", jobs=jobs).out
    assert "\x1b" not in shown + table
    assert max(len(line) + line.count("語") for line in shown.splitlines()) <= 80
    (row,) = (row for row in csv.DictReader(io.StringIO(table)) if "語" in row["name"])
    assert (row["name"][:2], row["options"].lstrip("'"), row["unit"]) == ("'=", "--mem=256M", "credits")


@pytest.mark.parametrize(
    ("config", "remedy"),
    [
        ({"JobAcctGatherFrequency": "30"}, "a sample every 30s"),
        ({"JobAcctGatherFrequency": "task=0"}, "Set JobAcctGatherFrequency"),
        ({"JobAcctGatherFrequency": "30", "JobAcctGatherType": "(null)"}, "JobAcctGatherType=jobacct_gather/linux"),
    ],
)
def test_without_samples_there_is_no_advice_but_a_remedy(waste, config, remedy):
    shown, as_json = waste(**config), waste("--json", **config)
    assert remedy in shown.words and remedy in as_json.err
    assert "--mem" not in shown.out + as_json.out


def test_a_period_without_jobs_says_so(waste):
    assert waste(jobs="").out == "No job has ended since 2027-01-01 00:00 (UTC).\n"
    assert "No job has ended from 2027-01-01 00:00 to 2027-01-01 00:30" in waste("--until", "2027-01-01T00:30").words


def test_the_report_states_its_period(waste):
    report = waste("--json", "--since", "2026-12-31").json
    assert (report["since"][:16], report["until"]) == ("2026-12-31T00:00", None)
    assert "These jobs ended since 2027-01-01 00:00 (UTC)." in waste().words


def test_a_cluster_without_accounting_is_told_how_to_get_it(waste):
    refused = waste(AccountingStorageType="accounting_storage/none")
    assert refused.status == 1 and "slurmdbd" in refused.err


def test_another_scheduler_and_a_split_are_refused(tmp_path, settings_file):
    folder = DqFolder(tmp_path / "dq").path
    settings_file(scheduler={"kind": "dq", "folder": str(folder), "host_prefix": "deep", "hosts": "1"})
    other, split = fleetkeeper("cost", "--waste"), fleetkeeper("cost", "--waste", "--by", "pool")
    assert other.status == split.status == 2
    assert "dq keeps no record of what jobs used" in other.err and "takes no --by" in split.err
