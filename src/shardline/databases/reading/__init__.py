"""Reading a table or query of any database, such that no row is lost or changed unnoticed."""
