"""What only `scontrol show node` tells. The sizes are also tested against real daemons."""

import pytest

from adapters._shared.findings import Grade
from adapters.slurm.checks import check_reserved
from adapters.slurm.node_records import read_node_records
from controller.model.cloud import Flavor
from controller.model.errors import Unavailable
from controller.model.resources import Resources
from tests.support.slurm_captures import VERSIONS, captured, nodes_view
from tests.support.slurm_output import config, node_record, node_row, view_of

# As BiBiGrid sets them up, on machines of 4, 16 and 256 GiB.
HEAD = node_record("head", CPUEfctv=2, CPUTot=2, RealMemory=3864, MemSpecLimit=1966)
SMALL = node_record("w1", CPUEfctv=8, CPUTot=8, RealMemory=15906, MemSpecLimit=4976)
PLACEHOLDER = node_record("dummy", RealMemory=256751, MemSpecLimit=8000)


@pytest.mark.parametrize("version", VERSIONS)
def test_where_nothing_is_reserved_scontrol_and_sinfo_agree_on_every_captured_node(version):
    records = read_node_records(captured(version, "scontrol-show-node.txt").encode(), config(version))
    nodes = nodes_view(version).nodes

    assert len(nodes) > 5
    assert {node.name: records[node.name].size for node in nodes} == {node.name: node.size for node in nodes}


def test_a_reason_that_looks_like_a_reservation_is_none():
    record = node_record("w1").replace(b"\n", b" Reason=raise MemSpecLimit=9000 CPUEfctv=1\n")

    assert view_of([], [node_row("w1")], node_records=record).nodes[0].size == Resources(28, 64000)


@pytest.mark.parametrize("output", [SMALL[:-30], SMALL.replace(b"4976", b"much")], ids=["cut-off", "garbled"])
def test_a_list_of_nodes_that_is_not_whole_is_refused(output):
    with pytest.raises(Unavailable, match="Cannot understand scontrol"):
        view_of([], [node_row("w1")], node_records=output)


@pytest.mark.parametrize(
    ("nodes", "expected_mib", "grade"),
    [
        ([HEAD, PLACEHOLDER], 10930, Grade.OK),
        ([HEAD, PLACEHOLDER], 15000, Grade.WARNING),
        ([PLACEHOLDER], 16000, Grade.WARNING),
        ([SMALL], 12000, Grade.WARNING),
        ([HEAD, node_record("dummy")], 16000, Grade.OK),
        ([node_record("dummy", CPUEfctv=26)], 10930, Grade.WARNING),
    ],
    ids=["its-formula", "the-1.x-formula", "by-share", "by-a-worker", "only-the-head-reserves", "cores"],
)
def test_doctor_warns_of_a_flavor_that_is_expected_to_offer_what_slurm_reserves(nodes, expected_mib, grade):
    records = list(read_node_records(b"".join(nodes), config()).values())

    assert check_reserved(records, ["head"], [Flavor("small", Resources(8, expected_mib), 16384)]).grade is grade
