#include "core/base/bytes.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "core/base/parallel.h"

enum { BYTES_WORTH_A_THREAD = 1 << 19 };

typedef struct {
  char *to;
  int byte;
} setting;

static void set_range(int64_t first, int64_t end, void *data) {
  const setting *set = data;
  memset(set->to + first, set->byte, end - first);
}

void om_set_bytes(void *to, int byte, size_t size) {
  om_parallel((int64_t)size, BYTES_WORTH_A_THREAD, set_range, &(setting){to, byte});
}

typedef struct {
  char *to;
  const char *from;
} copying;

static void copy_range(int64_t first, int64_t end, void *data) {
  const copying *copy = data;
  memcpy(copy->to + first, copy->from + first, end - first);
}

void om_copy_bytes(void *to, const void *from, size_t size) {
  om_parallel((int64_t)size, BYTES_WORTH_A_THREAD, copy_range, &(copying){to, from});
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
