"""Comparing new rows, their predictions and their labels with what a model was trained and tested on."""
