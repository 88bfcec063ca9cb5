.PHONY: benchmark-monitor

benchmark-monitor: $(INSTALLED) pipelines/data/flights.csv.zip ## Count monitor's false alarms and caught faults; DATA=FOLDER adds data sets
	$(BIN)/python benchmarks/monitoring.py $(DATA)
