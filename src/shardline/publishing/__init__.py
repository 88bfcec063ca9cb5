"""Putting models where servers find them."""
