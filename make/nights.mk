.PHONY: benchmark-nights

benchmark-nights: $(INSTALLED) ## Compare the CPU of a night whose window has moved by a day with that of the first
	$(BIN)/python benchmarks/nights.py
