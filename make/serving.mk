.PHONY: benchmark-serving

MLSERVER := .tools/mlserver/bin/mlserver

# MLServer needs an older FastAPI. It gets our ONNX Runtime, and the same parser of HTTP.
$(MLSERVER): | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python .tools/mlserver
	$(UV) pip install --quiet --python .tools/mlserver mlserver==1.7.1 httptools $(shell grep '^onnxruntime==' $(PINS)) \
		|| (rm -r .tools/mlserver; false)

benchmark-serving: $(INSTALLED) $(FLIGHTS) | $(MLSERVER) ## Load `shardline serve` beside MLServer and a bare call of ONNX Runtime (needs wrk)
	$(BIN)/python benchmarks/serving.py --mlserver $(MLSERVER)
