"""The summary and the plots of a fit."""
