.PHONY: test-stores

test-stores: $(INSTALLED) ## Run the storage contract and the main job on S3, GCS, Azure, HDFS and SFTP (needs Go, Node, Java, Maven)
	$(BIN)/pytest tests/long/test_stores.py
