import pytest
import yaml

from controller.model.cloud import Quota, Worker, WorkerState
from controller.model.errors import LockedOut, Misconfigured, NoCapacity, OutcomeUnknown, PortError, Unavailable

W1 = {"name": "w1", "flavor": "small", "state": "active"}
CALLS = {
    "list": lambda provider: provider.observe(),
    "launch": lambda provider: provider.launch("small", 2, "token"),
    "delete": lambda provider: provider.release(["w1"]),
}


def listing(**changes):
    return {"workers": [W1 | changes]}


async def test_a_listing_may_state_addresses_a_price_and_the_quota_and_say_more_of_a_worker(printing):
    reply = listing(addresses=["192.0.2.7", "2001:db8::7", "w1.lab"], price=0.5, zone="north")

    view = await printing(reply | {"quota": {"cpus": 6, "ram_mib": 8192, "workers": -1, "gpus": None}}).observe()

    aliases = ("192.0.2.7", "2001:db8::7", "w1.lab")
    assert view.workers == (Worker("w1", "small", WorkerState.ACTIVE, "active", aliases, 0.5),)
    assert view.quota == Quota(workers=0, cpus=6, ram_mib=8192)


async def test_null_is_the_same_as_leaving_an_optional_key_out(printing):
    with_nulls = await printing(listing(addresses=None, price=None, refusal=None) | {"quota": None}).observe()

    assert with_nulls == await printing(listing()).observe()


async def test_the_order_of_a_listing_changes_nothing_and_a_name_that_is_listed_twice_stays_so(printing):
    workers = [W1, W1 | {"name": "w2"}, W1 | {"state": "off"}]

    view = await printing({"workers": workers}).observe()

    assert view == await printing({"workers": workers[::-1]}).observe()
    assert [worker.name for worker in view.workers] == ["w1", "w1", "w2"]


@pytest.mark.parametrize(
    ("word", "state"),
    [
        ("booting", WorkerState.BOOTING),
        ("ACTIVE", WorkerState.ACTIVE),
        ("failed", WorkerState.FAILED),
        ("off", WorkerState.OFF),
        ("leaving", WorkerState.LEAVING),
        ("deleted", WorkerState.UNKNOWN),
        ("", WorkerState.UNKNOWN),
    ],
)
async def test_only_a_known_word_is_a_state(printing, word, state):
    (worker,) = (await printing(listing(state=word)).observe()).workers

    assert (worker.state, worker.status) == (state, word)


@pytest.mark.parametrize(("state", "refusal"), [("failed", "No host."), ("active", "")])
async def test_only_a_failed_worker_was_refused_late(printing, state, refusal):
    (worker,) = (await printing(listing(state=state, refusal="No host.")).observe()).workers

    assert worker.refusal == refusal


@pytest.mark.parametrize(
    ("output", "named"),
    [
        ("", "printed no reply"),
        ("\n", "printed no reply"),
        ("{}", "workers: Field required"),
        ("null", "should be an object"),
        ("[]", "should be an object"),
        ('{"workers": [', "EOF while parsing"),
        ('Welcome!\n{"workers": []}', "line 1 column 1"),
        ('{"workers": []}\n{"workers": []}', "trailing characters"),
        pytest.param("[" * 5000, "recursion limit", id="deep"),
        ({"workers": None}, "workers: "),
        ({"workers": {}}, "workers: "),
        ({"workers": [], "error": "timed out"}, "error: "),
        ({"workers": [], "refused": "unavailable"}, "workers: "),
        ({"workers": [W1, {"flavor": "small", "state": "active"}]}, "workers[1].name: Field required"),
        ({"workers": [{"name": "w1", "state": "active"}]}, "workers[0].flavor: Field required"),
        ({"workers": [{"name": "w1", "flavor": "small"}]}, "workers[0].state: Field required"),
        (listing(name=""), "workers[0].name"),
        (listing(name=7), "workers[0].name"),
        (listing(name="w[1:9]"), "workers[0].name"),
        (listing(flavor=""), "workers[0].flavor"),
        (listing(addresses="192.0.2.7"), "workers[0].addresses"),
        (listing(addresses=["{{ 7 * 7 }}"]), "workers[0].addresses[0]"),
        (listing(price="1"), "workers[0].price"),
        (listing(price=-1), "workers[0].price"),
        ({"workers": [], "quota": {"cpus": float("nan")}}, "quota.cpus"),
    ],
)
async def test_a_malformed_listing_is_no_empty_cloud_and_its_flaw_is_named(printing, output, named):
    with pytest.raises(Unavailable) as raised:
        await printing(output).observe()

    assert named in raised.value.detail


@pytest.mark.parametrize("launched", [0, 1, 2])
async def test_a_launch_may_be_accepted_in_part(printing, launched):
    assert await printing({"launched": launched}).launch("small", 2, "token") == launched


@pytest.mark.parametrize(
    ("verb", "output"),
    [
        *((verb, output) for verb in ("launch", "delete") for output in ("", "{}", "null", "OK", {"refused": "no"})),
        *(("launch", {"launched": count}) for count in (-1, 3, 1.5, "2", True)),
        ("launch", {"launched": 1, "refused": "no_capacity"}),
        ("delete", {"deleted": False}),
    ],
)
async def test_a_change_that_is_answered_with_nonsense_has_an_unknown_outcome(printing, verb, output):
    with pytest.raises(OutcomeUnknown):
        await CALLS[verb](printing(output))


@pytest.mark.parametrize(("verb", "status"), [("list", 0), ("launch", 0), ("launch", 1), ("delete", 1)])
@pytest.mark.parametrize(
    ("word", "error"),
    [
        ("no_capacity", NoCapacity),
        ("locked_out", LockedOut),
        ("misconfigured", Misconfigured),
        ("unavailable", Unavailable),
    ],
)
async def test_a_refusal_is_taken_at_its_word_with_any_exit_status(printing, verb, status, word, error):
    with pytest.raises(error, match=f"^`my-cloud {verb}` was refused: Not today.$"):
        await CALLS[verb](printing({"refused": word, "message": "Not today"}, status))


async def test_a_refusal_in_other_words_is_told_the_right_ones(printing):
    with pytest.raises(OutcomeUnknown, match="refused: Input should be 'no_capacity', "):
        await printing({"refused": "quota"}, 1).launch("small", 1, "token")


async def test_what_the_program_says_stays_one_short_line_of_text(printing):
    wild = "\x1b[2J\n" + "x" * 5000
    (worker,) = (await printing(listing(state=wild)).observe()).workers
    (refused,) = (await printing(listing(state="failed", refusal=wild)).observe()).workers
    texts = [worker.status, refused.refusal]
    for output in ({"refused": "unavailable", "message": wild}, {"workers": [], wild: 1}):
        with pytest.raises(PortError) as raised:
            await printing(output).observe()
        texts.append(str(raised.value))

    assert all(r"\x1b[2J\nxxx" in text and len(text) < 600 for text in texts)


async def test_a_playbook_reaches_a_worker_at_its_first_address_or_else_by_its_name(printing):
    workers = [W1 | {"addresses": ["192.0.2.7", "w1.lab"]}, W1 | {"name": "w2", "flavor": "retired"}]
    provider = printing({"workers": workers})
    await provider.observe()

    inventory = await provider.inventory(["w1", "w2"])

    assert yaml.safe_load(inventory.files["ansible_hosts/command.yaml"])["workers"]["hosts"] == {
        "w1": {"ansible_host": "192.0.2.7", "cpus": 2, "memory_mib": 3768, "gpus": 0},
        "w2": {"ansible_host": "w2"},
    }
