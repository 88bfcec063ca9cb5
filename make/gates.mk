.PHONY: benchmark-gates

EVIDENTLY := .tools/evidently/bin/python
SEED ?= 1

# Evidently does not import with pandas 3.1.
$(EVIDENTLY): | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python .tools/evidently
	$(UV) pip install --quiet --python .tools/evidently evidently==0.7.23 pandas==2.3.3 pyarrow || (rm -r .tools/evidently; false)

benchmark-gates: $(INSTALLED) pipelines/data/flights.csv.zip | $(EVIDENTLY) ## Count false stops and caught faults beside Evidently; DATA=FOLDER adds data sets
	$(BIN)/python benchmarks/gates.py $(DATA) --seed $(SEED) --evidently $(EVIDENTLY)
