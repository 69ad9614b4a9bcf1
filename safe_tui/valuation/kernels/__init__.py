"""The compiled loops. Only these modules import numba, and the engines import them when run.

Kernels check no bounds: their callers in `engines` build every array. numba's cache notices a
change to a kernel's own file only, so delete `__pycache__` here after editing any of them.
"""
