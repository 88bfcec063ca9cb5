"""DuckDB, as `derive` and `where` use it: a sealed connection, syntax trees, and the columns that they name."""
