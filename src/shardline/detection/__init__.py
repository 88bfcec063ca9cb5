"""Guessing how a source is written, for the settings that were left out."""
