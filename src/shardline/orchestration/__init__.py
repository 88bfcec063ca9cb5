"""Running the table of steps: in this process, on Kubeflow, or on Airflow. No step logic lives here."""
