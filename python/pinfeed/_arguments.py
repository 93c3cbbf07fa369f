"""Arguments as people pass them, in the forms that the core takes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np


def as_list(numbers: Iterable[Any]) -> list[Any]:
    return list(numbers.tolist() if hasattr(numbers, "tolist") else numbers)


def dtype_name(dtype: Any) -> str:
    """Of a name, or of NumPy's or PyTorch's type."""
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    numpy_type = np.dtype(dtype)
    return str(numpy_type.name if numpy_type.isnative else numpy_type)
