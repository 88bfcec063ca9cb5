"""The keys of `source` that files of arrays have."""

from typing import Annotated

from pydantic import Field

from shardline.spec.base import Texts
from shardline.spec.text import EncodingSettings, NamingSettings


class NpySettings(NamingSettings, EncodingSettings):
    """For an npy file."""


class NpzSettings(NpySettings):
    """For a file of several arrays."""

    variables: Annotated[Texts, Field(min_length=1)] | None = None
    """The arrays to read from NetCDF, HDF5 or npz. Their coordinates come with them."""


class DimensionSettings(NpzSettings):
    """For NetCDF and HDF5."""

    sample_dimension: Texts | None = None
    """The NetCDF dimension, or several, along which rows lie. A variable's other dimensions form a tensor.
    With `[]` a file is one row. By default a row is a grid cell."""
