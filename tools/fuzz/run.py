"""Fuzz the parsers with atheris, one after another.

    python tools/fuzz/run.py [--seconds 600] [tokenizer] [vectors] [load]

Needs Linux, clang with its run-time libraries (on Debian, libclang-rt-dev), atheris,
and kernels built in place. The harnesses run on a copy of the package in build/fuzz,
where a failing input is left as <harness>/crash-*.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import atheris

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
HARNESSES = ("tokenizer", "vectors", "load")


def instrument_tokenizer(kernels):
    """Rebuild the tokenizer with coverage and sanitizers; return what to preload."""
    source = kernels / "tokenizer_fuzz.c"
    directives = "boundscheck=False,wraparound=False,initializedcheck=False"
    cython = [sys.executable, "-m", "cython", "-3", "-X", directives]
    subprocess.run([*cython, kernels / "tokenizer.pyx", "-o", source], check=True)
    module = kernels / f"tokenizer{sysconfig.get_config_var('EXT_SUFFIX')}"
    clang = ["clang", "-shared", "-fPIC", "-O1", "-g", "-w"]
    sanitize = ["-fsanitize=address,fuzzer-no-link,undefined", "-fsanitize-trap=all"]
    include = f"-I{sysconfig.get_paths()['include']}"
    subprocess.run([*clang, *sanitize, include, source, "-o", module], check=True)
    return {
        "LD_PRELOAD": os.path.join(atheris.path(), "asan_with_fuzzer.so"),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
        "PYTHONMALLOC": "malloc",
    }


def fuzz(name, seconds):
    folder = ROOT / "build" / "fuzz" / name
    shutil.rmtree(folder / "sknce", ignore_errors=True)
    shutil.copytree(ROOT / "sknce", folder / "sknce")
    (folder / "inputs").mkdir(exist_ok=True)
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    if name == "tokenizer":
        environment |= instrument_tokenizer(folder / "sknce" / "_kernels")
    options = [f"-max_total_time={seconds}", "-timeout=30", "-print_final_stats=1"]
    command = [sys.executable, HERE / f"fuzz_{name}.py", "inputs", *options]
    # Every input goes through a file, so a folder in memory gives many more runs.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as environment["TMPDIR"]:
        return subprocess.run(command, cwd=folder, env=environment).returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("harnesses", nargs="*", help=", ".join(HARNESSES))
    parser.add_argument("--seconds", type=int, default=600, help="for each harness")
    arguments = parser.parse_args()
    names = arguments.harnesses or HARNESSES
    failed = [name for name in names if fuzz(name, arguments.seconds)]
    sys.exit(f"Fuzzing failed for {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
