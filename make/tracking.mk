.PHONY: test-mlflow

test-mlflow: $(INSTALLED) ## Run a DAG under Airflow with an MLflow server, serve its model with MLflow, and log in to a server
	$(PYTEST) tests/long/test_mlflow.py
