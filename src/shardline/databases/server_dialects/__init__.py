"""The databases that only JDBC or SQLAlchemy reaches: a module and an entry point for each."""
