.PHONY: benchmark-text

benchmark-text: $(INSTALLED) ## Score init's file beside scikit-learn's TF-IDF on each CSV (text, label) in DATA=FOLDER
	$(BIN)/python benchmarks/text.py $(DATA)
