"""Carries out a launch: from the warm pool first, then in each subnet in turn, as spot before on-demand."""

import hashlib
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from adapters.ec2.api import Api, Payload
from adapters.ec2.errors import BadInstance, OverQuota
from adapters.ec2.instances import Instance, Instances, Role, Tag, tag_list
from adapters.ec2.launch_progress import LaunchProgress, LaunchStore, LaunchTarget
from adapters.ec2.prices import Prices
from adapters.ec2.settings import Ec2Settings
from controller.model.cloud import WorkerState
from controller.model.errors import NoCapacity, OutcomeUnknown, PortError

_BATCH = 100
# A template's name may begin with `lt-` too, so only the full pattern identifies an id.
_TEMPLATE_ID = re.compile(r"lt-[0-9a-f]{17}")

Clock = Callable[[], float]


def on_demand_targets(
    settings: Ec2Settings, instance_type: str, listing: Sequence[Instance]
) -> tuple[LaunchTarget, ...]:
    return _in_turn(settings.subnets, instance_type, listing, spot=False)


def spot_targets(
    settings: Ec2Settings, instance_type: str, listing: Sequence[Instance], prices: Prices
) -> tuple[LaunchTarget, ...]:
    cheapest_first = sorted(settings.subnets, key=lambda subnet: prices.spot(instance_type, subnet) or math.inf)
    return _in_turn(cheapest_first, instance_type, listing, spot=True)


def _in_turn(
    subnets: Sequence[str], instance_type: str, listing: Sequence[Instance], *, spot: bool
) -> tuple[LaunchTarget, ...]:
    """Return the targets in the order to try. Subnets where EC2 just reclaimed or lacked this type come last."""
    of_type = (each for each in listing if each.type == instance_type)
    full = {each.subnet for each in of_type if each.notice or each.ended_by_ec2 is WorkerState.OFF}
    in_turn = sorted(dict.fromkeys(subnets), key=full.__contains__)
    return tuple(LaunchTarget(subnet, spot) for subnet in in_turn or (None,))


def template_spec(settings: Ec2Settings) -> dict[str, str]:
    key = "LaunchTemplateId" if _TEMPLATE_ID.fullmatch(settings.launch_template) else "LaunchTemplateName"
    return {key: settings.launch_template, "Version": settings.launch_template_version}


def run_parameters(
    settings: Ec2Settings, instance_type: str, target: LaunchTarget, role: str, token: str, count: int
) -> Payload:
    """Return the parameters for RunInstances."""
    place = {Tag.SUBNET: target.subnet} if target.subnet else {}
    tags = tag_list({Tag.CLUSTER: settings.cluster_id, Tag.ROLE: role, Tag.LAUNCH: token, **place})
    parameters: Payload = {
        "LaunchTemplate": template_spec(settings),
        "InstanceType": instance_type,
        "MinCount": 1,
        "MaxCount": count,
        "TagSpecifications": [{"ResourceType": "instance", "Tags": tags}],
    }
    if target.subnet:
        parameters["SubnetId"] = target.subnet
    if target.spot:
        options = {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate"}
        parameters["InstanceMarketOptions"] = {"MarketType": "spot", "SpotOptions": options}
    if role == Role.WARM:
        parameters["InstanceInitiatedShutdownBehavior"] = "stop"
    return parameters


@dataclass
class Launcher:
    settings: Ec2Settings
    api: Api
    instances: Instances
    store: LaunchStore
    clock: Clock

    async def run(self, token: str, launch: LaunchProgress) -> int:
        """Return how many instances EC2 accepted. A launch that was loaded from the store repeats its last call."""
        in_doubt = self.store.get(token) is not None
        while launch.targets and launch.accepted < launch.wanted:
            try:
                self.store.save(token, replace(launch, saved_at=self.clock()))
                warm_first = launch.warm and not launch.warm_done
                launch = await (self._start_warm(launch) if warm_first else self._create(token, launch))
            except NoCapacity as error:
                launch = _without_first_target(launch, whole_market=isinstance(error, OverQuota))
                if not launch.targets and not launch.accepted:
                    raise
            except PortError as error:
                # If a repeated call is refused outright, the first call may still have launched instances.
                if in_doubt or isinstance(error, OutcomeUnknown):
                    raise OutcomeUnknown(error.detail, error.remedy) from None
                if not launch.accepted:
                    raise
                break
            in_doubt = False
        return launch.accepted

    async def _create(self, token: str, launch: LaunchProgress) -> LaunchProgress:
        target, count = launch.targets[0], min(launch.wanted - launch.accepted, _BATCH)
        call = f"{self.settings.cluster_id} {token} {target.subnet} {target.spot} {launch.accepted}"
        parameters = run_parameters(self.settings, launch.type, target, launch.role, token, count)
        client_token = hashlib.sha256(call.encode()).hexdigest()
        reply = await self.api.change("RunInstances", ClientToken=client_token, **parameters)
        if not (launched := len(reply.get("Instances", ()))):
            raise OutcomeUnknown("The reply to RunInstances names no instance.")
        launch = replace(launch, accepted=launch.accepted + launched)
        return launch if launched == count else _without_first_target(launch)

    async def _start_warm(self, launch: LaunchProgress) -> LaunchProgress:
        # The tags come first, because a booting instance reads its role to learn whether to join.
        tags = {Tag.ROLE: Role.WORKER, Tag.STARTED: str(int(self.clock()))}
        try:
            await self.instances.tag(launch.warm, tags)
        except BadInstance:
            return replace(launch, warm=())
        try:
            await self.instances.start(launch.warm)
        except (NoCapacity, BadInstance):
            # A stopped instance is tied to its zone. New ones can go elsewhere, and the warm pool is refilled.
            await self.instances.terminate(launch.warm)
            return replace(launch, warm_done=True)
        except PortError as error:
            # The instances are tagged as workers by now, and only a repeat of this launch will start them.
            raise OutcomeUnknown(error.detail, error.remedy) from None
        return replace(launch, warm_done=True, accepted=len(launch.warm))


def _without_first_target(launch: LaunchProgress, *, whole_market: bool = False) -> LaunchProgress:
    tried, *rest = launch.targets
    return replace(launch, targets=tuple(target for target in rest if not (whole_market and target.spot == tried.spot)))
