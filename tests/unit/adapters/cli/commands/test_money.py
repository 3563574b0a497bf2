import json
import shutil
import time
from dataclasses import replace

import pytest

from adapters.cli.views.flavors import of_flavors
from adapters.service.prices import offerings_of
from adapters.storage.publisher import FilePublisher
from controller.model.budgets import Budget
from controller.model.cluster import Hold, OurHold
from controller.model.plan import JobVerdict, NodeVerdict
from controller.model.reasons import JobReason, NodeReason
from controller.policy import Policy
from tests.interface import state_1_0
from tests.support.builders import FLAVORS
from tests.support.publications import NOON, job, publication
from tests.support.terminal import fleetkeeper

# In Berlin.
MIDNIGHT, NEW_YEAR = NOON + 11 * 3600, NOON + (6 * 24 + 11) * 3600


def day(spent, amount=1000, **fields):
    return Budget("day", amount, spent, MIDNIGHT, **{"drains": True} | fields)


@pytest.fixture
def publish(state, settings_file):
    settings_file(policy={"timezone": "Europe/Berlin"})

    def write(*machines, nodes=(), **plan):
        made = publication(time.time(), *machines, cost_per_hour=60, **plan)
        in_euros = replace(made.rules, currency="EUR")
        made = replace(made, plan=replace(made.plan, nodes=made.plan.nodes + nodes), rules=in_euros)
        FilePublisher(state).publish(made)

    return write


@pytest.mark.parametrize(
    ("spent", "percent", "warning"),
    [
        (0, 0, None),
        (499.9, 49, None),
        (500, 50, 50),
        (800, 80, 80),
        (999.9, 99, 80),
        (1000, 100, 100),
        (2500, 250, 100),
    ],
)
def test_status_warns_from_half_of_a_budget(publish, spent, percent, warning):
    publish(budgets=(day(spent),))

    (budget,) = fleetkeeper("status", "--json").json["budgets"]

    assert (budget["percent"], budget["warning"]) == (percent, warning)
    assert f"{'Warning' if warning else 'Budget'} The day's budget is {percent}% spent" in fleetkeeper("status").words


def test_status_says_in_the_operators_time_when_a_budget_runs_out(publish):
    publish(budgets=(day(620, runs_out_at=NOON + 5400), Budget("month", 9000, 620, NEW_YEAR, drains=True)))

    words = fleetkeeper("status").words

    assert "620 EUR of 1,000 EUR. At the present rate, it runs out at 2026-12-25 14:30 CET." in words
    assert words.endswith("620 EUR of 9,000 EUR. At the present rate, it lasts until it is renewed.")
    assert fleetkeeper("status", "--json").json["budgets"][0]["runs_out_at"] == "2026-12-25T13:30:00Z"


@pytest.mark.parametrize(
    ("month", "resumes", "in_json"),
    [
        (9000, "at 2026-12-26 00:00 CET", "2026-12-25T23:00:00Z"),
        (1080, "at 2027-01-01 00:00 CET", "2026-12-31T23:00:00Z"),
        (0, "once the budget is raised", None),
    ],
)
def test_a_spent_budget_shows_its_overshoot_and_work_resumes_with_the_last_renewal(publish, month, resumes, in_json):
    publish(budgets=(day(1080), Budget("month", month, 1080, NEW_YEAR, drains=True)))

    words, budget = fleetkeeper("status").words, fleetkeeper("status", "--json").json["budgets"][0]

    assert "The overshoot is 80 EUR." in words
    assert f"Work resumes {resumes}" in words
    assert (budget["overshoot"], budget["resumes_at"], budget["is_cap"]) == (80, in_json, True)


@pytest.mark.parametrize(("policy", "is_cap"), [({}, False), ({"budget_action": "drain"}, True)])
def test_a_running_controllers_status_says_when_its_budget_is_no_cap(site, policy, is_cap):
    site.set_policy(budget_per_month=1000, currency="EUR", **policy)
    with site.controller():
        words, status = fleetkeeper("status").words, fleetkeeper("status", "--json").json

    assert "0 EUR of 1,000 EUR" in words
    assert ("No cap A spent budget only stops launches" not in words) == is_cap
    assert (status["unit"], status["budgets"][0]["is_cap"]) == ("EUR", is_cap)


def test_status_names_who_is_at_a_limit_and_why_says_what_ends_the_wait(publish):
    jobs = [
        job("1", user="ana"),
        job("2", user="bo", account="lab", copies=900),
        job("3", user="bo", account="lab"),
        job("4", user="cy"),
    ]
    verdicts = [
        JobVerdict(("1",), JobReason.SPENDING_LIMIT, "waits for ana's limit.", 1),
        JobVerdict(
            ("2", "3"), JobReason.SPENDING_LIMIT, "waits for lab's limit.", 901, "policy.accounts.lab.budget_per_day"
        ),
        JobVerdict(("4",), JobReason.QUOTA, "waits.", 1),
    ]
    publish(jobs=jobs, verdicts=verdicts)

    assert fleetkeeper("status").words.endswith(
        "At a limit bo (account lab): 901 waiting. Job 2 waits for lab's limit. "
        "ana: 1 waiting. Job 1 waits for ana's limit."
    )
    limited = fleetkeeper("status", "--json").json["limited"]
    assert [(x["user"], x["account"], x["waiting_jobs"]) for x in limited] == [("bo", "lab", 901), ("ana", None, 1)]
    assert "allows. To change that, edit `policy.accounts.lab.budget_per_day`" in fleetkeeper("why", "3").words
    assert fleetkeeper("why", "4").words == "Job 4 waits."


def test_a_running_controller_shows_a_job_under_our_hold_with_its_limit(site):
    site.set_policy(accounts={"lab": {"budget_per_day": 0}}, currency="EUR")
    site.submit("7", user="bo", account="lab", copies=3, our_hold=OurHold.IN_FORCE, note="JobHeldAdmin")
    with site.controller():
        status, why = fleetkeeper("status").words, fleetkeeper("why", "7").words

    assert "At a limit bo (account lab): 3 waiting. Job 7 " in status
    assert all("`policy.accounts.lab.budget_per_day` (0 EUR)" in words for words in (status, why))
    assert "held" not in why.lower()


@pytest.mark.parametrize("name", ["7", "w1"])
def test_why_says_when_what_waits_for_the_budget_resumes(publish, name):
    drained = NodeVerdict("w1", NodeReason.BUDGET, "It drains.")
    publish(nodes=(drained,), verdicts=[JobVerdict(("7",), JobReason.BUDGET, "waits.", 1)], budgets=(day(1000),))

    assert "Work resumes at 2026-12-26 00:00 CET" in fleetkeeper("why", name).words


def test_jobs_tells_our_hold_from_an_owners(site):
    site.submit("1", our_hold=OurHold.IN_FORCE)
    site.submit("2", hold=Hold.HELD)
    site.submit("3", our_hold=OurHold.MARK_ONLY)

    states = {each["id"]: each["state"] for each in fleetkeeper("jobs", "--json").json}

    assert states == {"1": "spending_limit", "2": "held", "3": "waiting"}
    assert "fleetkeeper holds the job" in fleetkeeper("jobs").words


@pytest.mark.parametrize("command", ["plan", "flavors", "workers list", "why {}"])
def test_prices_have_their_unit(site, command):
    site.set_policy(currency="EUR")
    arguments = command.format(site.worker(running="1")).split()

    assert "EUR per hour" in fleetkeeper(*arguments).words
    shown = fleetkeeper(*arguments, "--json").json
    assert (shown[0] if isinstance(shown, list) else shown)["unit"] == "EUR"


def test_no_unit_is_made_up_for_what_release_1_0_published(state):
    shutil.copy(state_1_0.FOLDER / "state" / "published.json", state)
    left = json.loads((state / "published.json").read_text())["budget_left"]

    words = fleetkeeper("status").words

    assert f"{left:,g} left in the budget" in words
    assert "credits" not in words
    assert fleetkeeper("status", "--json").json["unit"] is None


def test_flavors_shows_a_spot_price_where_there_is_one(capsys):
    flavors = [replace(FLAVORS[0], price=0.096, spot_price=0.0351), replace(FLAVORS[1], price=2)]
    listing = of_flavors(offerings_of({"default": flavors}, Policy()), pools=False, unit="USD")

    listing.show(as_json=False)

    heading, cheap, dear, _ = (line.split()[-2:] for line in capsys.readouterr().out.splitlines())
    assert (heading, cheap, dear) == (["PRICE", "SPOT"], ["0.096", "0.0351"], ["GiB", "2.00"])
    assert [each["spot_price"] for each in listing.records] == [0.0351, None]


def test_a_users_limit_needs_prices(site):
    site.cloud.flavors = [flavor._replace(price=None) for flavor in site.cloud.flavors]
    site.set_policy(users={"ana": None})
    assert fleetkeeper("plan").status == 0

    site.set_policy(users={"ana": {"budget_per_day": 10}})
    assert "policy.users.ana.budget_per_day limits the cost, but there are no prices" in fleetkeeper("plan").err
