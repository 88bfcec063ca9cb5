"""Made-up tables, on which the examples of the manual run."""
