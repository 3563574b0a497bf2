import subprocess
import sys

import pytest
from pydantic import ValidationError

from tests.support.aws import ec2_settings

NOWHERE = "http://127.0.0.1:1"


def test_letter_case_and_stray_spaces_change_nothing():
    clean = {"market": "spot", "subnets": ["subnet-0a"], "launch_template_version": "latest"}
    typed = {"market": "Spot ", "subnets": [" SUBNET-0A"], "launch_template_version": "$Latest"}

    assert ec2_settings(NOWHERE, **clean) == ec2_settings(
        NOWHERE, **typed, region=" EU-Central-1", instance_types={"C5.XLarge ": "0.2"}
    )


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"cluster_id": "gen*"}, "cluster_id"),
        ({"region": "eu-central-1a"}, "region"),
        ({"instance_types": {}}, "instance_types"),
        ({"instance_types": {"c5.xlarge": -1}}, "instance_types"),
        ({"subnets": ["vpc-0a"]}, "subnets"),
        ({"launch_template_version": "newest"}, "default, latest or a number"),
        ({"warm_pool": {"size": 1, "instance_type": "m5.large"}}, "not one of instance_types"),
        ({"warm_pool": {"size": 1}, "market": "spot"}, "holds on-demand instances"),
    ],
)
def test_a_wrong_setting_is_named(changes, named):
    with pytest.raises(ValidationError, match=named):
        ec2_settings(NOWHERE, **changes)


def test_the_adapter_can_be_imported_without_its_extra():
    code = (
        "import sys; sys.modules.update(boto3=None, botocore=None); import adapters.ec2.provider, adapters.ec2.checks"
    )

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
