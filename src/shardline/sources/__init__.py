"""Reading rows from where they live. `registry` lists the kinds of source, and `base` says what one does."""
