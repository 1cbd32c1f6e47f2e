# Every target sets up what it needs under .build/.
PYTHON ?= python3
LOWEST_PYTHON ?= python3.10
DEMO := .build/demo
DEV := .build/dev
GENERATOR := .build/generator
LOWEST := .build/lowest
ENGINES := .build/engines
TOOLS := .build/tools
RELEASE := .build/release
# The commits whose schemas must keep working.
BASES ?= $(shell git log --format=%H -- proto)

# The tests start hundreds of processes, and each would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE
# More workers than cores, since many tests wait for a lease or a timeout.
SPREAD := --numprocesses 6 --dist load --maxschedchunk 1
ENGINE_TESTS := scripts/loopback-only.sh $(ENGINES)/env/bin/pytest --numprocesses 3 --dist loadgroup

.PHONY: engines tools demo test test-all demo-sglang test-engines test-releases sweep test-lowest test-install faults bench lint generate clean

demo: $(DEMO)/done
	@$(DEMO)/bin/python examples/demo.py

test: $(DEV)/done $(RELEASE)/done
	$(DEV)/bin/pytest $(SPREAD) -m 'not long'

test-all: $(DEV)/done $(RELEASE)/done
	$(DEV)/bin/pytest $(SPREAD) -rfEs

faults: $(DEV)/done
	$(DEV)/bin/python -m tests.faults.run $(ARGS)

tools: $(TOOLS)/done

engines: $(ENGINES)/done

demo-sglang: $(ENGINES)/done
	@$(ENGINES)/env/bin/python -m tests.engines.demo

test-engines: $(ENGINES)/done
	$(ENGINE_TESTS) tests/engines --timeout 600 -rfEs --durations 10

# RELEASES="sglang==VERSION vllm==VERSION" picks others than those in the manifest.
test-releases: $(ENGINES)/done
	$(if $(RELEASES),scripts/install-engines.sh $(ENGINES) $(RELEASES))
	EVERY_RELEASE=1 RELEASES="$(RELEASES)" $(ENGINE_TESTS) --timeout 600 --verbose \
	  tests/engines/boot_releases.py $(if $(RELEASES),,tests/engines/test_*.py)

sweep: $(ENGINES)/done
	SWEEP=all scripts/loopback-only.sh $(ENGINES)/env/bin/pytest tests/engines/test_sweep.py \
	  --timeout 1800 --numprocesses 2

bench: $(ENGINES)/done
	@scripts/loopback-only.sh $(ENGINES)/env/bin/python -m benchmarks $(ARGS)

test-lowest: $(LOWEST)/done $(RELEASE)/done
	$(LOWEST)/bin/pytest $(SPREAD) -m 'lowest or not long' --ignore tests/faults

test-install:
	PYTHON=$(PYTHON) scripts/check-install.sh

lint: $(DEV)/done $(GENERATOR)/done
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports
	$(DEV)/bin/buf lint
	$(DEV)/bin/buf format --diff --exit-code
	for base in $(BASES); do $(DEV)/bin/buf breaking --against .git#ref=$$base || exit; done
	rm -rf .build/generated && scripts/generate.sh $(GENERATOR) .build/generated
	diff -r -x __pycache__ .build/generated sdk/launchlink/wire/v1

generate: $(GENERATOR)/done
	scripts/generate.sh $(GENERATOR) sdk/launchlink/wire/v1
	version=$$(sed -n 's/^__version__ = "\(.*\)"/\1/p' sdk/launchlink/__init__.py) && \
	  sed -i -E "s/^(version|appVersion):.*/\1: $$version/" deploy/chart/Chart.yaml

clean:
	rm -rf .build

$(DEMO)/done: pyproject.toml
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/pip install --quiet -e .
	@touch $@

$(DEV)/done: pyproject.toml
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet -e '.[test,lint]'
	@touch $@

# Newer generators write code that refuses to load on the protobuf that engines pin.
$(GENERATOR)/done:
	$(PYTHON) -m venv $(GENERATOR)
	$(GENERATOR)/bin/pip install --quiet grpcio-tools==1.66.2 mypy-protobuf==3.6.0
	@touch $@

$(RELEASE)/done: scripts/install-release.sh | $(DEV)/done
	PYTHON=$(DEV)/bin/python scripts/install-release.sh $(RELEASE)
	@touch $@

$(TOOLS)/done: Makefile
	micromamba create --yes --quiet --prefix $(CURDIR)/$(TOOLS) -c conda-forge \
	  etcd grpcurl nginx kubernetes-server kubernetes-client kubernetes-helm
	@touch $@

$(LOWEST)/done: pyproject.toml
	$(LOWEST_PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install --quiet -e '.[test]' protobuf==5.29.6 grpcio==1.66.2 \
	  grpcio-health-checking==1.66.2 grpcio-reflection==1.66.2
	@touch $@

$(ENGINES)/done: pyproject.toml scripts/install-engines.sh tests/engines/releases.txt \
  $(wildcard tests/engines/requirements/*.txt)
	scripts/install-engines.sh $(ENGINES)
	@touch $@
