"""Contract suites, which a plug-in's own tests subclass."""
