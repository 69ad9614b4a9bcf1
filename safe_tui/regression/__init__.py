"""Regressions that equal the fit on the pooled rows, from sums over the sites."""
