"""A storm's operator, administrator and users. They undo their own stops, pauses and holds, and act when called."""

from itertools import count

from controller.model.cluster import Drain
from controller.model.problems import Trouble
from controller.model.requests import Request, RequestKind
from controller.model.status import STOP_STATUSES, FleetState, FleetStatus, requested
from controller.model.units import MINUTE
from tests.scenarios.faults.head_node import READ_ONLY


class People:
    def __init__(self, world, weather, checker, status, journal):
        self._world, self._weather, self._checker = world, weather, checker
        self._status, self._journal = status, journal
        self._numbers = count(1)
        self.have_paused = False

    def meddle(self):
        weather = self._weather
        self._meddle_with_holds()
        if weather.lasts(READ_ONLY):
            return
        if weather.strikes("stop", 0.008):
            self.set_status(start=False, immediate=weather.strikes("stop now", 0.3))
        if weather.strikes("start", 0.1):
            self.set_status(start=True)
        if weather.strikes("unpause" if self.have_paused else "pause", 0.1 if self.have_paused else 0.005):
            self._toggle_pause()
        if weather.strikes("workers add", 0.004):
            self._ask(RequestKind.ADD, flavor=weather.choice(["plain", "gpu"]), count=weather.randint(1, 2))
        if weather.strikes("configure", 0.002):
            self._ask(RequestKind.CONFIGURE)
        if self._world.ours:
            self._meddle_with(weather.choice(self._world.ours))
        if weather.strikes("operator answers a call", 0.05):
            self._answer_calls()

    def _meddle_with_holds(self):
        world, weather = self._world, self._weather
        if not (world.waiting and world.traits.is_slurm):
            return
        job = weather.choice(world.waiting)
        if job in world.held_by_users:
            world.held_by_users -= {job} if weather.strikes("a user releases a job", 0.1) else set()
        elif job.held and weather.strikes("our hold is released by hand", 0.03):
            job.held = False
            self._checker.limits.released_by_hand(job)
        elif world.now > job.visible_at + MINUTE and weather.strikes("a user holds a job", 0.02):
            # As in Slurm, it takes the place of our hold, and leaves the mark.
            job.held = False
            world.held_by_users.add(job)
        else:
            return
        world.changed()

    def _meddle_with(self, machine):
        weather, node = self._weather, self._world.node_of(machine)
        if node and not node.drain and weather.strikes("drained by someone else", 0.02):
            node.drain, machine.harmed = weather.choice([Drain.ADMIN, Drain.SCHEDULER]), True
            self._world.changed()
        elif weather.strikes("workers remove", 0.2 if node and node.drain is Drain.ADMIN else 0.005):
            self._ask(RequestKind.REMOVE, machine.name, force=weather.strikes("workers remove --force", 0.2))
        elif weather.strikes("workers drain", 0.004):
            self._ask(RequestKind.DRAIN, machine.name)
        elif weather.strikes("workers resume", 0.004):
            self._ask(RequestKind.RESUME, machine.name)
        elif weather.strikes("workers keep", 0.004):
            self._ask(RequestKind.KEEP, machine.name, duration=weather.choice([5, 40]) * MINUTE)

    def put_right(self):
        """What they do once the faults have ended. Whatever nobody is called for stays as it is."""
        if self._world.held_by_users:
            self._world.held_by_users.clear()
            self._world.changed()
        if self._weather.lasts(READ_ONLY):
            return
        if self._status.state and self._status.state.status in STOP_STATUSES:
            self.set_status(start=True)
        if self.have_paused:
            self._toggle_pause()
        self._answer_calls()
        self.remove_nodes_of_unknown_machines()

    def set_status(self, *, start, immediate=False):
        self._status.state = requested(self._status.state, start=start, immediate=immediate)

    def _toggle_pause(self):
        self.have_paused = not self.have_paused
        self._ask(RequestKind.PAUSE if self.have_paused else RequestKind.UNPAUSE)

    def _answer_calls(self):
        """Follows the remedy of each open alert."""
        world, asked = self._world, {name for request in self._journal.requests for name in request.workers}
        for (trouble, subject), remedy in list(self._checker.alerts.items()):
            if trouble is Trouble.PROTECTED and self._status.state.status not in STOP_STATUSES:
                self._status.state = FleetState(FleetStatus.START_REQUESTED)
            elif trouble is Trouble.IDLE_COST and subject not in asked:
                self._ask(RequestKind.REMOVE, subject, force="--force" in remedy)
            elif trouble is Trouble.QUEUES_CLOSED:
                world.queue_open = True
                world.changed()

    def _ask(self, kind, *workers, **fields):
        request = Request(f"r{next(self._numbers)}", kind, workers, **fields)
        self._journal.requests = [*self._journal.requests, request]
        self._checker.asked.submit(request)

    def remove_nodes_of_unknown_machines(self):
        """They came and went unseen. Nothing ties their nodes to the controller, so it must leave those alone."""
        world = self._world
        for name, node in list(world.nodes.items()):
            if node.machine not in world.machines and node.machine not in self._checker.served.listed_for_a_pass:
                world.remove_node(name)
