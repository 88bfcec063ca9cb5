"""Delta Lake and Iceberg tables.

The makers' libraries say what a version holds: its columns, data files and deletes. One reader then reads the files
of both formats. The libraries' own scans would not do: deltalake's cannot read one file or keep an order, and
pyiceberg's holds whole files in memory.

`delta` and `iceberg` each turn a version into a `Snapshot`. `tables` chooses between them, and `source`
reads the result.
"""
