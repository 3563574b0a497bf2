"""What operators have asked for, and of which machines."""

from controller.model.requests import RequestKind


class Asked:
    def __init__(self, world, policy):
        self._world, self._policy = world, policy
        self.open = {}
        self.paused = False
        """Whether a pause is certainly in force: it has been confirmed, and nobody has asked to end it."""
        self.may_be_paused = False
        self._machines = {}
        self._standing = []

    def submit(self, request):
        self.open[request.id], self._machines[request.id] = request, set()
        self.paused &= request.kind is not RequestKind.UNPAUSE
        self.may_be_paused |= request.kind is RequestKind.PAUSE
        self.follow_names()

    def follow_names(self):
        """Until it is answered, a request may be taken to mean any machine that bears the name."""
        for request in self.open.values():
            self._machines[request.id] |= {m for m in self._world.machines if m.name in request.workers}

    def answered(self, answer):
        """Returns the request, with the machines that it may have meant."""
        self.follow_names()
        request = self.open.pop(answer.request)
        machines = self._machines[request.id]
        toggles = [each for each in self.open.values() if each.kind in (RequestKind.PAUSE, RequestKind.UNPAUSE)]
        if request.kind in (RequestKind.PAUSE, RequestKind.UNPAUSE) and not toggles and self._is_last_toggle(request):
            self.paused = self.may_be_paused = request.kind is RequestKind.PAUSE
        if answer.ok and request.kind is RequestKind.RESUME:
            earlier = [(each, at) for each, at in self._standing if self._machines[each.id] == machines]
            self._standing = [standing for standing in self._standing if standing not in earlier or len(machines) > 1]
        if answer.ok:
            self._standing.append((request, self._world.now))
        return request, machines

    def _is_last_toggle(self, request):
        later = list(self._machines)[list(self._machines).index(request.id) :]
        return not any(each.id in later and each.kind is RequestKind.UNPAUSE for each, _ in self._standing)

    def forget_all(self):
        self.open.clear()
        self._standing.clear()
        self.paused = self.may_be_paused = False

    def concerning(self, machine, *kinds):
        """The open and the granted requests of these kinds that may mean the machine."""
        self.follow_names()
        requests = (*self.open.values(), *(request for request, _ in self._standing))
        return [request for request in requests if request.kind in kinds and machine in self._machines[request.id]]

    def is_forced_out(self, machine):
        return any(request.force for request in self.concerning(machine, RequestKind.REMOVE))

    def is_withdrawn(self, machine):
        return bool(self.concerning(machine, RequestKind.REMOVE, RequestKind.DRAIN))

    def may_be_kept(self, machine):
        for request, at in (*((each, self._world.now) for each in self.open.values()), *self._standing):
            concerned = request.kind is RequestKind.ADD or machine in self._machines[request.id]
            keeps = request.kind in (RequestKind.ADD, RequestKind.KEEP, RequestKind.RESUME)
            if concerned and keeps and self._world.now <= at + (request.duration or self._policy.keep_added):
                return True
        return False

    def to_add(self, flavor):
        return sum(each.count for each in self.open.values() if each.kind is RequestKind.ADD and each.flavor == flavor)
