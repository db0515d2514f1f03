"""The objectives' losses over a batch, in float32 (vectorized) or float64.

Each overwrites the scores with the gradient of the weighted sum that it returns.
"""

from cython cimport floating
from libc.stdint cimport int32_t

from sknce._kernels.simd cimport level

import numpy as np

ctypedef double (*sampled32)(float*, float*, ptrdiff_t, float) noexcept nogil
ctypedef double (*sampled64)(double*, double*, ptrdiff_t, double) noexcept nogil

cdef extern from "losses.h" nogil:
    sampled32 binary_loss[3]
    sampled32 ranking_loss[3]
    sampled32 importance_loss[3]
    sampled64 binary_loss_float64
    sampled64 ranking_loss_float64
    sampled64 importance_loss_float64
    double (*counted_binary_loss[3])(
        float*, float*, const float*, ptrdiff_t, float
    ) noexcept
    double counted_binary_loss_float64(
        double*, double*, const double*, ptrdiff_t, double
    )
    double (*softmax_loss[3])(float*, ptrdiff_t, ptrdiff_t, float) noexcept
    double softmax_loss_float64(double*, ptrdiff_t, ptrdiff_t, double)
    double (*log_sum_exp[3])(const float*, const float*, ptrdiff_t) noexcept
    double log_sum_exp_float64(const double*, const double*, ptrdiff_t)


def sampled(
    str name,                     # "binary", "ranking" or "importance"
    floating[::1] data,           # (n,), overwritten
    floating[:, ::1] noise,       # (n, k), overwritten
    const floating[::1] weights,  # (n,)
):
    """Return the weighted loss of observations against their noise samples."""
    cdef sampled32 single
    cdef sampled64 exact
    if name == "binary":
        single, exact = binary_loss[level()], binary_loss_float64
    elif name == "ranking":
        single, exact = ranking_loss[level()], ranking_loss_float64
    else:
        single, exact = importance_loss[level()], importance_loss_float64
    cdef Py_ssize_t i, k = noise.shape[1]
    cdef double loss, total = 0
    with nogil:
        for i in range(data.shape[0]):
            if floating is float:
                loss = single(&data[i], &noise[i, 0], k, weights[i])
            else:
                loss = exact(&data[i], &noise[i, 0], k, weights[i])
            total += weights[i] * loss
    return total


def counted_binary(
    floating[::1] data,           # (n,), overwritten
    floating[:, ::1] noise,       # (n, k), overwritten
    const floating[::1] counts,   # (k,)
    const floating[::1] weights,  # (n,)
):
    """Return the binary loss when each column of `noise` stands for several draws."""
    cdef Py_ssize_t i, k = noise.shape[1]
    cdef double total = 0
    with nogil:
        for i in range(data.shape[0]):
            if floating is float:
                total += weights[i] * counted_binary_loss[level()](
                    &data[i], &noise[i, 0], &counts[0], k, weights[i]
                )
            else:
                total += weights[i] * counted_binary_loss_float64(
                    &data[i], &noise[i, 0], &counts[0], k, weights[i]
                )
    return total


def softmax(
    floating[:, ::1] scores,      # (n, n_outcomes), overwritten
    const int32_t[::1] targets,   # (n,)
    const floating[::1] weights,  # (n,)
):
    """Return the weighted negative log-likelihood of the targets."""
    cdef Py_ssize_t i, n = scores.shape[1]
    cdef double loss, total = 0
    with nogil:
        for i in range(scores.shape[0]):
            if floating is float:
                loss = softmax_loss[level()](&scores[i, 0], n, targets[i], weights[i])
            else:
                loss = softmax_loss_float64(&scores[i, 0], n, targets[i], weights[i])
            total += weights[i] * loss
    return total


def logsumexp(const floating[:, ::1] scores, const floating[::1] bias=None):
    """Return each row's log-sum-exp of ``scores + bias``, in float64."""
    result = np.empty(scores.shape[0])
    cdef double[::1] out = result
    cdef const floating* offsets = NULL
    if bias is not None:
        offsets = &bias[0]
    cdef Py_ssize_t i, n = scores.shape[1]
    with nogil:
        for i in range(scores.shape[0]):
            if floating is float:
                out[i] = log_sum_exp[level()](&scores[i, 0], offsets, n)
            else:
                out[i] = log_sum_exp_float64(&scores[i, 0], offsets, n)
    return result
