.PHONY: lock-training test-gpu test-models benchmark-training benchmark-models

lock:: lock-training

lock-training:
	$(LOCK_LIKE_DEV) pyproject.toml requirements/torch.txt $(DATA_EXTRAS) --extra kubernetes --extra torch --excludes requirements/without-tensorflow.in -o requirements/image-torch.txt

test-gpu: $(INSTALLED) ## Train on this machine's GPUs; fails where there are none
	nvidia-smi --list-gpus
	$(BIN)/pytest tests/training/test_gpus.py

test-models: $(INSTALLED) ## Train in real processes: users' own models, two workers, 16 bits, warm starts
	$(BIN)/pytest tests/long/test_models.py tests/long/test_own_models.py

benchmark-training: $(INSTALLED) ## Time the loaders beside a bare read, and an epoch beside one from memory
	$(BIN)/python benchmarks/training.py

benchmark-models: $(INSTALLED) ## Score each model beside LightGBM on the data sets in DATA=FOLDER
	$(BIN)/python benchmarks/models.py $(DATA)
