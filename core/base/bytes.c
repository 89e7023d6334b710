#include "core/base/bytes.h"

#include <emmintrin.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "core/base/parallel.h"

enum { BYTES_WORTH_A_THREAD = 1 << 19 };

enum { CACHE_LINE = 64, SHORTEST_STREAM = 1024 };

/* Writes the whole cache lines among the bytes. Returns where the first starts, and sets `end`. */
static inline size_t stream_lines(char *to, const char *from, __m128i fill, size_t *end) {
  size_t first = -(uintptr_t)to % CACHE_LINE;
  if (*end < SHORTEST_STREAM)
    return *end = 0;
  *end -= (*end - first) % CACHE_LINE;
  for (size_t at = first; at < *end; at += sizeof fill)
    _mm_stream_si128((__m128i *)(to + at),
                     from ? _mm_loadu_si128((const __m128i *)(from + at)) : fill);
  _mm_sfence();
  return first;
}

void om_stream_copy(void *to, const void *from, size_t size) {
  size_t end = size, first = stream_lines(to, from, _mm_setzero_si128(), &end);
  memcpy(to, from, first);
  memcpy((char *)to + end, (const char *)from + end, size - end);
}

void om_stream_set(void *to, int byte, size_t size) {
  size_t end = size, first = stream_lines(to, NULL, _mm_set1_epi8((char)byte), &end);
  memset(to, byte, first);
  memset((char *)to + end, byte, size - end);
}

typedef struct {
  char *to;
  const char *from; /* or else the byte */
  int byte;
  bool streams;
} writing;

static void write_range(int64_t first, int64_t end, void *data) {
  const writing *w = data;
  if (w->from && w->streams)
    om_stream_copy(w->to + first, w->from + first, end - first);
  else if (w->from)
    memcpy(w->to + first, w->from + first, end - first);
  else if (w->streams)
    om_stream_set(w->to + first, w->byte, end - first);
  else
    memset(w->to + first, w->byte, end - first);
}

void om_set_bytes(void *to, int byte, size_t size) {
  om_parallel((int64_t)size, BYTES_WORTH_A_THREAD, write_range,
              &(writing){to, NULL, byte, size >= OM_BEYOND_CACHES});
}

void om_copy_bytes(void *to, const void *from, size_t size) {
  om_parallel((int64_t)size, BYTES_WORTH_A_THREAD, write_range,
              &(writing){to, from, 0, size >= OM_BEYOND_CACHES});
}

typedef struct {
  const char *a, *b;
  atomic_bool differ;
} comparing;

static void compare_range(int64_t first, int64_t end, void *data) {
  comparing *compare = data;
  if (memcmp(compare->a + first, compare->b + first, end - first) != 0)
    compare->differ = true;
}

size_t om_first_difference(const void *a, const void *b, size_t size) {
  comparing compare = {a, b};
  om_parallel((int64_t)size, BYTES_WORTH_A_THREAD, compare_range, &compare);
  size_t at = compare.differ ? 0 : size;
  while (at < size && compare.a[at] == compare.b[at])
    at++;
  return at;
}
