"""Mesa, which draws the window on most Linux computers, shares its LLVM with every library that is loaded later.

Triton comes with PyTorch's CUDA build, and PyTorch imports it for any optimiser. It has an LLVM of its own, but gets
Mesa's, and ends the process. Nothing here needs it, and PyTorch does without.
"""

import ctypes
import sys


def keep_triton_out() -> None:
    """Only where importing it would crash, so that other plugins have it wherever it works."""
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]  # which makes its import fail
