.PHONY: benchmark-joins

FEAST := .tools/feast/bin/python

# Feast needs an older pandas.
$(FEAST): | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python .tools/feast
	$(UV) pip install --quiet --python .tools/feast feast==0.69.0 || (rm -r .tools/feast; false)

benchmark-joins: $(INSTALLED) | $(FEAST) ## Time and weigh joins of 10 million rows beside Polars and DuckDB, and a small one beside Feast
	$(BIN)/python benchmarks/joins.py --feast $(FEAST)
