"""A whole study in one process, and how near its values are to those of retraining."""

from typing import Literal

Split = Literal["iid", "label-skew", "ramp", "sizes", "noise", "dirichlet", "mixed", "sites"]
"""`sites` keeps the data's own: a column of names, or a file for each."""
