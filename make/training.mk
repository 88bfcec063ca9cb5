.PHONY: lock-training test-gpu test-models benchmark-training benchmark-models

# The peers have an environment of their own, because AutoGluon needs pandas 2. Its trees need no PyTorch.
AUTOGLUON := .tools/autogluon/bin/python
AUTOGLUON_PINS := 'autogluon.tabular[catboost,lightgbm,xgboost]==1.6.3' catboost==1.2.10 lightgbm==4.7.0 \
	'xgboost-cpu==3.2.0; platform_system != "Darwin"' pandas==2.3.3 scikit-learn==1.9.1

lock:: lock-training

lock-training:
	$(LOCK_LIKE_DEV) pyproject.toml requirements/torch.txt $(DATA_EXTRAS) $(addprefix --extra ,coreml gguf kubernetes torch) --excludes requirements/without-tensorflow.in -o requirements/image-torch.txt

test-gpu: $(INSTALLED) ## Train on this machine's GPUs; fails where there are none
	nvidia-smi --list-gpus
	$(BIN)/pytest tests/training/test_gpus.py

test-models: $(INSTALLED) ## Train in real processes: users' own models, two workers, 16 bits, warm starts
	$(BIN)/pytest tests/long/test_models.py tests/long/test_own_models.py

benchmark-training: $(INSTALLED) ## Time the loaders beside a bare read, and an epoch beside one from memory, on a GPU if there is one
	$(BIN)/python benchmarks/training.py $(OPTIONS)

$(AUTOGLUON): | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python .tools/autogluon
	$(UV) pip install --quiet --python .tools/autogluon $(AUTOGLUON_PINS) || (rm -r .tools/autogluon; false)

benchmark-models: $(INSTALLED) | $(AUTOGLUON) ## Score each model beside LightGBM, CatBoost and AutoGluon on the data sets in DATA=FOLDER
	$(BIN)/python benchmarks/models.py $(DATA) --peers-python $(AUTOGLUON) $(OPTIONS)
