"""The average over supports, with a dense background: how sure the selection is, and what to
predict with."""
