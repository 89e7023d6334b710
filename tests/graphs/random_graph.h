/* Random definitions, for testing the bound and the gradients on ops that nobody chose. */
#pragma once

#include <stdint.h>

/* Two lines: the definition of an op named g and the seed, and a case of it in f32. No size is over
 * `largest`. The caller frees it. */
char *random_graph(uint64_t seed, int largest);
