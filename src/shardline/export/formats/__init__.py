"""The built-in export formats. Each imports its library only when it runs."""
