"""What operators have asked for, and of which machines."""

from collections import defaultdict

from controller.model.requests import RequestKind


class Asked:
    def __init__(self, world, policy):
        self._world, self._policy = world, policy
        self.open = {}
        self.paused = False
        """Whether a pause is certainly in force: it has been confirmed, and nobody has asked to end it."""
        self.may_be_paused = False
        self._granted = {}
        """When each request that still stands was granted."""
        self._about = defaultdict(list)
        """The open and the granted requests that may mean each machine."""
        self._last_toggle = None
        self._added_at = float("-inf")

    def submit(self, request):
        self.open[request.id] = request
        if request.kind in (RequestKind.PAUSE, RequestKind.UNPAUSE):
            self._last_toggle = request
            self.paused &= request.kind is RequestKind.PAUSE
            self.may_be_paused |= request.kind is RequestKind.PAUSE
        self.follow_names()

    def follow_names(self):
        """Until it is answered, a request may be taken to mean any machine that bears the name."""
        for request in self.open.values():
            for machine in self._world.machines:
                if machine.name in request.workers and request not in self._about[machine]:
                    self._about[machine].append(request)

    def answered(self, answer):
        """Returns the request, with the machines that it may have meant."""
        self.follow_names()
        request = self.open.pop(answer.request)
        machines = [machine for machine, requests in self._about.items() if request in requests]
        if request is self._last_toggle:
            self.paused = self.may_be_paused = request.kind is RequestKind.PAUSE
        if request.kind is RequestKind.ADD:
            self._added_at = self._world.now
        if not answer.ok:
            for machine in machines:
                self._about[machine].remove(request)
            return request, machines
        if request.kind is RequestKind.RESUME and len(machines) == 1:
            self._about[machines[0]] = [each for each in self._about[machines[0]] if each.id not in self._granted]
        self._granted[request.id] = self._world.now
        return request, machines

    def forget_all(self):
        self.open.clear()
        self._about.clear()
        self.paused = self.may_be_paused = False

    def concerning(self, machine, *kinds):
        """The open and the granted requests of these kinds that may mean the machine."""
        self.follow_names()
        return [request for request in self._about[machine] if request.kind in kinds]

    def is_forced_out(self, machine):
        return any(request.force for request in self.concerning(machine, RequestKind.REMOVE))

    def is_withdrawn(self, machine):
        return bool(self.concerning(machine, RequestKind.REMOVE, RequestKind.DRAIN))

    def may_be_kept(self, machine):
        now, adding = self._world.now, any(each.kind is RequestKind.ADD for each in self.open.values())
        if adding or (machine.created_at <= self._added_at and now <= self._keep_added_until(machine)):
            return True
        requests = self.concerning(machine, RequestKind.KEEP, RequestKind.RESUME)
        return any(now <= self._granted.get(r.id, now) + (r.duration or self._policy.keep_added) for r in requests)

    def _keep_added_until(self, machine):
        """Any machine that was there when an add ended may be one of its workers, also if the add failed in part."""
        return max(self._added_at, machine.joined_at or 0) + self._policy.keep_added

    def to_add(self, flavor):
        return sum(each.count for each in self.open.values() if each.kind is RequestKind.ADD and each.flavor == flavor)
