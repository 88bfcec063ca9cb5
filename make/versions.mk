# The other Pythons, and the lowest versions that pyproject.toml allows. Each gets an environment under .tools.
OTHER_PYTHONS := 3.12 3.13
# What is run in each: `make test-python3.13 SUITE=test-slow`.
SUITE ?= test

.PHONY: test-pythons test-lowest lock-versions

test-pythons: $(addprefix test-python,$(OTHER_PYTHONS)) ## Run the tests on Python 3.12 and 3.13, which must be on the PATH

test-python%:
	$(MAKE) $(SUITE) PYTHON=python$* VENV=.tools/python$*

test-lowest: ## Run the tests with the lowest version that pyproject.toml allows of each dependency
	$(MAKE) $(SUITE) VENV=.tools/lowest PINS=requirements/lowest.txt TORCH_PIN=requirements/torch-lowest.txt

lock:: lock-versions

# Each list starts as a copy of dev.txt, so it differs from that only where it must.
lock-versions:
	for version in $(OTHER_PYTHONS); do \
		cp requirements/dev.txt requirements/python$$version.txt; \
		$(COMPILE) --python-version $$version $(DEVELOPMENT) -o requirements/python$$version.txt || exit; \
	done
	cp requirements/dev.txt requirements/lowest.txt
	$(BIN)/python requirements/lower_bounds.py | $(LOCK) $(DEVELOPMENT) --constraint - -o requirements/lowest.txt
	$(BIN)/python requirements/lower_bounds.py | grep '^torch==' > requirements/torch-lowest.txt
