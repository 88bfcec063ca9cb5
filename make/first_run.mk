.PHONY: benchmark-first-run

benchmark-first-run: $(INSTALLED) ## Set `init` and a whole run on 7,000 rows beside `import tensorflow`
	$(BIN)/python benchmarks/first_run.py
