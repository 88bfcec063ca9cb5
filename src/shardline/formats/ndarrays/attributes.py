"""The attributes in NetCDF and HDF5 files that readers and writers must agree on."""

SAMPLE_DIMENSION = "shardline_sample_dimension"
"""Of a file: its default for `source.sample_dimension`."""
ESCAPED_NAMES = "shardline_escaped_names"
"""Of a file: its datasets' names are percent-encoded, as one with a slash must be."""
TIME_TYPE = "shardline_type"
"""Of a variable that holds times: `date` or `timestamptz`."""

ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
"""How NetCDF-4 starts the `NAME` of a dimension scale that has no values."""

MESH_COORDINATES = ("node_coordinates", "edge_coordinates", "face_coordinates")
_OF_VALUES = ("_FillValue", "missing_value", "valid_min", "valid_max", "valid_range", "_Unsigned", "dtype")
_OF_UNITS = ("scale_factor", "add_offset", "units", "calendar")
_OF_GRIDS = ("coordinates", "bounds", "climatology", "grid_mapping", "cf_role", *MESH_COORDINATES)
MEANINGFUL = (*_OF_VALUES, *_OF_UNITS, *_OF_GRIDS, SAMPLE_DIMENSION, ESCAPED_NAMES, TIME_TYPE)
"""Those that change what is read."""

DEFAULT_FILLS: dict[str, float] = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.9692099683868690e36,
    "f8": 9.9692099683868690e36,
}
"""What NetCDF takes for the `_FillValue` of a variable that has none, by type. Bytes have too few values for one."""
