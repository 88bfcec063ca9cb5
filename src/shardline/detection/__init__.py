"""Guessing how a source is written, for the settings that were left out.

A format hands over samples of its files and the given settings. It gets back a `Detection`: explicit settings for its
reader, and notices that tell the user what was guessed. The reader reports what does not fit those settings as plain
observations, and the detection decides whether to revise them.

| what is guessed | where |
| --- | --- |
| encoding | `encoding` |
| delimiter, titles, header, units, footer and totals | `text_files` and `sheets`, which call the modules so named |
| JSON by line or whole, and the path to the records | `json_records`, `xml_records` |
| the shape of records | `documents`, `tf_examples` |
| the types of text columns, and their spelling | `column_types` |

Two choices lie with their formats, since they can only be made on a file that is loaded whole: the default sheet, in
`formats/workbook/loader.py`, and whether a lone JSON object is a table from pandas, in `formats/json/tables.py`.
"""
