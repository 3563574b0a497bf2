from controller.model.errors import Misconfigured
from controller.model.events import Event
from controller.model.requests import RequestKind
from controller.model.units import MINUTE


def test_a_new_limit_counts_from_the_next_pass_and_disturbs_no_worker_on_its_way(new_fleet):
    fleet = new_fleet(max_workers=1)
    jobs = [fleet.submit() for _ in range(4)]
    fleet.until(lambda: fleet.workers)

    fleet.edit_and_reload(max_workers=3)
    fleet.wait(5 * MINUTE)

    assert (sum(job.runs for job in jobs), len(fleet.bought)) == (3, 3)
    assert "(3)" in fleet.why(jobs[-1]).detail
    assert len(fleet.logged(Event.CONTROLLER_STARTED)) == 1


def test_invalid_settings_are_refused_and_the_old_ones_go_on(new_fleet):
    fleet = new_fleet(max_workers=1)
    fleet.edited = Misconfigured("line 3 is wrong.", "Mend it.")

    answer = fleet.answer_to(fleet.ask(RequestKind.RELOAD))
    fleet.submit(), fleet.submit()
    fleet.wait(5 * MINUTE)

    assert (answer.ok, answer.message) == (False, "line 3 is wrong. Mend it.")
    assert fleet.logged(Event.RELOAD_REFUSED) == [{"detail": "line 3 is wrong.", "remedy": "Mend it."}]
    assert len(fleet.workers) == 1


def test_a_reload_needs_no_running_fleet_and_leaves_a_pause_as_it_is(fleet):
    fleet.have(RequestKind.PAUSE)

    fleet.edit_and_reload(min_workers=1)
    fleet.wait(MINUTE)

    assert fleet.is_empty
    fleet.have(RequestKind.UNPAUSE)
    fleet.until(lambda: fleet.workers)


def test_a_budget_that_is_no_cap_is_warned_of_when_it_comes_into_force(fleet):
    fleet.edit_and_reload(budget_per_day=10)
    fleet.edit_and_reload(budget_per_day=20)

    assert len(fleet.logged(Event.BUDGET_IS_NO_CAP)) == 1
