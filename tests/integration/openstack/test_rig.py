import openstack as sdk


def test_a_client_reaches_its_own_project_through_the_proxy(clouds_yaml, project, proxy):
    project.launch_by_hand("w1")
    project.wait_until_settled()

    assert [(server.name, server.status) for server in sdk.connect().compute.servers()] == [("w1", "ACTIVE")]
    assert proxy.made("GET compute /servers/detail")
    assert [server["name"] for server in project.powered_on().values()] == ["w1"]
