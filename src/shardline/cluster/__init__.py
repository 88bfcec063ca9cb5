"""What launchers, orchestrators and `doctor` all need to know of Kubernetes."""
