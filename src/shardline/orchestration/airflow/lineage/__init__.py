"""A step's datasets, as OpenLineage names them: https://openlineage.io/docs/spec/naming.

Only the OpenLineage provider's listener causes this package to be imported. Nothing here opens a store or a database.
`paths` names files and artifacts, `tables` names the tables of databases and catalogs, and `events` puts them together.
"""
