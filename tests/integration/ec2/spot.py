"""The spot market that moto lacks: price histories, and the request behind each spot instance.

Parameters, filters and element names follow botocore's description of EC2, and the status codes its user guide.
"""

import time
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

_STATES = {"fulfilled": "active", "marked": "active", "instance": "closed"}


class PriceChange(NamedTuple):
    at: float
    type: str
    zone: str
    product: str
    price: object


def listed(call, prefix):
    return [value for key, value in call.items() if key.startswith(prefix)]


class SpotMarket:
    def __init__(self):
        self.requests = {}
        """The status code of each spot instance's request."""
        self._history = []

    def set_price(self, instance_type, zone, price, *, at=None):
        """Windows has a history too, which is dearer and newer."""
        at = time.time() if at is None else at
        self._history.append(PriceChange(at, instance_type, zone, "Linux/UNIX", price))
        self._history.append(PriceChange(at + 0.01, instance_type, zone, "Windows", 99))

    def price_history(self, call):
        types, products = listed(call, "InstanceType."), listed(call, "ProductDescription.")
        start = datetime.fromisoformat(call.get("StartTime", "1970-01-01T00:00:00Z")).timestamp()
        wanted = [
            each
            for each in sorted(self._history, key=lambda each: each.at)
            if (not types or each.type in types) and (not products or each.product in products)
        ]
        in_force = {(each.type, each.zone, each.product): each for each in wanted if each.at <= start}
        items = (
            f"<instanceType>{each.type}</instanceType><productDescription>{each.product}</productDescription>"
            f"<spotPrice>{each.price}</spotPrice><availabilityZone>{each.zone}</availabilityZone>"
            f"<timestamp>{datetime.fromtimestamp(each.at, UTC).isoformat()}</timestamp>"
            for each in reversed([*in_force.values(), *(each for each in wanted if each.at > start)])
        )
        return _reply("DescribeSpotPriceHistory", "spotPriceHistorySet", items)

    def describe_requests(self, call):
        names = {key.removesuffix("Name"): name for key, name in call.items() if key.endswith(".Name")}
        filters = {name: listed(call, f"{prefix}Value.") for prefix, name in names.items()}
        items = []
        for instance, code in self.requests.items():
            state = _STATES[code.partition("-")[0]]
            fields = {"instance-id": instance, "status-code": code, "state": state}
            if all(any(fnmatchcase(fields.get(name, ""), each) for each in filters[name]) for name in filters):
                items.append(
                    f"<spotInstanceRequestId>sir-{instance[-8:]}</spotInstanceRequestId><type>one-time</type>"
                    f"<state>{state}</state><status><code>{code}</code></status><instanceId>{instance}</instanceId>"
                )
        return _reply("DescribeSpotInstanceRequests", "spotInstanceRequestSet", items)


def _reply(action, key, items):
    listing = "".join(f"<item>{item}</item>" for item in items)
    return 200, f"<{action}Response><{key}>{listing}</{key}><nextToken/></{action}Response>".encode()
