"""Profiling the data, and comparing it with that of the published model."""
