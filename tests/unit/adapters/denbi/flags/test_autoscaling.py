"""The `autoscaling` command and `migrate`, in a home folder as de.NBI's installer leaves it."""

import csv
import os
import re
import time
from pathlib import Path

import pytest

from adapters.denbi.config.presets import PRESETS
from adapters.denbi.files import takeover
from adapters.denbi.flags import scaling
from adapters.denbi.flags.table import FLAGS
from adapters.settings.loading import load_settings
from adapters.storage.lock import hold_folder
from controller.model.cluster import FinishedJob
from controller.model.resources import Resources
from tests.support.denbi import V2, autoscaling, old_script, write_their_database, write_their_file
from tests.support.portal.cloud import CLUSTER_ID
from tests.support.terminal import fleetkeeper

FONT_CACHE = str(Path.home() / ".cache" / "matplotlib")
"""In a new home, matplotlib would index every font again."""
SPELLINGS = """v version h help p password s service systemd start stop status kill m mode i ignore fv flavor
c clusterdata nd node j jobdata jh jobhistory rsc rescale pb playbook cw checkworker cdb clusterbroken su scaleup data
sus scaleupspecific suc scaleupchoice sd scaledown sdi scaledownidle sds scaledownspecific sdc scaledownchoice
sdb scaledownbatch csd clustershutdown d drain t test l log visual u update reset clean flavors"""


class Home:
    def __init__(self, site, folder):
        self.site, self.folder = site, folder
        self.file = self.configure()
        site.portal.settings(folder / "cluster_pw.json")

    def configure(self, basic=(), modes=(), *, generation=V2, **keys):
        return write_their_file(
            self.folder, basic, modes, portal_scaling_link=self.site.portal.url, **generation, **keys
        )

    def workers(self):
        return list(self.site.cloud.workers)

    def contents(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}

    def letters(self):
        return [row["scale"] for row in csv.DictReader((self.folder / "autoscaling.csv").read_text().splitlines())]


@pytest.fixture(autouse=True)
def system_calls(tmp_path, monkeypatch):
    """The only `systemctl` and `sudo` on the path note their arguments."""
    (programs := tmp_path / "bin").mkdir()
    (calls := tmp_path / "calls").touch()
    for name in ("systemctl", "sudo"):
        (programs / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {calls}\nexit "${{STATUS:-0}}"\n')
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs))
    return lambda: [line.removeprefix("sudo ") for line in calls.read_text().splitlines()]


@pytest.fixture
def home(site, tmp_path, monkeypatch):
    quick = {"SCHEDULER__POLL_INTERVAL": "0.03", "PROVIDER__POLL_INTERVAL": "0.03"}
    for name, value in (quick | {"PROVIDER__CLUSTER_ID": CLUSTER_ID, "CONFIGURATOR__KIND": "none"}).items():
        monkeypatch.setenv(f"FLEETKEEPER_{name}", value)
    monkeypatch.setattr(scaling, "POLL_SECONDS", 0.01)
    return Home(site, tmp_path / "home" / "autoscaling")


def test_every_flag_of_the_old_script_is_known_and_in_the_help():
    assert sorted(name for flag in FLAGS for name in flag.names) == sorted(SPELLINGS.split())
    assert set(SPELLINGS.split()) <= set(re.findall(r" -(\w+)", autoscaling("-h").out))


@pytest.mark.parametrize("spelling", ["-v", "--v", "-version", "--version"])
def test_a_flag_has_four_spellings(spelling):
    assert autoscaling(spelling).out.startswith("fleetkeeper 1.")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-scaleupp"], "Did you mean -scaleup?"),
        (["-sus", "de.NBI", "large", "2"], "in quotes"),
        (["-v", "-h"], "Give one flag"),
        (["-su", "-1"], "not a whole number"),
        (["-sds", ","], "No worker is named"),
        (["-visual", "2026-02-30-00:2026-03-01-00"], "not a range"),
        (["-start"], "none is downloaded"),
    ],
)
def test_wrong_usage_is_status_2_with_the_cause(arguments, words):
    outcome = autoscaling(*arguments)
    assert (outcome.status, words in outcome.err) == (2, True)


@pytest.mark.parametrize("flag", ["-u", "-reset"])
def test_nothing_is_downloaded_or_deleted_to_upgrade(home, flag):
    before = home.contents()
    assert "To upgrade" in autoscaling(flag).out
    assert (home.contents(), home.site.portal.calls) == (before, [])


def test_the_service_flags_act_on_the_unit_and_never_on_the_fleet(home, system_calls, monkeypatch):
    name = home.site.worker()
    assert [autoscaling(flag).status for flag in ("-start", "-status", "-stop", "-kill")] == [0, 0, 0, 0]
    verbs = ["restart", "--no-pager status", "stop"]
    assert system_calls() == [f"systemctl {verb} autoscaling.service" for verb in verbs]
    assert (home.workers(), list(home.folder.rglob("fleet-status.json"))) == ([name], [])
    monkeypatch.setenv("STATUS", "3")
    assert (autoscaling("-status").status, autoscaling("-stop").status) == (3, 1)


@pytest.mark.parametrize("flag", ["-p", "-start"])
def test_the_password_is_asked_for_and_saved_in_their_format(home, flag):
    (file := home.folder / "cluster_pw.json").unlink()
    assert autoscaling(flag, piped=b"s3cret\n").status == 0
    assert ("".join(file.read_text().split()), file.stat().st_mode & 0o777) == ('{"password":"s3cret"}', 0o600)


def test_choosing_a_mode_mends_an_unknown_one_keeps_comments_and_offers_a_restart(home, system_calls):
    home.configure(modes={"night": {"info": "after dark"}, "bad": {"limit_workers": "x"}}, active_mode="gone")
    home.file.write_text(before := f"# mine\n{home.file.read_text()}")
    assert [autoscaling("-m", typed=typed).status for typed in ("\n", "99\n", "0,1\n", "bad\n")] == [1, 2, 2, 2]
    assert home.file.read_text() == before
    assert "1 night after dark" in autoscaling("-m", typed="1\ny\n").words
    assert home.file.read_text() == before.replace("gone", "night")
    assert system_calls() == ["systemctl restart autoscaling.service"]


def test_ignored_workers_are_chosen_left_alone_and_given_back(home):
    first, second, _ = (home.site.worker() for _ in range(3))
    assert autoscaling("-i", piped=b"0, 1\n").status == 0
    assert autoscaling("-csd").status == 0
    assert home.workers() == [first, second]
    autoscaling("-i", piped=b"\n")
    assert load_settings(home.file).policy.ignore_workers == ()


def test_the_listings_show_flavors_workers_nodes_and_jobs(home):
    async def history(since):
        return [FinishedJob("3", "aligned", Resources(2, 1024), since, since, since + 90)]

    name = home.site.worker(running="7")
    home.site.scheduler.history = history
    for flag, words in {"-fv": "highmem", "-c": name, "-nd": name, "-j": "7", "-jh": "aligned 2 1 1m30s"}.items():
        assert words in autoscaling(flag).words


@pytest.mark.parametrize(
    ("arguments", "typed", "flavors"),
    [
        (["-su"], None, ["large"]),
        (["-data"], None, ["large"]),
        (["-su", "2"], None, ["large"] * 2),
        (["-sus", "highmem", "1"], None, ["highmem"]),
        (["-suc"], "0\n2\n", ["small"] * 2),
    ],
)
def test_workers_are_added_by_hand(home, arguments, typed, flavors):
    home.configure({"flavor_default": "large"})
    assert autoscaling(*arguments, typed=typed).status == 0
    assert [worker.flavor.name for worker in home.site.cloud.listed()] == flavors
    assert "U" in home.letters()


def test_a_limit_holds_by_hand_as_well(home):
    home.configure({"limit_workers": 1})
    assert (autoscaling("-su", "2").status, home.workers()) == (1, [])


def test_the_live_test_adds_the_cheapest_worker_and_removes_it(home):
    assert autoscaling("-t").out.endswith("The test passed.\n")
    assert ([worker.flavor.name for worker in home.site.cloud.launched], home.workers()) == (["small"], [])


def test_scaling_down_takes_the_idle_workers_and_no_other(home):
    busy, _ = home.site.worker(running="7"), home.site.worker()
    assert autoscaling("-sd").status == 0
    assert (home.workers(), busy in home.site.scheduler.drained) == ([busy], False)
    assert autoscaling("-sdi").out == "There is no worker to remove.\n"


@pytest.mark.parametrize(("flag", "typed"), [("-sds", None), ("-sdc", "0\n"), ("-sdb", "1\n"), ("-csd", None)])
def test_a_busy_worker_is_drained_and_goes_only_after_its_job(home, monkeypatch, flag, typed):
    site = home.site
    site.cloud.generation, site.portal.version, site.state = 1, "1.8.7", home.folder / "fleetkeeper-state"
    home.configure(generation={})
    monkeypatch.setattr("adapters.settings.source.USUAL_FILES", (home.file,))
    name = site.worker(running="7")
    with site.controller():
        outcome = autoscaling(flag, *([f"['{name}']"] if flag == "-sds" else []), typed=typed)
        assert f"{name} runs 1 job, so it is drained" in outcome.out
        site.until(lambda: site.scheduler.drained == {name})
        assert (home.workers(), site.scheduler.evicted) == ([name], [])
        site.scheduler.jobs.clear()
        site.until(lambda: not home.workers())


def test_names_without_a_batch_number_are_never_taken_for_a_batch(home):
    name = home.site.worker()
    assert (autoscaling("-sdb", "0").status, home.workers()) == (1, [name])


def test_a_chosen_worker_is_drained_and_stays(home):
    first, second = home.site.worker(), home.site.worker()
    assert autoscaling("-d", typed=f"{second}\n").status == 0
    assert (home.workers(), home.site.scheduler.drained) == ([first, second], {second})


def test_a_failed_worker_goes_and_a_booting_one_stays(home):
    cloud = home.site.cloud
    cloud.boot_seconds, cloud.failing_boots = None, 1
    _, sound = home.site.worker(), home.site.worker()
    cloud.launch(cloud.flavors[0], 1)
    assert autoscaling("-cdb").status == 0
    assert home.workers() == [sound, cloud.launched[-1].name]


def test_a_worker_that_is_stuck_is_removed_once_its_time_is_up(home, monkeypatch):
    monkeypatch.setenv("FLEETKEEPER_POLICY__BOOT_TIMEOUT", "0.2")
    monkeypatch.delenv("FLEETKEEPER_CONFIGURATOR__KIND")
    cloud = home.site.cloud
    cloud.boot_seconds = None
    cloud.launch(cloud.flavors[0], 1)
    outcome = autoscaling("-cw")
    assert (outcome.status, home.workers()) == (0, []), outcome.err


def test_a_worker_that_boots_in_time_is_waited_for_and_stays(home):
    cloud = home.site.cloud
    cloud.boot_seconds = None
    cloud.launch(cloud.flavors[0], 1)

    def boot_once_seen(call, serve):
        reply = serve()
        cloud.finish_boots()
        return reply

    home.site.portal.fail(boot_once_seen, "scale-data")
    (name,) = home.workers()
    assert f"Waiting for {name}" in autoscaling("-cw").out
    assert home.workers() == [name]


@pytest.mark.parametrize("arguments", [[], ["-rsc"], ["-pb"]])
def test_the_playbook_flags_ask_the_controller_for_a_run(home, arguments):
    assert "There is no playbook" in autoscaling(*arguments).err


def test_a_sample_is_logged_drawn_and_cleaned_away(home, monkeypatch):
    monkeypatch.setenv("MPLCONFIGDIR", FONT_CACHE)
    pytest.importorskip("matplotlib")
    assert (autoscaling("-l").status, home.letters()) == (0, ["C"])
    assert "no samples for this time" in autoscaling("-visual", "2020-1-1-0:2020-1-2-0").err
    assert autoscaling("-visual").status == 0
    assert (home.folder / "autoscaling.csv_visual.pdf").read_bytes().startswith(b"%PDF")
    assert "Cannot read other.csv" in autoscaling("-visual", "other.csv").err

    write_their_database(home.folder, small={"map": [10]})
    fleetkeeper("migrate")
    with hold_folder(home.folder / "fleetkeeper-state", "fleetkeeper run"):
        assert (autoscaling("-clean").status, home.letters()) == (1, ["C"])
    assert autoscaling("-clean").status == 0
    assert not {"autoscaling.csv", "autoscaling_database.json"} & set(home.contents())
    assert fleetkeeper("jobs", "--history", "--json", "-c", home.file).json == []


def test_beside_the_old_script_we_plan_but_do_not_act(home):
    home.site.submit("7")
    with old_script(home.folder):
        before = home.contents()
        assert fleetkeeper("plan", "--json", "-c", home.file).json["launch"] == [
            {"pool": "default", "flavor": "small", "count": 1}
        ]
        for flag in ("-s", "-su", "-clean"):
            outcome = autoscaling(flag)
            assert (outcome.status, "autoscaling.py is running" in outcome.err) == (1, True)
        assert takeover.diagnose(load_settings(home.file).denbi_folder)[0].grade == "failed"
    assert (home.site.cloud.launched, home.contents()) == ([], before)


def test_settings_of_our_own_that_use_their_password_respect_the_old_script_too(home, settings_file):
    settings_file(provider=home.site.portal.settings(home.folder / "cluster_pw.json"))
    with old_script(home.folder):
        assert "autoscaling.py is running" in fleetkeeper("workers", "add").err


def test_the_service_gives_way_to_an_old_script_that_took_the_file(home, monkeypatch):
    monkeypatch.setattr(takeover, "CLAIM_SECONDS", 0.02)
    observe, file = home.site.scheduler.observe, home.folder / "autoscaling.pid"
    with old_script(home.folder) as script:
        file.unlink()

        async def kill_and_start():
            file.unlink()
            file.write_text(str(script.pid))
            return await observe()

        home.site.scheduler.observe = kill_and_start
        outcome = autoscaling("-s")
    assert (outcome.status, file.read_text()) == (1, str(script.pid))
    assert outcome.err.count('"key": "scaling_script_url"') == 1


@pytest.mark.parametrize("mode", PRESETS)
def test_their_file_plans_in_each_of_the_ten_modes(home, mode):
    home.configure(active_mode=mode)
    home.site.submit("7", submitted_at=time.time())
    assert sum(each["count"] for each in fleetkeeper("plan", "--json", "-c", home.file).json["launch"]) == 1


def test_a_portal_of_the_other_generation_is_answered_with_the_version_to_set(home, monkeypatch):
    home.configure(generation={})
    assert re.search(r"provider\.version.* to 2\.3\.0", fleetkeeper("plan", "-c", home.file).err)
    monkeypatch.setenv("FLEETKEEPER_PROVIDER__VERSION", "2.3.0")
    assert fleetkeeper("plan", "-c", home.file).status == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("scaling:\n  active_mode: turbo", "line 2: scaling.active_mode is 'turbo'"),
        ("scaling:\n  mode: [basic]", "line 2: scaling.mode holds no keys"),
        ("scaling:\n  portal_scaling_link: nonsense", "line 2: provider.url is wrong"),
        ("scaling:", "scaling.portal_scaling_link is missing"),
    ],
)
def test_a_mistake_in_their_file_names_its_line(home, text, words):
    home.file.write_text(text)
    outcome = autoscaling("-fv")
    assert (outcome.status, words in outcome.err) == (2, True)


@pytest.mark.parametrize("elsewhere", [False, True])
def test_migrate_writes_the_same_settings_imports_the_history_and_changes_none_of_their_files(
    home, tmp_path, elsewhere
):
    night = {"limit_flavor_usage": {"a: b": 2}, "worker_weight": 0.1, "job_name_remove_pattern": "#ä\\d"}
    home.configure({"limit_memory": 1, "scheduler_settings": "A=1\nB=2"}, {"night": night}, active_mode="night")
    write_their_database(home.folder, small={"map": [10, 30]})
    before, output = home.contents(), (tmp_path / "etc" if elsewhere else home.folder) / "fleetkeeper.yaml"

    outcome = fleetkeeper("migrate", *(["--config", home.file, "--output", output] if elsewhere else []))

    ours, theirs = load_settings(output), load_settings(home.file)
    assert ours.model_dump() == theirs.model_dump()
    assert ours.provider.password_file == home.folder / "cluster_pw.json"
    assert before.items() <= home.contents().items()
    for words in (
        "- worker_weight: It has no effect",
        "alias autoscaling=",
        "alias fleetkeeper=",
        f'"FLEETKEEPER_CONFIG={output}"',
    ):
        assert words in outcome.out
    assert "map (any) 2 20s" in fleetkeeper("jobs", "--history", "-c", output).words
    assert not home.site.portal.leaks_in(outcome.out + output.read_text())


def test_migrate_overwrites_nothing_and_outlasts_a_damaged_history(home):
    (home.folder / "autoscaling_database.json").write_text("{")
    first, written = fleetkeeper("migrate"), home.contents()
    assert (first.status, "was not imported" in first.err) == (0, True)
    assert (fleetkeeper("migrate").status, home.contents()) == (1, written)
    assert fleetkeeper("migrate", home.folder / "fleetkeeper.yaml").status == 2


def test_what_migrate_creates_belongs_to_the_owner_of_their_folder(home):
    write_their_database(home.folder, small={"map": [10]})
    owner, theirs = os.getuid() or 1234, set(home.folder.iterdir())
    os.chown(home.folder, owner, -1)

    assert fleetkeeper("migrate", "--output", home.folder / "new" / "ours.yaml").status == 0

    created = {path.name: path.stat().st_uid for path in set(home.folder.rglob("*")) - theirs}
    assert {"new", "ours.yaml", "fleetkeeper-state", "journal.sqlite"} <= set(created)
    assert set(created.values()) == {owner}


def test_migrate_names_the_modes_that_it_does_not_carry_over_with_their_limits(home):
    modes = {
        "min": {**PRESETS["min"].keys, "limit_workers": 2},
        "night": {"limit_flavor_usage": {"large": 1}},
        "multi": {**PRESETS["multi"].keys, "flavor_gpu": 0},
        "bad": {"limit_workers": "x"},
        "approach": PRESETS["approach"].keys,
        "flavor": PRESETS["flavor"].keys,
    }
    home.configure({"limit_memory": 1.5}, modes, history_recall=2)

    words = fleetkeeper("migrate").words

    assert re.findall(r"- scaling\.mode\.(\w+): This mode is not carried over", words) == [
        "min",
        "night",
        "multi",
        "bad",
    ]
    assert "Its limits: limit_memory 1.5, limit_workers 2, limit_worker_starts 10." in words
    assert "Its limits: limit_memory 1.5, limit_flavor_usage {'large': 1}." in words
    assert "scaling.mode.bad.limit_workers is wrong" in words


def test_migrate_asks_for_their_file_where_there_is_none():
    outcome = fleetkeeper("migrate")
    assert (outcome.status, outcome.err.splitlines()[-1]) == (
        2,
        "Give de.NBI's autoscaling_config.yaml as the argument.",
    )


def test_after_migrating_the_flags_use_our_file_and_leave_theirs(home):
    fleetkeeper("migrate")
    theirs = home.file.read_text()
    assert autoscaling("-m", piped=b"Economy\n").status == 0
    assert (load_settings(home.folder / "fleetkeeper.yaml").policy.mode, home.file.read_text()) == ("economy", theirs)


def test_the_state_and_the_password_are_beside_their_file_and_the_playbook_is_at_home(tmp_path):
    settings = load_settings(write_their_file(tmp_path / "there"))
    assert {settings.state_dir.parent, settings.provider.password_file.parent} == {tmp_path / "there"}
    assert settings.configurator.playbook_dir == tmp_path / "home" / "playbook"
    assert settings.scheduler.change_prefix == (("sudo", "-n") if os.geteuid() else ())
