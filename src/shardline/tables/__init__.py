"""What happens to rows once they are Arrow tables, whatever source they came from.

| job | modules |
| --- | --- |
| what a source is | `source`, `limits` |
| typing text | `text_columns`, `cells`, `plain_numbers`, `spelling` |
| typing columns that come with a type | `conforming`, `arrow_types`, `epochs`, `times`, `utf8` |
| `select`, and naming columns | `column_names` |
| `derive` and `where` | `expressions`, `pushdown`, `window`, and below them `sql` |
| splits | `splitting`, `row_hash` |
| rows and cells as JSON | `row_text`, `json_cells` |
| data frames, in and out | `frames` |
| what detection tells a reader | `layouts`, `shapes`, `feature_forms` |
"""
