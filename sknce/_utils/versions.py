"""Describe the installation, for bug reports and benchmarks."""

import platform
from importlib import metadata

from joblib import cpu_count
from threadpoolctl import threadpool_info

from sknce._kernels import simd
from sknce._utils.release import __version__

_PACKAGES = (
    "numpy",
    "scipy",
    "scikit-learn",
    "joblib",
    "threadpoolctl",
    "tqdm",
    "narwhals",
    "matplotlib",
    "dask",
)


def show_versions() -> None:
    """Print the versions in use, the kernels' vector level and the BLAS libraries.

    The level is the highest that the processor supports, unless the environment
    variable ``SKNCE_SIMD`` names another.

    Examples
    --------
    >>> import sknce
    >>> sknce.show_versions()
    sknce: ...
    vector level: ...
    """
    lines = {
        "sknce": __version__,
        "vector level": simd.get_level(),
        "python": f"{platform.python_version()} ({platform.python_implementation()})",
        "platform": platform.platform(),
        "cores": cpu_count(),
        **{name: _installed_version(name) for name in _PACKAGES},
    }
    for name, value in lines.items():
        print(f"{name}: {value}")
    for pool in threadpool_info():
        if pool["user_api"] == "blas":
            print(
                f"blas: {pool['internal_api']} {pool['version']}, "
                f"{pool.get('architecture', 'any processor')}, "
                f"{pool['num_threads']} threads"
            )


def _installed_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "not installed"
