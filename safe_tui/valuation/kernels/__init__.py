"""The compiled loops. Only these modules import numba, and the engines import them when run.

Kernels check no bounds: their callers in `engines` build every array. The cache of compiled code
is keyed on the files of this folder, so all that a kernel calls or reads must be defined here.
"""
