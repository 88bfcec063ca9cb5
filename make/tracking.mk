.PHONY: test-mlflow

test-mlflow: $(INSTALLED) ## Run a DAG under Airflow with an MLflow server, and serve its model with MLflow
	$(PYTEST) tests/long/test_mlflow.py
