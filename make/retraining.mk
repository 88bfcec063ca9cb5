.PHONY: test-retraining

test-retraining: $(INSTALLED) ## Run the DAG that retrains on drift under Airflow, over several days
	$(BIN)/pytest tests/long/test_retraining.py
