"""Which files a source names, with compression and archives seen through."""
