PYTHON ?= python3
VENV ?= .venv
BENCHMARK ?= ../shared/benchmark
SEEDS ?= 1-200
BIN = $(VENV)/bin
INSTALLED = $(VENV)/.installed
READY = $(VENV)/.ready
EVERYTHING = '.[dev,ec2,openstack,report]'
FAST_TESTS = tests/unit tests/scenarios tests/interface
LOWEST = .cache/lowest
RELEASE_1_0 = 90aa3515d650b0b8811378b60e2555dcaa2a1ed4
PYTEST = $(BIN)/pytest

.PHONY: demo test test-fast test-ansible test-slurm test-slurm-24.11 test-ec2 test-openstack test-swarm test-dq test-package \
	test-image test-upgrade test-lowest image agreement agreement-24.11 check bench soak mutants picture fuzz lock

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# The demo needs no extra and no tool, and imports too little of the rest for compiling it all to pay.
$(INSTALLED): pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock --editable .
	touch $@

$(READY): pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements.lock --editable $(EVERYTHING)
	touch $(INSTALLED) $@

demo: $(INSTALLED)
	$(BIN)/fleetkeeper demo

test: test-fast test-ansible test-slurm test-ec2 test-openstack test-swarm test-dq test-package test-image test-upgrade

test-fast: $(READY)
	$(PYTEST) -n auto $(FAST_TESTS)

# Each `>=` of pyproject.toml becomes `==`, so a floor that cannot be installed beside the others fails too.
$(LOWEST)/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -oE '[A-Za-z0-9._-]+>=[0-9.]+' $< | sed 's/>=/==/' > $(LOWEST)/floors.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/floors.txt --editable $(EVERYTHING)
	touch $@

test-lowest: $(LOWEST)/.ready
	$(LOWEST)/bin/pytest -n auto $(FAST_TESTS)

# Each folder of integration tests installs what it needs.
test-ansible test-slurm test-ec2 test-swarm test-dq test-package test-image: test-%: $(READY)
	tests/integration/$*/prepare
	$(PYTEST) $(SIDE_BY_SIDE) tests/integration/$*

# These mostly wait for daemons, and each has a rig of its own.
test-slurm test-slurm-24.11: SIDE_BY_SIDE = -n 3 --dist worksteal

# Release 1.0 comes from git's history, which a shallow clone or an export lacks.
test-upgrade: $(READY)
	@if git archive $(RELEASE_1_0) >/dev/null; then \
		tests/integration/upgrade/prepare $(RELEASE_1_0) && $(PYTEST) tests/integration/upgrade; \
	else \
		echo "NOT RUN: the upgrade test needs release 1.0, and git cannot give its commit $(RELEASE_1_0)."; \
	fi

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
	.cache/lock/bin/pip install --quiet --editable $(EVERYTHING)
	.cache/lock/bin/pip freeze --exclude-editable > requirements.lock
