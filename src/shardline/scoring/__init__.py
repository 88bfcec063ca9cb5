"""Making a batch mean what the same rows meant in training, and saying where it differs from them."""
