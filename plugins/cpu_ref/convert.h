/* Copying a tensor into another type or layout, on all cores. */
#pragma once

#include <opmatch/elements.h>

/* Elements from the first to the last, gaps included. */
int64_t span_of(const om_tensor *tensor);

/* The two have one shape. */
void convert(const om_tensor *to, void *to_data, const om_tensor *from, const void *from_data);
