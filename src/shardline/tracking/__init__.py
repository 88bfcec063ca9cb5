"""Copying runs and published versions to MLflow.

The run's journal and the model repository are the record, and MLflow is a copy of them. Each update brings that copy
up to date from the record, so it may be repeated, made by any step's process, or left to a later run.
"""
