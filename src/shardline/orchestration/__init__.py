"""Running a pipeline's graph: in this process, on Kubeflow, or on Airflow. No step logic lives here."""
