"""The printed account of a fit."""

from robpen.report.summary.average import UNSETTLED, summarize_average
from robpen.report.summary.content import Account, account_of, summarize
from robpen.report.summary.margins import summarize_margins
from robpen.report.summary.notes import troubles
from robpen.report.summary.render import Summary

__all__ = [
    "UNSETTLED",
    "Account",
    "Summary",
    "account_of",
    "summarize",
    "summarize_average",
    "summarize_margins",
    "troubles",
]
