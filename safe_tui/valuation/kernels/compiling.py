"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from safe_tui.valuation.kernels import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]

# An unsigned index spares the test for a negative one, which matters in the hottest loops.
at = cast(Callable[[Any], int], np.uint64)
# numba compiles a function again for each literal that it is called with, unless that is wrapped.
variable = cast(Callable[[int], int], np.int64)


def kernel(function: Function) -> Function:
    """Compile without the GIL, so that other threads can report progress and cancel."""
    # numba notices a change to the kernel's own file only, and would go on running the helpers
    # that it once compiled in from the others. It names its cache files after this attribute.
    function.__qualname__ += f"_{source_digest('kernels')[:16]}"
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    except RuntimeError:  # no folder for the cache is writable
        return cast(Function, numba.njit(nogil=True, error_model="numpy")(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It needs no wrapper, so it compiles faster."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def inner(function: Function) -> Function:
    """Compile a helper that allocates nothing. It is inlined, and counts no references."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, **options)(function))
