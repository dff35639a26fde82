"""Checking what users pass, and turning it into the objects that the solver takes."""
