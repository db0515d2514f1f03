#!/usr/bin/env bash
# Run Python under AddressSanitizer and UndefinedBehaviorSanitizer (Linux, GCC).
# Usage: tools/sanitize.sh PYTHON [its arguments]
set -euo pipefail
cd "$(dirname "$0")/.."
python=$("$1" -c 'import sys; print(sys.executable)')
shift

# Build in a copy, so that the checkout keeps its ordinary kernels.
mkdir -p build/sanitize
git ls-files -z --cached --others --exclude-standard |
    xargs -0 cp --parents --preserve=timestamps -t build/sanitize
cd build/sanitize

flags="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
CC=gcc CFLAGS="$flags" LDFLAGS="$flags" SKNCE_OPTIMIZE="-O1 -g1" \
    "$python" setup.py -q build_ext --inplace

# Python itself is not instrumented, so the sanitizer's library must be preloaded. Leak
# reports are off, because Python does not free everything at exit. A failed allocation
# returns NULL instead of aborting, because some tests ask for too much on purpose.
export LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
export UBSAN_OPTIONS=print_stacktrace=1
export PYTHONMALLOC=malloc PYTHONPATH="$PWD"
exec "$python" "$@"
