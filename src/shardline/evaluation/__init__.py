"""Measuring an exported model on raw rows."""
