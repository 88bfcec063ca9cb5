"""What is said to a database: its dialect, its columns, and the statements that select, count and hash rows."""
