"""File formats, a folder each, with its settings, its reader and its writer. Entry points list them.

| module | job |
| --- | --- |
| `base`, `rows` | what a format is, and what passes between it and Shardline |
| `streamed` | the source of a format that has only a `read` method |
| `file_source`, `typed_files`, `detected_files` | the bases of sources that divide a file among several tasks |
| `joining` | reading small files as one |
| `type_narrowing` | for writers: making columns fit a format that has fewer types than Arrow |
"""
