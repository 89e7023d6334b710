/* Setting, copying and comparing large blocks of memory on all cores. */
#pragma once

#include <stddef.h>

void om_set_bytes(void *to, int byte, size_t size);
void om_copy_bytes(void *to, const void *from, size_t size);

/* The size if there is none. */
size_t om_first_difference(const void *a, const void *b, size_t size);

/* Writing this much gains nothing from the caches, and is twice as fast past them. */
enum { OM_BEYOND_CACHES = 8 << 20 };

/* memcpy and memset on one thread, past the caches. */
void om_stream_copy(void *to, const void *from, size_t size);
void om_stream_set(void *to, int byte, size_t size);
