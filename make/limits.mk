.PHONY: benchmark-limits

benchmark-limits: $(INSTALLED) ## Refuse an input past each limit under caps on CPU and memory, and ingest wide tables beside pandas
	$(BIN)/python benchmarks/limits.py
