"""Networks in PyTorch. The built-in ones have the layers and the initial distributions of the Keras ones."""
