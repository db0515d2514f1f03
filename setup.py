"""Build the kernels: one extension for each ``sknce/_kernels/*.pyx``.

A C file with the same stem holds that module's vector code. It is compiled once for
each vector level (see ``levels.h``), and the level is chosen at run time.
"""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNELS = Path("sknce/_kernels")
# Holds Cython's support code, such as memoryviews. A copy of that in every module would
# take most of the time of a build.
SHARED = "sknce._kernels._cyutility"
ALSO_IN_FLOAT64 = {"layers", "losses"}
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw"]
OPTIMIZE = os.environ.get("SKNCE_OPTIMIZE", "-O3 -g0").split()
# Runs the 16-lane source on AVX2 instructions, to test it without the hardware.
EMULATE_AVX512 = os.environ.get("SKNCE_EMULATE_AVX512") == "1"


class BuildLevels(build_ext):
    def build_extension(self, ext):
        is_msvc = self.compiler.compiler_type == "msvc"
        ext.extra_compile_args = [] if is_msvc else [*OPTIMIZE, "-fno-math-errno"]
        levels = {"portable": []}
        platform = sysconfig.get_platform()
        if not is_msvc and platform.endswith(("x86_64", "amd64")):
            ext.define_macros = [("SKNCE_X86", "1")]
            levels.update(avx2=AVX2, avx512=AVX512)
            if EMULATE_AVX512:
                ext.define_macros.append(("SKNCE_EMULATE_AVX512", "1"))
                levels["avx512"] = [*AVX2, "-Wno-psabi"]
        stem = ext.name.rpartition(".")[2]
        if stem in ALSO_IN_FLOAT64:
            levels["float64"] = []
        source = KERNELS / f"{stem}.c"
        if source.exists():
            ext.depends.append(source.as_posix())
            ext.extra_objects = [
                self.compile_level(ext, source, level, flags)
                for level, flags in levels.items()
            ]
        super().build_extension(ext)

    def compile_level(self, ext, source, level, flags):
        (compiled,) = self.compiler.compile(
            [source.as_posix()],
            output_dir=os.path.join(self.build_temp, level),
            macros=[*ext.define_macros, (f"SKNCE_LEVEL_{level.upper()}", "1")],
            extra_postargs=[*ext.extra_compile_args, *flags],
        )
        return compiled


extensions = [
    Extension(
        f"sknce._kernels.{path.stem}",
        [path.as_posix()],
        include_dirs=[KERNELS.as_posix()],
        depends=[header.as_posix() for header in sorted(KERNELS.glob("*.h"))],
    )
    for path in sorted(KERNELS.glob("*.pyx"))
]

setup(
    cmdclass={"build_ext": BuildLevels},
    ext_modules=cythonize(
        [Extension(SHARED, sources=[]), *extensions],
        shared_utility_qualified_name=SHARED,
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
        },
    ),
)
