"""What a plug-in is written against: one module here for each kind. None of them loads a data or model library."""

from shardline.errors import SettingError
from shardline.lazy import np, pa, pc
from shardline.spec.base import Problem, Section

__all__ = ["Problem", "Section", "SettingError", "np", "pa", "pc"]
