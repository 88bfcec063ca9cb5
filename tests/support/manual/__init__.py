"""Reading the manual's pages, and doing what they say. docs/contributing/manual.md has the rules."""
