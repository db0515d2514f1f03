/* Run-time choice between the builds of a vector kernel.
 *
 * setup.py compiles each kernel's C file once per level. A header announces the
 * kernel with DECLARE_KERNEL, the C file defines it as KERNEL(name), and Cython
 * calls name[level()](...).
 */
#ifndef SKNCE_LEVELS_H
#define SKNCE_LEVELS_H

#include <stddef.h>
#include <stdint.h>

#if defined(SKNCE_LEVEL_PORTABLE)
#define KERNEL(name) name##_portable
#elif defined(SKNCE_LEVEL_AVX2)
#define KERNEL(name) name##_avx2
#elif defined(SKNCE_LEVEL_AVX512)
#define KERNEL(name) name##_avx512
#elif defined(SKNCE_LEVEL_FLOAT64)
#define KERNEL(name) name##_float64
#endif

#if defined(KERNEL)
#define DECLARE_KERNEL(result, name, parameters) result KERNEL(name) parameters
#elif defined(SKNCE_X86)
#define DECLARE_KERNEL(result, name, parameters) \
    result name##_portable parameters;           \
    result name##_avx2 parameters;               \
    result name##_avx512 parameters;             \
    static result(*const name[3]) parameters = {name##_portable, name##_avx2, name##_avx512}
#else
#define DECLARE_KERNEL(result, name, parameters) \
    result name##_portable parameters;           \
    static result(*const name[3]) parameters = {name##_portable}
#endif

/* For a C file that setup.py also builds with `real` as double. */
#define DECLARE_FLOAT64(result, name, parameters) result name##_float64 parameters

/* On 64-bit Arm the portable build's 128-bit vectors are NEON registers. */
#if defined(__aarch64__) && defined(__GNUC__)
#define SKNCE_BASE_IS_NEON 1
#else
#define SKNCE_BASE_IS_NEON 0
#endif

/* The highest index into a kernel's table that this processor can run. */
static inline int highest_level(void) {
#ifdef SKNCE_X86
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
#ifdef SKNCE_EMULATE_AVX512
    return 2;
#endif
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                   __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")
               ? 2
               : 1;
#else
    return 0;
#endif
}

#endif
