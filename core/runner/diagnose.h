/* From an output that was found wrong to a hint at the cause. */
#pragma once

#include "core/runner/verify.h"

/* For the output and the tile that the inquiry's evidence names. Gives phrases with semicolons
 * between, which the caller frees, or NULL if the errors show no pattern. */
char *om_diagnose(const om_inquiry *inquiry, double poison);
