.PHONY: lock-ray

# Ray has an environment of its own, because Shardline does not depend on it. Its Arrow and NumPy are those of dev.txt.
RAY := .tools/ray/bin/python

lock:: lock-ray

lock-ray:
	echo 'ray[data]' | $(LOCK) --constraint requirements/dev.txt - -o requirements/ray.txt

$(RAY): | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python .tools/ray
	$(UV) pip install --quiet --python .tools/ray --compile-bytecode --requirement requirements/ray.txt || (rm -r .tools/ray; false)
