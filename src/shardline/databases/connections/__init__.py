"""What a driver implements, and what drivers of one family have in common."""
