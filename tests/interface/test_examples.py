import pytest

from tests.interface.examples import faults_in
from tests.interface.surface import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_and_links_of_a_page_work(page):
    assert faults_in(page) == []


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("```yaml\npolicy:\n  max_worker: 3\n```", "max_worker"),
        ("```yaml\npolcy:\n  max_workers: 3\n```", "polcy"),
        ("```yaml\nprovider:\n  kind: ec2\n```", "provider."),
        ("Set `policy.idle_time`.", "policy.idle_time"),
        ("    fleetkeeper stat", "stat"),
        ("    fleetkeeper estimate", "Missing argument"),
        ("    fleetkeeper -c x.yaml workers keep w1 \\\n      --for ever", "ever"),
        ("```sh\ncd x && A=b .venv/bin/fleetkeeper plan --jsn | jq .\n```", "--jsn"),
        ("    docker compose run --rm fleetkeeper setup", "setup"),
        ("| a |\n|---|\n| `fleetkeeper workers delete` |", "delete"),
        ("Run `stop --immediately`.", "--immediately"),
        ("Run `autoscaling -nothing`.", "no such flag"),
        ("    autoscaling -sus large", "other arguments"),
        ("Run `make test-nothing`.", "test-nothing"),
        ("[gone](gone.md)", "no such file"),
        ("![gone](gone.png)", "no such file"),
        ("# Here\n\n[there](#there)", "no such heading"),
    ],
)
def test_a_stale_example_is_found(tmp_path, text, named):
    page = tmp_path / "page.md"
    page.write_text(text)
    (fault,) = faults_in(page)
    assert named in fault
