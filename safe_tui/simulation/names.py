"""What the command line needs to know before NumPy loads."""

from typing import Literal

Split = Literal["iid", "label-skew", "ramp", "sizes", "noise", "dirichlet", "mixed", "sites"]
"""`sites` keeps the data's own: a column of names, or a file for each."""
