"""The pipeline file, as pydantic models. Nothing here loads a data or model library."""
