"""Opening whichever kind of source the settings name, and reading all of it into Parquet."""
