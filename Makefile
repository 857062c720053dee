# Each target makes its own environment. All it needs is Python 3.11 or later, make and git.
# Pass options with ARGS, as in: make demo ARGS="--model PROVIDER:ID"

IS_RECENT := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$p -c '$(IS_RECENT)' 2>/dev/null && echo $$p && break; done)

DEMO := .venv-demo
WEB := .venv-web
DEV := .venv
# Tests start many processes, and each would otherwise compile the package again.
IN_DEV := PYTHONDONTWRITEBYTECODE= PATH="$(CURDIR)/$(DEV)/bin:$$PATH"
ENGINE_TESTS := $(addprefix tests/,conversations core debugging drawing evaluation graph library members)

.PHONY: help demo demo-web test test-fast lint docs docs-serve test-real test-live test-crash bench constraints clean

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1	/p' Makefile | expand -t 14

demo: $(DEMO)/installed ## Run a team that pauses for a refund, with no key
	@$(DEMO)/bin/teamgraph demo $(ARGS)
	@echo "To type those commands, first run: . $(DEMO)/bin/activate"

demo-web: $(WEB)/installed ## The same in a browser
	@$(WEB)/bin/teamgraph demo --web $(ARGS)

test: lint docs ## Check the code, build the site, and run the tests on all cores
	$(IN_DEV) python -m pytest -n auto --dist worksteal -rfEs $(ARGS)

test-fast: $(DEV)/installed ## Check style, and run one case of each engine test, in under a minute
	$(IN_DEV) ruff check
	$(IN_DEV) ruff format --check
	$(IN_DEV) python -m pytest -n auto --dist worksteal --fast $(ENGINE_TESTS) $(ARGS)

lint: $(DEV)/installed ## Check style, types and layers
	$(IN_DEV) ruff check
	$(IN_DEV) ruff format --check
	$(IN_DEV) mypy
	$(IN_DEV) lint-imports

docs: $(DEV)/installed ## Build the manual as a site, in build/site; a warning fails it
	$(IN_DEV) python scripts/build_site.py

docs-serve: docs ## Build it, and serve it at http://127.0.0.1:8001
	$(IN_DEV) python -m http.server --bind 127.0.0.1 --directory build/site 8001

test-real: $(DEV)/installed ## Test against llama.cpp and Ollama, with a small model
	$(IN_DEV) sh tests/real/run.sh $(ARGS)

test-live: $(DEV)/installed ## Try a current model of each provider whose key is set
	$(IN_DEV) python tests/real/live.py $(ARGS)

test-crash: $(DEV)/installed ## Kill a run at every point where it writes
	$(IN_DEV) TEAMGRAPH_ALL_CRASHES=1 python -m pytest -n auto tests/durability/test_crashes.py $(ARGS)

bench: $(DEV)/installed ## Measure teamgraph beside other frameworks
	$(IN_DEV) python benchmarks/compare.py $(ARGS)
	$(IN_DEV) python benchmarks/tokens.py

constraints: $(DEV)/bin/uv ## Pin the versions that pyproject.toml needs; ARGS=--upgrade moves them
	$(IN_DEV) uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)
	@# LangGraph's server has an environment of its own. Only the pins that differ are kept.
	mkdir -p .cache && cp constraints.txt .cache/server.txt
	echo 'langgraph-cli[inmem]' | $(IN_DEV) uv pip compile pyproject.toml - --extra anthropic --extra postgres --universal --python-version 3.11 --no-header --no-annotate --quiet --output-file .cache/server.txt
	grep -vxFf constraints.txt .cache/server.txt > tests/support/langgraph_server.txt

clean: ## Remove the environments and caches
	rm -rf $(DEMO) $(WEB) $(DEV) build .cache .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(DEMO)/bin/pip $(WEB)/bin/pip $(DEV)/bin/pip: %/bin/pip:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or later is needed. Name it: make PYTHON=..." >&2; exit 1; }
	$(PYTHON) -m venv $*

# Not from the pins, which may be the very thing that needs mending.
$(DEV)/bin/uv: | $(DEV)/bin/pip
	$(DEV)/bin/python -m pip install --quiet uv

$(DEMO)/installed: WANTED := .
$(WEB)/installed: WANTED := .[draw,web]
$(DEV)/installed: WANTED := .[all,dev]
$(DEV)/installed: FLAGS := --no-compile
$(DEMO)/installed $(WEB)/installed $(DEV)/installed: %/installed: pyproject.toml constraints.txt | %/bin/pip
	@echo "Installing $(WANTED) into $*. The first time takes a minute or two."
	@$*/bin/python -m pip install --quiet --disable-pip-version-check $(FLAGS) --constraint constraints.txt --editable "$(WANTED)"
	@touch $@
