"""Choosing lambda and alpha, and the procedures that refit the model many times."""
