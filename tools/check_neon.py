"""Cross-compile the vector kernels for 64-bit Arm and check them under qemu-user.

The window kernel is compared with its NumPy twin. Every kernel is compared with a
scalar build of the same source for this machine, which takes exp and log from libm.
"""

import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from numpy.typing import NDArray

from sknce._kernels.window import MAX_BLOCK_INPUTS, MAX_GROUP

ROOT = Path(__file__).resolve().parent.parent
KERNELS = ROOT / "sknce" / "_kernels"
CROSS_COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
PACKAGES = "gcc qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
TOLERANCE = {"rtol": 2e-5, "atol": 2e-5, "equal_nan": False}

Arrays = dict[str, NDArray[np.float64]]


def run_driver(compiler: list[str], launcher: list[str]) -> Arrays:
    """Build the driver with the kernels, and return the arrays that it prints."""
    sources = [ROOT / "tools" / "neon_driver.c", *sorted(KERNELS.glob("*.c"))]
    flags = ["-O3", "-fno-math-errno", "-DSKNCE_LEVEL_PORTABLE", f"-I{KERNELS}"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "driver"
        subprocess.run([*compiler, *flags, *sources, "-o", program, "-lm"], check=True)
        output = subprocess.check_output([*launcher, program], text=True)
    rows = map(str.split, output.splitlines())
    return {name: np.array(values, dtype=np.float64) for name, *values in rows}


def check_against_twin(arrays: Arrays) -> int:
    """Repeat each run of the window kernel in NumPy; return how many there were."""
    make_twin = runpy.run_path(str(ROOT / "tests/embedding/twin.py"))["Twin"]
    runs = [name.split("/")[1] for name in arrays if name.startswith("settings/")]
    for run in runs:
        is_cbow, k, window, n_words = map(int, arrays[f"settings/{run}"])
        tokens = arrays[f"tokens/{run}"].astype(int)
        rows = arrays[f"before/{run}"].reshape(2, n_words, -1).copy()
        noise = np.full(n_words, 2**31), np.arange(n_words) // 2
        sizes = k, window, MAX_GROUP, MAX_BLOCK_INPUTS
        twin = make_twin(*rows, *noise, *sizes, is_cbow, offset_rate=0.125)
        totals = twin.train((tokens, [0, 23, len(tokens)], 0, len(tokens)), 0.01, 7)
        assert_allclose(arrays[f"after/{run}"], rows.ravel(), **TOLERANCE)
        assert_allclose(arrays[f"totals/{run}"], [*totals, twin.offset], **TOLERANCE)
    return len(runs)


def main() -> None:
    for tool in ("cc", CROSS_COMPILER, EMULATOR):
        if not shutil.which(tool):
            sys.exit(f"{tool} is missing. On Debian: apt-get install {PACKAGES}")
    neon = run_driver([CROSS_COMPILER, "-static"], [EMULATOR])
    scalar = run_driver(["cc", "-DSKNCE_SCALAR"], [])
    if list(neon.pop("build/0")) != [1, 4]:
        sys.exit("The cross-compiled kernels do not use NEON's four lanes.")
    for name, values in neon.items():
        assert_allclose(values, scalar[name], err_msg=name, **TOLERANCE)
    print(f"NEON agrees with the scalar build on {len(neon)} arrays.")
    print(f"NEON agrees with the NumPy twin on {check_against_twin(neon)} runs.")


if __name__ == "__main__":
    main()
