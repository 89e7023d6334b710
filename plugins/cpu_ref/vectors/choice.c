#include "plugins/cpu_ref/vectors/vectors.h"

const vector_loops *vectors;

__attribute__((constructor)) static void choose(void) {
  __builtin_cpu_init();
  vectors = __builtin_cpu_supports("x86-64-v4")   ? &loops_avx512
            : __builtin_cpu_supports("x86-64-v3") ? &loops_avx2
                                                  : &loops_sse2;
}
