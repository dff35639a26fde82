"""Choosing the columns: search the supports, solve the path from the best, pick one of its fits."""
