"""Spot's interruption notices, which EC2 shows in an instance's spot request about two minutes before it acts."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from adapters.ec2.api import Api
from adapters.ec2.background import BackgroundRead, refresh
from adapters.ec2.instances import Instance
from adapters.ec2.settings import Ec2Settings
from controller.model.problems import Problem, Trouble

_NOTICES = {
    "marked-for-termination": "marked for termination",
    "marked-for-stop": "marked for stop",
    "marked-for-stop-by-experiment": "marked for stop",
    "marked-for-hibernation": "marked for hibernation",
    # A request may go straight to one of these, while its instance runs for two more minutes.
    "instance-terminated-no-capacity": "marked for termination",
    "instance-terminated-by-price": "marked for termination",
    "instance-terminated-by-experiment": "marked for termination",
}


async def read_notices(api: Api) -> dict[str, str]:
    """Return the notices by instance id, for the whole region: a spot request does not bear its instance's tags."""
    marked = [{"Name": "status-code", "Values": list(_NOTICES)}]
    requests = await api.read("DescribeSpotInstanceRequests", "SpotInstanceRequests", Filters=marked, MaxResults=1000)
    codes = {each.get("InstanceId", ""): each.get("Status", {}).get("Code") for each in requests}
    return {instance: _NOTICES[code] for instance, code in codes.items() if code in _NOTICES}


class Notices:
    def __init__(self, settings: Ec2Settings, api: Api, clock: Callable[[], float]) -> None:
        self._settings, self._api = settings, api
        self._by_instance: dict[str, str] = {}
        self.read = BackgroundRead("spot notices", self._read, 0, clock)
        self.problems: tuple[Problem, ...] = ()

    async def added_to(self, listing: Sequence[Instance]) -> list[Instance]:
        """Return the listing with each instance's notice, which stays for as long as the instance is listed."""
        self.problems = ()
        if any(each.spot and not each.ended for each in listing):
            await refresh([self.read])
            self.problems = (self._as_reported(self.read.problem),) if self.read.problem else ()
        notices = self._by_instance = {each.id: text for each in listing if (text := self._by_instance.get(each.id))}
        return [
            each.model_copy(update={"notice": notices[each.id]}) if each.id in notices else each for each in listing
        ]

    async def _read(self) -> None:
        notices = await read_notices(self._api)
        self._by_instance |= notices

    def _as_reported(self, problem: Problem) -> Problem:
        # Settings that read no spot price may go with an IAM policy of release 1.0, which must not begin to alert.
        return problem if self._settings.spot_types_to_price else replace(problem, trouble=Trouble.UNAVAILABLE)
