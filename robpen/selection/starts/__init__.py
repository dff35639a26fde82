"""Robust starting values. The loss has many local minima, and the start picks among them."""
