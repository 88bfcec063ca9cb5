"""Joining a plan to a network in each model format, proving that the result matches, and running it."""
