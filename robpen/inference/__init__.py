"""Standard errors, influence and the other things that are computed from a finished fit."""
