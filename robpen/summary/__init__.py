"""The printed account of a fit."""

from robpen.summary.content import summarize
from robpen.summary.notes import troubles
from robpen.summary.render import Summary

__all__ = ["Summary", "summarize", "troubles"]
