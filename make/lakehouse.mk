.PHONY: test-lakehouse benchmark-lakehouse

test-lakehouse: $(INSTALLED) ## Read Delta Lake and Iceberg tables that a real Spark wrote (500 MB to install)
	$(BIN)/pytest tests/long/test_lakehouse.py

benchmark-lakehouse: $(INSTALLED) ## Weigh and time ingest from Delta Lake and Iceberg, beside their libraries' own scan
	$(BIN)/python benchmarks/lakehouse.py
