.PHONY: warehouse-demo test-mysql test-spark test-trino test-warehouses benchmark-databases lock-databases

warehouse-demo: $(CORE) pipelines/data/warehouse.duckdb ## Train on 90 days of a database, then ingest the next night
	$(BIN)/shardline run pipelines/warehouse.yaml
	$(BIN)/shardline run pipelines/warehouse.yaml --param start=2026-01-02 --param end=2026-04-02 --until ingest

pipelines/data/warehouse.duckdb: pipelines/warehouse_data.py | $(CORE)
	$(BIN)/python $< $@

test-mysql: $(INSTALLED) ## Run the database suite on MySQL, natively and over JDBC (needs Maven)
	SHARDLINE_TEST_DATABASE=mysql $(BIN)/pytest tests/databases

test-spark: $(INSTALLED) ## Run the database suite on Spark's Thrift server (450 MB to install)
	SHARDLINE_TEST_DATABASE=spark $(BIN)/pytest tests/databases

test-trino: $(INSTALLED) ## Run the database suite on Trino, natively and over JDBC (750 MB to install; needs Maven)
	SHARDLINE_TEST_DATABASE=trino $(BIN)/pytest tests/databases
	$(BIN)/pytest tests/long/test_trino.py

test-warehouses: $(INSTALLED) ## Read from emulators of BigQuery and Snowflake
	$(BIN)/pytest tests/long/test_bigquery.py tests/long/test_snowflake.py

benchmark-databases: $(INSTALLED) ## Time ingest from PostgreSQL beside a bare ADBC read, and weigh its memory
	PYTHONPATH=tests $(BIN)/python benchmarks/databases.py

lock:: lock-databases

lock-databases:
	$(LOCK_LIKE_DEV) pyproject.toml $(DATA_EXTRAS) requirements/image-databases.in \
		$(addprefix --extra ,bigquery delta iceberg jdbc snowflake sqlalchemy) \
		--excludes requirements/without-models.in -o requirements/image-databases.txt
