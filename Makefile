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

.PHONY: engines tools demo test demo-sglang test-engines test-releases sweep test-lowest test-install faults bench lint generate clean

demo: $(DEMO)/done
	@$(DEMO)/bin/python examples/demo.py

test: $(DEV)/done $(RELEASE)/done
	$(DEV)/bin/pytest --numprocesses 3

faults: $(DEV)/done
	$(DEV)/bin/python -m tests.faults.run $(ARGS)

tools: $(TOOLS)/done

engines: $(ENGINES)/done

demo-sglang: $(ENGINES)/done
	@$(ENGINES)/env/bin/python -m tests.engines.demo

test-engines: $(ENGINES)/done
	scripts/loopback-only.sh $(ENGINES)/env/bin/pytest tests/engines --timeout 600 \
	  --numprocesses 2 --dist loadfile --durations 10

ON_EVERY_RELEASE := tests/engines/test_streams.py tests/engines/test_plan_hardware.py

# RELEASES="sglang==VERSION vllm==VERSION" picks others than those in the manifest.
test-releases: $(ENGINES)/done
	$(if $(RELEASES),scripts/install-engines.sh $(ENGINES) $(RELEASES))
	EVERY_RELEASE=1 RELEASES="$(RELEASES)" scripts/loopback-only.sh $(ENGINES)/env/bin/pytest \
	  tests/engines/boot_releases.py $(if $(RELEASES),,$(ON_EVERY_RELEASE)) \
	  --timeout 600 --numprocesses 2 --verbose

sweep: $(ENGINES)/done
	SWEEP=all scripts/loopback-only.sh $(ENGINES)/env/bin/pytest tests/engines/test_sweep.py \
	  --timeout 1800 --numprocesses 2

bench: $(ENGINES)/done
	@PYTHONDONTWRITEBYTECODE= scripts/loopback-only.sh $(ENGINES)/env/bin/python -m benchmarks $(ARGS)

test-lowest: $(LOWEST)/done $(RELEASE)/done
	$(LOWEST)/bin/pytest --numprocesses 3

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

$(RELEASE)/done: | $(DEV)/done
	PYTHON=$(DEV)/bin/python scripts/install-release.sh $(RELEASE)
	@touch $@

$(TOOLS)/done: Makefile
	micromamba create --yes --quiet --prefix $(CURDIR)/$(TOOLS) -c conda-forge \
	  etcd grpcurl kubernetes-server kubernetes-client kubernetes-helm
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
