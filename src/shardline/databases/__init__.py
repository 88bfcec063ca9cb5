"""Databases and warehouses as sources.

Each database has a folder named after it, whose `Database` class an entry point in `shardline.databases` names.
`server_dialects` holds the databases that only JDBC or SQLAlchemy reaches. All of them share the rest:

- `base`: what a database is, and which one reads a URL.
- `sql`: columns and their types, and the statements that are built around a user's table or query.
- `connections`: what a driver implements, and what drivers of one family have in common.
- `reading`: the source, which plans partitions, reads them from one snapshot, and counts and decodes their rows.
"""
