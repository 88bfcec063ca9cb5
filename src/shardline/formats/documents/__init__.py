"""JSON and XML: records with no declared schema, flattened into columns."""
