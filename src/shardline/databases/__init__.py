"""Databases and warehouses. A new driver is one module, and one row in `drivers`."""
