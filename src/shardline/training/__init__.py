"""Models, the training loop, and the launching of its workers."""
