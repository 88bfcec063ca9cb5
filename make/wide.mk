.PHONY: benchmark-wide

benchmark-wide: $(INSTALLED) ## Run 2,000 columns through export, beside 200 columns with as many cells
	$(BIN)/python benchmarks/wide.py
