"""Writing and loading training data. Nothing here needs TensorFlow."""
