"""Checking an input as scikit-learn does, also where it is on a GPU; and results in the input's library."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from sklearn.utils.validation import check_array, validate_data

from smgp.executors import Executor
from smgp.executors.arrays.placement import placement_for
from smgp.executors.dispatch.choice import executor_for
from smgp.executors.interchange import (
    Native,
    gpu_index,
    is_host_array,
    is_sparse,
    is_tensor,
    namespace,
    native,
    on_gpu_of,
    sparse_in_library_of,
    to_host,
)
from smgp.hal.formats import Format

_FLOATS = [np.float64, np.float32]


def checked_input(given: Any, estimator: Any = None) -> Native:
    """A dense or CSR matrix of finite floats. An estimator needs two rows, and records the columns."""
    data = native(given) if is_tensor(given) else given
    with on_gpu_of(data):
        if gpu_index(data) is not None and _is_sound(data):
            if estimator is not None:
                validate_data(estimator, data, skip_check_array=True)
            data = data if data.dtype in _FLOATS else data.astype(np.float64)
            return data.tocsr() if is_sparse(data) else data
    if estimator is None:
        return check_array(to_host(data), accept_sparse="csr", dtype=_FLOATS, input_name="X")
    return validate_data(estimator, to_host(data), accept_sparse="csr", dtype=_FLOATS, ensure_min_samples=2)


def _is_sound(data: Native) -> bool:
    """If not, scikit-learn is to find the words for it, in a copy on the host."""
    if data.ndim != 2 or data.shape[0] < 2 or not data.shape[1] or data.dtype.kind not in "biuf":
        return False
    return bool(namespace(data).isfinite(data.data if is_sparse(data) else data).all())


def sparse_result(like: Any, matrix: Native, executor: Executor | None) -> Any:
    """SciPy's matrices come in the class that scikit-learn is set to return."""
    if (gpu := gpu_index(matrix)) is not None and is_host_array(like):
        # The device's transfers are many times as quick as CuPy's.
        with (
            executor_for(executor, 0, Format.FLOAT32, gpu) as chosen,
            chosen.arrays("topology") as arrays,
            placement_for(arrays, matrix) as placement,
        ):
            matrix = placement.on_host(matrix)
    result = sparse_in_library_of(like, matrix)
    if not sp.issparse(result):
        return result
    return (sp.csr_array if sklearn.get_config().get("sparse_interface") == "sparray" else sp.csr_matrix)(result)
