"""DuckDB, as `derive` and `where` use it: a sealed connection, syntax trees, and what can be told from them."""
