"""Which files a source names, with compression and archives seen through.

| job | modules |
| --- | --- |
| from a URI to files | `listing`, and below it `walking` |
| one file's bytes | `file`, `compression`, `damage` |
| one file's text | `decoding` |
"""
