.PHONY: arrays-demo test-arrays benchmark-formats

arrays-demo: $(CORE) pipelines/data/soundings ## Train and export a model of storms from a folder of NetCDF files
	$(BIN)/shardline run pipelines/soundings.yaml

pipelines/data/soundings: pipelines/soundings_data.py | $(CORE)
	$(BIN)/python $< $@
	touch $@

test-arrays: $(INSTALLED) ## Run that example, and score raw NetCDF values with both of its exports
	$(BIN)/pytest tests/long/test_arrays_example.py

benchmark-formats: $(INSTALLED) ## Time an epoch's read in each shard format and size, beside tf.data over xarray
	$(BIN)/python benchmarks/formats.py
