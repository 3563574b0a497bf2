PYTHON ?= python3
VENV ?= .venv
BENCHMARK ?= ../shared/benchmark
SEEDS ?= 1-200
BIN = $(VENV)/bin
READY = $(VENV)/.ready
PYTEST = $(BIN)/pytest

.PHONY: demo test test-fast test-ansible test-slurm test-slurm-24.11 test-ec2 test-openstack test-swarm test-dq test-package \
	test-image image agreement agreement-24.11 check bench soak mutants picture fuzz lock

$(READY): pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev,ec2,openstack,report]'
	touch $@

demo: $(READY)
	$(BIN)/fleetkeeper demo

test: test-fast test-ansible test-slurm test-ec2 test-openstack test-swarm test-dq test-package test-image

test-fast: $(READY)
	$(PYTEST) -n auto tests/unit tests/scenarios tests/interface

# Each folder of integration tests installs what it needs.
test-ansible test-slurm test-ec2 test-swarm test-dq test-package test-image: test-%: $(READY)
	tests/integration/$*/prepare
	$(PYTEST) $(SIDE_BY_SIDE) tests/integration/$*

# These mostly wait for daemons, and each has a rig of its own.
test-slurm test-slurm-24.11: SIDE_BY_SIDE = -n 3 --dist worksteal

# These share one OpenStack, in which each test has a project of its own.
test-openstack: $(READY)
	tests/integration/openstack/prepare
	$(BIN)/python -m tests.support.openstack $(PYTEST) -n 3 --dist worksteal tests/integration/openstack

test-slurm-24.11: $(READY)
	tests/integration/slurm/prepare-24.11
	RIG_SYSROOT=$(CURDIR)/.cache/slurm-24.11 $(PYTEST) $(SIDE_BY_SIDE) \
		$(wildcard tests/integration/slurm/test_adapter*.py tests/integration/slurm/test_fleet*.py)

# SEEDS=17 prints that whole case. Lists and ranges work too: SEEDS=3,8,20-29.
agreement: $(READY)
	tests/integration/slurm/prepare
	$(BIN)/python -m tests.agreement '$(SEEDS)'

agreement-24.11: $(READY)
	tests/integration/slurm/prepare-24.11
	RIG_SYSROOT=$(CURDIR)/.cache/slurm-24.11 $(BIN)/python -m tests.agreement '$(SEEDS)'

image:
	deploy/build-image

# Every part runs, also after one has missed its target.
bench: $(READY)
	tests/integration/slurm/prepare
	tests/integration/openstack/prepare
	status=0; \
	$(BIN)/python -m tests.benchmarks.passes || status=1; \
	$(BIN)/python -m tests.benchmarks.reaction || status=1; \
	$(BIN)/python -m tests.benchmarks.first_job || status=1; \
	$(BIN)/python -m tests.benchmarks.replays $(BENCHMARK) || status=1; \
	$(BIN)/python -m tests.benchmarks.workloads $(BENCHMARK) || status=1; \
	$(BIN)/python -m tests.benchmarks.spot $(BENCHMARK) || status=1; \
	$(BIN)/python -m tests.benchmarks.estimates $(BENCHMARK) || status=1; \
	exit $$status

soak: $(READY)
	$(BIN)/python -m tests.benchmarks.soak

mutants: $(READY)
	tests/integration/slurm/prepare
	$(BIN)/python -m tests.mutants

picture: $(READY)
	$(BIN)/python -m tests.support.picture docs/report.png

fuzz: $(READY)
	tests/fuzz/run

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.interface.reference --check

lock:
	$(PYTHON) -m venv --clear .cache/lock
	.cache/lock/bin/pip install --quiet --editable '.[dev,ec2,openstack,report]'
	.cache/lock/bin/pip freeze --exclude-editable > requirements.lock
