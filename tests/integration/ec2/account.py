"""One test's share of moto: its cluster id, template and subnets, and the truth about its instances."""

import base64
import uuid
from collections import Counter

from tests.support.aws import ec2_settings

SMALL, LARGE, GPU = "c5.xlarge", "c5.4xlarge", "g4dn.12xlarge"
PRICES = {SMALL: 0.2, LARGE: 0.8, GPU: 4.9}


class Account:
    def __init__(self, client, image, subnets):
        self.client = client
        """It goes straight to moto, past the faults."""
        self.image = image
        self.subnets = subnets
        described = {each["SubnetId"]: each for each in client.describe_subnets(SubnetIds=subnets)["Subnets"]}
        self.zones = [described[subnet]["AvailabilityZone"] for subnet in subnets]
        self.cluster_id = f"test-{uuid.uuid4().hex[:8]}"
        self.template = self.new_template()

    def new_template(self, user_data="", *, name=None, **data):
        name = name or f"worker-{uuid.uuid4().hex[:8]}"
        data = {"ImageId": self.image, "UserData": base64.b64encode(user_data.encode()).decode(), **data}
        self.client.create_launch_template(
            LaunchTemplateName=name, LaunchTemplateData={key: value for key, value in data.items() if value}
        )
        return name

    def settings(self, url, **changes):
        ours = {"cluster_id": self.cluster_id, "launch_template": self.template, "subnets": self.subnets}
        return ec2_settings(url, **{**ours, "instance_types": PRICES, **changes})

    def instances(self, *states):
        """By id. Without states: all that are not terminated."""
        filters = [
            {"Name": "tag:fleetkeeper:cluster", "Values": [self.cluster_id]},
            {"Name": "instance-state-name", "Values": list(states or ("running", "stopped"))},
        ]
        groups = self.client.describe_instances(Filters=filters)["Reservations"]
        return {each["InstanceId"]: each for group in groups for each in group["Instances"]}

    def launch_by_hand(self, tags):
        tagged = [{"ResourceType": "instance", "Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}]
        reply = self.client.run_instances(
            ImageId=self.image, InstanceType=SMALL, MinCount=1, MaxCount=1, TagSpecifications=tagged
        )
        return reply["Instances"][0]["InstanceId"]

    def power_off(self, *instances):
        self.client.stop_instances(InstanceIds=list(instances))


def places(account):
    """How many instances there are, by the subnet's number and the market."""
    return Counter(
        (account.subnets.index(each["SubnetId"]), each.get("InstanceLifecycle", "on_demand"))
        for each in account.instances().values()
    )


def role(instance):
    return {tag["Key"]: tag["Value"] for tag in instance["Tags"]}.get("fleetkeeper:role")
