import json

import pytest

from adapters.ec2.api import Api
from adapters.ec2.errors import PRICING
from adapters.ec2.price_list import read_on_demand_price
from controller.model.errors import LockedOut, Misconfigured, Unavailable
from tests.support import aws
from tests.support.aws_pricing import PricingService, refusal


@pytest.fixture
def pricing(monkeypatch):
    """It also stands where AWS's public endpoints would."""
    aws.isolate(monkeypatch)
    with PricingService({"c5.xlarge": 0.194, "c5.large": 0.097}) as service:
        monkeypatch.setenv("AWS_ENDPOINT_URL", service.url)
        yield service


def price_of(instance_type, endpoint_url=None, **changes):
    settings = aws.ec2_settings(endpoint_url, **changes)
    return read_on_demand_price(Api(settings, PRICING), settings.region, instance_type)


async def test_the_price_is_that_of_plain_linux_on_demand_in_the_region(pricing):
    assert await price_of("c5.xlarge") == 0.194


async def test_a_type_that_is_not_listed_or_is_listed_as_free_has_no_price(pricing):
    pricing.prices["c5.large"] = 0

    assert [await price_of("c5.large"), await price_of("m5.large")] == [None, None]


@pytest.mark.parametrize(
    ("region", "asked"), [("eu-west-1", "eu-central-1"), ("ap-east-1", "ap-south-1"), ("ca-central-1", "us-east-1")]
)
async def test_a_region_that_has_the_service_is_asked(pricing, region, asked):
    await price_of("c5.xlarge", region=region)

    assert pricing.calls == [f"{asked}/pricing"]


async def test_with_another_endpoint_for_ec2_alone_the_public_service_is_not_asked(pricing):
    with pytest.raises(Misconfigured, match="pricing_endpoint_url"):
        await price_of("c5.xlarge", pricing.url)
    assert not pricing.calls


@pytest.mark.parametrize(
    ("reply", "expected", "named"),
    [
        (refusal("AccessDeniedException"), Misconfigured, "Allow pricing:GetProducts"),
        (refusal("UnrecognizedClientException"), LockedOut, "IAM role"),
        (refusal("ThrottlingException"), Unavailable, "Throttling"),
        (refusal("InternalErrorException", 500), Unavailable, "InternalError"),
        ((200, "<html>Please log in</html>"), Unavailable, "not AWS Pricing's"),
        ((200, "[1]"), Unavailable, "not AWS Pricing's"),
        ((502, "Bad gateway"), Unavailable, "HTTP 502"),
        ((200, json.dumps({"PriceList": ["{"]})), Unavailable, "malformed"),
    ],
)
async def test_a_refusal_or_nonsense_is_named_and_is_no_price(pricing, reply, expected, named):
    pricing.reply = reply

    with pytest.raises(expected, match=named):
        await price_of("c5.xlarge")
