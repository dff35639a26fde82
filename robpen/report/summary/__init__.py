"""The printed account of a fit."""

from robpen.report.summary.content import summarize
from robpen.report.summary.notes import troubles
from robpen.report.summary.render import Summary

__all__ = ["Summary", "summarize", "troubles"]
