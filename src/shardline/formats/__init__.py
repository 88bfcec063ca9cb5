"""File formats, a folder each. `base` says what one is, and entry points list them."""
