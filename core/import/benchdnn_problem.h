/* Filling in what benchdnn's problem descriptors and format tags leave unsaid. */
#pragma once

#include <stdbool.h>

/* From ic3ih9oc4kh3, say, to the whole problem as oneDNN logs it. `batch` overrides its own, unless
 * it is 0. Gives the rank of its source too. NULL if it has no channels. The caller frees it. */
char *om_benchdnn_problem(const char *descriptor, bool transposed, double batch, int *rank);

/* The axes from the outermost in, as letters from a: both axb and nhwc give acdb. The caller frees
 * it. */
char *om_benchdnn_tag(const char *tag, int rank);
