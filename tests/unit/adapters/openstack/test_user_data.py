import base64

import pytest

from adapters.openstack.user_data import fill_in, may_hold_munge_key, read_user_data
from controller.model.cloud import Flavor
from controller.model.errors import Misconfigured
from controller.model.resources import Resources
from tests.support.rig import CHECKOUT

KEY = bytes(range(128))


def flavor(name="small"):
    return Flavor(name, Resources(2.0, 3768, 1), 4096)


def test_our_variables_are_filled_in_and_all_other_text_stays():
    others = "$$ $name ${OTHER} ${NAME} ${name:-x} ${ name} {name} %s \\1 $ ü\t\n"

    filled = fill_in(f"${{name}} ${{cpus}} ${{memory_mib}} ${{gpus}} ${{flavor}} {others}", "w-1", flavor())

    assert filled == f"w-1 2 3768 1 small {others}"


@pytest.mark.parametrize(
    ("name", "word"),
    [("de.NBI large + ephemeral", "de.NBI_large_ephemeral"), ("a$(b)`c`;'d\"\n{{e}}${name}", "a_b_c_d_e_name_")],
)
def test_a_flavors_name_becomes_one_plain_word(name, word):
    assert fill_in("${flavor}", "w-1", flavor(name)) == word


def test_a_file_from_windows_becomes_a_script_that_runs_and_another_encoding_is_named(tmp_path):
    (file := tmp_path / "join.sh").write_text("#!/bin/sh\ntrue\n", encoding="utf-8-sig", newline="\r\n")
    assert read_user_data(file) == "#!/bin/sh\ntrue\n"

    file.write_text("#!/bin/sh\n", encoding="utf-16")
    with pytest.raises(Misconfigured, match="not UTF-8"):
        read_user_data(file)


@pytest.mark.parametrize(
    "text",
    [
        f"MUNGE_KEY={base64.b64encode(KEY).decode()}",
        f"key={KEY.hex()}\nsystemctl restart munge",
        "printf %s hunter2 >/etc/munge/munge.key",
        "base64 -d > /etc/munge/munge.key <<END\n",
        "write_files:\n  - path: /etc/munge/munge.key\n    content: hunter2",
    ],
)
def test_user_data_that_holds_the_munge_key_is_suspected(text):
    assert may_hold_munge_key(text)


@pytest.mark.parametrize(
    "text",
    [
        (CHECKOUT / "deploy/examples/openstack/join.sh").read_text(),
        "cp /mnt/secrets/munge.key /etc/munge/munge.key\nchown munge /etc/munge/munge.key",
        f"systemctl start munge\necho 'ssh-ed25519 {base64.b64encode(KEY).decode()}' >> authorized_keys",
    ],
    ids=["example", "copy", "ssh"],
)
def test_user_data_that_only_speaks_of_munge_is_not(text):
    assert not may_hold_munge_key(text)
