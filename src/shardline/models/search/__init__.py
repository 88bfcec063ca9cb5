"""Trying many settings of a model within a budget.

A family describes what to try as an `objective.Objective`, and `engine.search` runs the trials. `tuning.py` is the
objective behind `train.search`, which suits any family.
"""
