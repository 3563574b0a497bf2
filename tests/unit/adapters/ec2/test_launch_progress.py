from adapters.ec2.launch_progress import LaunchStore
from tests.interface import state_1_0


def test_a_launch_is_written_as_release_1_0_wrote_it(tmp_path):
    LaunchStore(tmp_path).save("token", state_1_0.EC2_ORDER)

    assert (tmp_path / "ec2-launches.json").read_text() == (state_1_0.FOLDER / "state/ec2-launches.json").read_text()


def test_two_pools_keep_each_others_launches(tmp_path):
    first, second = LaunchStore(tmp_path), LaunchStore(tmp_path)

    first.save("one", state_1_0.EC2_ORDER)
    second.save("another", state_1_0.EC2_ORDER)

    assert LaunchStore(tmp_path).get("one") == LaunchStore(tmp_path).get("another") == state_1_0.EC2_ORDER
