.PHONY: test-stores benchmark-stored-bytes

test-stores: $(INSTALLED) ## Run the storage contract and the main job on S3, GCS, Azure, HDFS and SFTP (needs Go, Node, Java, Maven)
	$(BIN)/pytest tests/long/test_stores.py

benchmark-stored-bytes: $(INSTALLED) ## Weigh what ingest stores over a week of nights, on a disk and on MinIO
	PYTHONPATH=tests $(BIN)/python benchmarks/stored_bytes.py
