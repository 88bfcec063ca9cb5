.PHONY: test-lakehouse benchmark-lakehouse

test-lakehouse: $(INSTALLED) ## Read Delta Lake and Iceberg tables that Spark wrote, and in each store (needs Java, Maven, Node)
	$(BIN)/pytest tests/long/test_lakehouse.py tests/long/test_lakehouse_use.py

benchmark-lakehouse: $(INSTALLED) ## Weigh and time ingest from Delta Lake and Iceberg, beside their libraries' own scan
	$(BIN)/python benchmarks/lakehouse.py
