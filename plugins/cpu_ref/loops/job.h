/* One call, as the loops and the kernels on them see it. */
#pragma once

#include "plugins/cpu_ref/algorithm.h"

/* A workspace that is being handed out. With no memory, it is only being measured. */
typedef struct {
  char *memory;
  uint64_t taken;
} pieces;

static inline void *take_piece(pieces *p, int64_t count, size_t size) {
  void *piece = p->memory ? p->memory + p->taken : NULL;
  p->taken += (count * size + 63) / 64 * 64;
  return piece;
}

/* A rehearsal has no data. It takes the same steps, to find the size of the workspace. */
typedef struct {
  const om_problem *problem;
  void *const *data;
  int threads;
  pieces workspace;
  int64_t longest_sum; /* in one accumulator, where that can be long */
} job;

static inline bool is_rehearsal(const job *j) {
  return !j->data;
}

static inline const om_tensor *tensor_named(const job *j, const char *name) {
  return om_tensor_named(j->problem, name);
}

/* NULL in a rehearsal, or if the problem has no such tensor. */
static inline void *data_named(const job *j, const char *name) {
  int index = om_tensor_index(j->problem, name);
  return index < 0 || !j->data ? NULL : j->data[index];
}

static inline float real_named(const job *j, const char *key) {
  return (float)om_real(j->problem, key);
}

static inline bool word_is(const job *j, const char *key, const char *word) {
  return strcmp(om_word(j->problem, key), word) == 0;
}
