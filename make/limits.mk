.PHONY: benchmark-limits benchmark-memory benchmark-driver

benchmark-limits: $(INSTALLED) ## Refuse an input past each limit under caps on CPU and memory, and ingest wide tables beside pandas
	$(BIN)/python benchmarks/limits.py

benchmark-memory: $(INSTALLED) ## Set the peak memory of training trees beside its estimate
	$(BIN)/python benchmarks/memory.py

benchmark-driver: $(INSTALLED) ## Measure the driver's share of ingest, validate and transform at 3,000 and 30,000 partitions
	$(BIN)/python benchmarks/driver.py
