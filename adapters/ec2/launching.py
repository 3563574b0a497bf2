"""One launch: the warm pool first, then subnet after subnet, as spot before on-demand."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from adapters.ec2.api import Api, Reply
from adapters.ec2.instances import (
    CLUSTER_TAG,
    LAUNCH_TAG,
    ROLE_TAG,
    STARTED_TAG,
    SUBNET_TAG,
    Instance,
    Instances,
    Role,
    tag_list,
)
from adapters.ec2.orders import Order, OrderBook, Route
from adapters.ec2.refusals import BadInstance, OverQuota
from adapters.ec2.settings import Ec2Settings
from controller.model.cloud import WorkerState
from controller.model.errors import NoCapacity, OutcomeUnknown, PortError

_BATCH = 100
_AS_SPOT = {"on_demand": (False,), "spot": (True,), "spot_then_on_demand": (True, False)}
# A template's name may begin with `lt-` too, so only the whole form tells an id.
_TEMPLATE_ID = re.compile(r"lt-[0-9a-f]{17}")


def routes(settings: Ec2Settings, instance_type: str, listing: Sequence[Instance] = ()) -> tuple[Route, ...]:
    """A subnet where EC2 has just taken this type back, or failed to deliver it, comes last."""
    short = {each.subnet for each in listing if each.type == instance_type and each.fate is WorkerState.OFF}
    subnets = sorted(dict.fromkeys(settings.subnets), key=short.__contains__)
    return tuple(Route(subnet, spot) for spot in _AS_SPOT[settings.market] for subnet in subnets or (None,))


def template(settings: Ec2Settings) -> dict[str, str]:
    key = "LaunchTemplateId" if _TEMPLATE_ID.fullmatch(settings.launch_template) else "LaunchTemplateName"
    return {key: settings.launch_template, "Version": settings.launch_template_version}


def request(settings: Ec2Settings, instance_type: str, route: Route, role: str, token: str, count: int) -> Reply:
    """The parameters of RunInstances."""
    place = {SUBNET_TAG: route.subnet} if route.subnet else {}
    tags = tag_list({CLUSTER_TAG: settings.cluster_id, ROLE_TAG: role, LAUNCH_TAG: token, **place})
    parameters: Reply = {
        "LaunchTemplate": template(settings),
        "InstanceType": instance_type,
        "MinCount": 1,
        "MaxCount": count,
        "TagSpecifications": [{"ResourceType": "instance", "Tags": tags}],
    }
    if route.subnet:
        parameters["SubnetId"] = route.subnet
    if route.spot:
        options = {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate"}
        parameters["InstanceMarketOptions"] = {"MarketType": "spot", "SpotOptions": options}
    if role == Role.WARM:
        parameters["InstanceInitiatedShutdownBehavior"] = "stop"
    return parameters


class Launcher:
    def __init__(
        self, settings: Ec2Settings, api: Api, instances: Instances, book: OrderBook, clock: Callable[[], float]
    ) -> None:
        self._settings = settings
        self._api = api
        self._instances = instances
        self._book = book
        self._clock = clock

    async def fill(self, token: str, order: Order) -> int:
        """Gives how many instances EC2 accepted. An order from the book goes on with the call that it made last."""
        in_doubt = self._book.get(token) is not None
        while order.routes and order.accepted < order.wanted:
            try:
                self._book.note(token, replace(order, noted_at=self._clock()))
                order = await (self._start(order) if order.warm and not order.warm_done else self._run(token, order))
            except NoCapacity as error:
                order = _without_route(order, whole_market=isinstance(error, OverQuota))
                if not order.routes and not order.accepted:
                    raise
            except PortError as error:
                # A repeat that is turned away at the door says nothing of what the first call did.
                if in_doubt or isinstance(error, OutcomeUnknown):
                    raise OutcomeUnknown(error.detail, error.remedy) from None
                if not order.accepted:
                    raise
                break
            in_doubt = False
        return order.accepted

    async def _run(self, token: str, order: Order) -> Order:
        route, count = order.routes[0], min(order.wanted - order.accepted, _BATCH)
        call = f"{self._settings.cluster_id} {token} {route.subnet} {route.spot} {order.accepted}"
        reply = await self._api.change(
            "RunInstances",
            ClientToken=hashlib.sha256(call.encode()).hexdigest(),
            **request(self._settings, order.type, route, order.role, token, count),
        )
        if not (launched := len(reply.get("Instances", ()))):
            raise OutcomeUnknown("The reply to RunInstances names no instance.")
        order = replace(order, accepted=order.accepted + launched)
        return order if launched == count else _without_route(order)

    async def _start(self, order: Order) -> Order:
        # The tags come first, because a booting instance reads its role to learn whether to join.
        tags = {ROLE_TAG: Role.WORKER, STARTED_TAG: str(int(self._clock()))}
        try:
            await self._instances.tag(order.warm, tags)
        except BadInstance:
            return replace(order, warm=())
        try:
            await self._instances.start(order.warm)
        except (NoCapacity, BadInstance):
            # A stopped instance is tied to its zone. New ones can go elsewhere, and the pool is refilled.
            await self._instances.terminate(order.warm)
            return replace(order, warm_done=True)
        except PortError as error:
            # They are workers by now, and only a repeat will start them.
            raise OutcomeUnknown(error.detail, error.remedy) from None
        return replace(order, warm_done=True, accepted=len(order.warm))


def _without_route(order: Order, *, whole_market: bool = False) -> Order:
    tried, *rest = order.routes
    return replace(order, routes=tuple(route for route in rest if not (whole_market and route.spot == tried.spot)))
