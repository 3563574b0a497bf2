"""The settings in force, which an operator can have replaced between two passes."""

from collections.abc import Mapping
from dataclasses import replace

from controller.model.cloud import CloudView
from controller.model.events import Event
from controller.model.requests import Answer, Request
from controller.policy import Rules
from controller.ports import Ports
from controller.runtime.observers import as_port_error


class SettingsInForce:
    def __init__(self, ports: Ports, rules: Rules) -> None:
        self._ports = ports
        self.rules = rules
        self.pools = {pool.name: pool.spec for pool in ports.pools}

    def reload(self, request: Request, clouds: Mapping[str, CloudView]) -> Answer:
        if not self._ports.settings:
            return Answer(request.id, True, "No controller is running. The next one reads the settings as it starts.")
        try:
            reloaded = self._ports.settings.reload(clouds)
        except Exception as raised:
            error = as_port_error(raised, "reload", self._ports)
            self._ports.log(Event.RELOAD_REFUSED, detail=error.detail, remedy=error.remedy)
            return Answer(request.id, False, f"{error.detail} {error.remedy}".strip())
        earlier, self.rules = self.rules.policy, reloaded.rules
        self.pools = {
            name: replace(self.pools[name], max_workers=workers, max_cost_per_hour=cost)
            for name, (workers, cost) in reloaded.pool_limits.items()
        }
        if not earlier.budget_is_no_cap:
            self.warn_if_budget_is_no_cap()
        return Answer(request.id, True, reloaded.summary)

    def warn_if_budget_is_no_cap(self) -> None:
        if self.rules.policy.budget_is_no_cap:
            detail = "The budget is no cap: once it is spent nothing is launched, but the workers go on taking jobs."
            self._ports.log(Event.BUDGET_IS_NO_CAP, detail=detail, remedy="Set `policy.budget_action: drain`.")
