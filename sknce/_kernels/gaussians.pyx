"""The per-point arithmetic of fitting a Gaussian mixture in few dimensions."""

from sknce._kernels.simd cimport level

cdef extern from "gaussians.h" nogil:
    enum:
        TILE, MAX_FEATURES

    ctypedef struct Components:
        ptrdiff_t size, n_features
        const float* means
        const float* whiteners

    double (*share_points[3])(
        Components, const float*, const float*, const float*, ptrdiff_t, float*
    ) noexcept
    void (*sum_products[3])(
        Components, const float*, const float*, ptrdiff_t, double*
    ) noexcept
    void (*pull_points[3])(
        Components, const float*, const float*, ptrdiff_t, float*
    ) noexcept

TILE_SIZE = TILE
MAX_N_FEATURES = MAX_FEATURES


cdef Components components(
    const float[:, ::1] means, const float[:, :, ::1] whiteners
) except *:
    if means.shape[1] > MAX_FEATURES:
        raise ValueError(f"The kernels take at most {MAX_FEATURES} features.")
    return Components(means.shape[0], means.shape[1], &means[0, 0], &whiteners[0, 0, 0])


def share(
    const float[:, ::1] means,         # (size, d)
    const float[:, :, ::1] whiteners,  # (size, d, d), lower triangular
    const float[::1] log_peaks,        # (size,)
    const float[:, :, ::1] tiles,      # (n_tiles, d, TILE_SIZE)
    const float[::1] weights,          # (n_tiles * TILE_SIZE,)
    float[:, :, ::1] shares,           # (n_tiles, size, TILE_SIZE), out
):
    """Divide each point's weight among the components; return the log-likelihood."""
    cdef Components mixture = components(means, whiteners)
    cdef double total
    with nogil:
        total = share_points[level()](
            mixture, &log_peaks[0], &tiles[0, 0, 0], &weights[0], tiles.shape[0],
            &shares[0, 0, 0]
        )
    return total


def sum_white_products(
    const float[:, ::1] means,         # (size, d)
    const float[:, :, ::1] whiteners,  # (size, d, d), lower triangular
    const float[:, :, ::1] tiles,      # (n_tiles, d, TILE_SIZE)
    const float[:, :, ::1] shares,     # (n_tiles, size, TILE_SIZE)
    double[:, :, ::1] sums,            # (size, d + 1, d + 1), out
):
    """Sum the outer products of (1, whitened point), by each component's shares."""
    cdef Components mixture = components(means, whiteners)
    with nogil:
        sum_products[level()](
            mixture, &tiles[0, 0, 0], &shares[0, 0, 0], tiles.shape[0], &sums[0, 0, 0]
        )


def add_gradient(
    const float[:, ::1] means,         # (size, d)
    const float[:, :, ::1] whiteners,  # (size, d, d), lower triangular
    const float[:, :, ::1] tiles,      # (n_tiles, d, TILE_SIZE)
    const float[:, :, ::1] shares,     # (n_tiles, size, TILE_SIZE)
    float[:, :, ::1] gradient,         # (n_tiles, d, TILE_SIZE), updated
):
    """Add the derivative by each point of its log-densities, weighted by `shares`."""
    cdef Components mixture = components(means, whiteners)
    with nogil:
        pull_points[level()](
            mixture, &tiles[0, 0, 0], &shares[0, 0, 0], tiles.shape[0],
            &gradient[0, 0, 0]
        )
