.PHONY: benchmark-predict

benchmark-predict: $(INSTALLED) ## Time `shardline predict` on a million rows beside ONNX Runtime alone
	$(BIN)/python benchmarks/predict.py
