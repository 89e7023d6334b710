/* Threads that all run one function, and share its loops between them.
 *
 * The core uses no OpenMP, since a user's OMP_PROC_BIND would then tie the harness, and each worker
 * that it starts, to one core. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  struct team *team;
  int place, of;
} member;

/* Returns when all have finished. */
void run_team(int size, void (*function)(member me, const void *data), const void *data);

/* Where a member's share of a loop starts. That of `me.of` is the loop's end. */
static inline int64_t share_start(member me, int place, int64_t count) {
  return count / me.of * place + count % me.of * place / me.of;
}

/* Every member must make the same calls of these, in the same order. */
void wait_for_team(member me);
void *team_memory(member me, int64_t count, size_t size);
void *team_zeroed(member me, int64_t count, size_t size);
void team_free(member me, void *memory);
