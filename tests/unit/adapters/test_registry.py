"""A new provider is one folder and one line: shown on a copy of the source, through the real command line."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from adapters.settings.kinds import ADAPTERS
from adapters.telemetry.recorder import Recorder
from adapters.telemetry.samples import SampleFiles
from tests.support.dq.folder import DqFolder
from tests.support.publications import publication

ROOT = Path(__file__).parents[3]
LINE = '        "acme": "adapters.acme.adapter:AcmeAdapter",\n'
ADAPTER = '''
import os
from contextlib import asynccontextmanager
from typing import Literal

from adapters._shared.adapter import Evidence, ProviderAdapter, ProviderPorts, Question
from adapters._shared.findings import Finding, Grade
from controller.model.cloud import CloudView, Flavor
from controller.model.resources import Resources
from controller.model.section import Section
from controller.model.units import Interval


class AcmeSettings(Section):
    kind: Literal["acme"] = "acme"
    """Machines from Acme."""
    zone: str
    """Where Acme puts the workers."""
    poll_interval: Interval = 30
    """How often Acme is asked."""


class Acme:
    repeats_launches = False

    def __init__(self, zone):
        self.flavor = Flavor(f"anvil-{zone}", Resources(4, 8000), ram_mib=8192, price=3)

    async def observe(self):
        return CloudView((), (self.flavor,))


class AcmeAdapter(AcmeSettings, ProviderAdapter):
    currency = "doubloons"

    @classmethod
    def detect(cls, context):
        return Evidence.EXPLICIT if "ACME_ZONE" in os.environ else Evidence.NONE

    @classmethod
    def questions(cls, context):
        yield Question("provider.zone", os.environ.get("ACME_ZONE"), "Acme's zone")

    @asynccontextmanager
    async def open(self, state_dir, playbook_dir):
        yield ProviderPorts(Acme(self.zone))

    async def diagnose(self, state_dir, playbook_dir):
        return [Finding("acme_zone", Grade.OK, f"Acme has the zone {self.zone}.")]
'''


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    copy = tmp_path_factory.mktemp("source")
    for package in ("controller", "adapters"):
        shutil.copytree(ROOT / package, copy / package)
    shutil.copy(ROOT / "pyproject.toml", copy)
    (folder := copy / "adapters/acme").mkdir()
    (folder / "__init__.py").touch()
    (folder / "adapter.py").write_text(ADAPTER)
    table = copy / "adapters/registry.py"
    table.write_text(table.read_text().replace('        "ec2":', f'{LINE}        "ec2":'))
    return copy


@pytest.fixture
def python(source, tmp_path):
    """Runs Python on the copy, in an empty folder and with none of this machine's settings or programs."""
    environment = {
        "PYTHONPATH": os.pathsep.join([str(source), str(ROOT)]),
        "PATH": str(tmp_path / "bin"),
        "HOME": str(tmp_path),
        "MPLCONFIGDIR": os.environ.get("MPLCONFIGDIR", str(Path.home() / ".cache" / "matplotlib")),
        "COLUMNS": "200",
        "ACME_ZONE": "north",
    }

    def run(script, *arguments, cwd=tmp_path):
        command = [sys.executable, "-c", script, *arguments]
        return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture
def fleetkeeper(python):
    return lambda *words: python("from adapters.cli.main import main; main()", "--config", "fleetkeeper.yaml", *words)


@pytest.fixture
def initialised(fleetkeeper, tmp_path):
    """With dq as the scheduler, which needs only a folder. No host is probed, since there is no ssh on the PATH."""
    dq = {"folder": DqFolder(tmp_path / "dq").path, "host_prefix": "worker", "new_hosts": "1-2"}
    given = [f"scheduler.{key}={value}" for key, value in dq.items()] + ["policy.min_workers=1"]
    outcome = fleetkeeper("init", "--scheduler", "dq", *(f"--set={pair}" for pair in given))
    assert outcome.returncode == 0, outcome.stderr
    return outcome


def test_every_kind_in_the_table_is_the_kind_of_its_class():
    for kinds in ADAPTERS.values():
        assert list(kinds) == [adapter.model_fields["kind"].default for adapter in kinds.values()]


def test_a_new_provider_is_detected_checked_listed_and_planned_for(initialised, fleetkeeper):
    assert "provider.kind: acme\nprovider.zone: north\nconfigurator.kind: none\n" in initialised.stdout
    findings = json.loads(fleetkeeper("doctor", "--json").stdout)["findings"]
    assert {each["check"]: each["detail"] for each in findings}["acme_zone"] == "Acme has the zone north."
    assert [flavor["name"] for flavor in json.loads(fleetkeeper("flavors", "--json").stdout)] == ["anvil-north"]
    assert json.loads(fleetkeeper("plan", "--json").stdout)["launch"] == [
        {"pool": "default", "flavor": "anvil-north", "count": 1}
    ]


def test_a_report_is_in_the_new_providers_currency(initialised, fleetkeeper, tmp_path):
    (state := tmp_path / "state").mkdir()
    recorder = Recorder(SampleFiles(state, keep=3600).add)
    for ago in (60, 30, 0):
        recorder.publish(publication(time.time() - ago))
    recorder.flush()
    outcome = fleetkeeper("report", "--output", "report.html")
    assert outcome.returncode == 0, outcome.stderr
    assert "doubloons" in (tmp_path / "report.html").read_text()


def test_a_provider_without_an_inventory_cannot_have_a_playbook(fleetkeeper, tmp_path):
    (tmp_path / "fleetkeeper.yaml").write_text("provider: {kind: acme, zone: x}\nconfigurator:\n  kind: ansible\n")
    outcome = fleetkeeper("flavors")
    assert (outcome.returncode, outcome.stderr.splitlines()) == (
        2,
        [
            "fleetkeeper.yaml, line 3: configurator.kind is wrong.",
            "Write none: the provider acme has no inventory to give a playbook.",
        ],
    )


def test_such_a_provider_needs_no_configurator_section(fleetkeeper, tmp_path):
    (tmp_path / "fleetkeeper.yaml").write_text("provider: {kind: acme, zone: x}\n")
    assert [flavor["name"] for flavor in json.loads(fleetkeeper("flavors", "--json").stdout)] == ["anvil-x"]


def test_the_help_and_the_reference_list_the_new_provider(fleetkeeper, python):
    assert "portal, acme, " in fleetkeeper("init", "--help").stdout
    page = python("from tests.interface.reference import settings_page; print(*settings_page())").stdout
    assert "## `provider` with `kind: acme`" in page
    assert "| `zone` | text | required | Where Acme puts the workers. |" in page


@pytest.mark.parametrize(
    ("module", "imported", "allowed"),
    [
        ("acme.extra", "_shared.files", True),
        ("acme.extra", "_shared.output", False),
        ("acme.extra", "ec2.settings", False),
        ("acme.extra", "settings.document", False),
        ("_shared.extra", "acme.adapter", False),
    ],
)
def test_the_import_rules_cover_the_new_provider(source, python, module, imported, allowed):
    file = source / "adapters" / f"{module.replace('.', '/')}.py"
    file.write_text(f"import adapters.{imported}\n")
    try:
        outcome = python("from importlinter.cli import lint_imports; exit(lint_imports(no_cache=True))", cwd=source)
    finally:
        file.unlink()
    assert (outcome.returncode == 0, f"adapters.{module} ->" not in outcome.stdout) == (allowed, allowed)


def test_the_help_imports_no_adapter(python):
    script = "import sys\nfrom adapters.cli.main import main\ntry: main(['init', '-h'])\nfinally: print(*sys.modules)"
    assert not [name for name in python(script).stdout.split() if name.endswith(".adapter")]


def test_the_settings_import_no_adapters_libraries(python):
    loaded = python("import sys, adapters.settings.loading; print(*sys.modules)").stdout.split()
    assert "adapters.ec2.adapter" in loaded
    assert {"anyio", "boto3", "botocore", "httpx", "openstack"}.isdisjoint(loaded)
