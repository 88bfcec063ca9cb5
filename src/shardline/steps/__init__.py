"""The steps. `table` lists them without importing any, and `execution` runs one."""
