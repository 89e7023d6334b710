/* Memory that workers can map too. It is kept across cases, since first touch is slow. */
#pragma once

#include "core/base/error.h"

typedef struct om_arena {
  int fd;
  char *base; /* moves when it grows */
  size_t size;
  uint64_t edition; /* the last that was given to anything in it */
} om_arena;

om_arena *om_arena_new(GError **error);
void om_arena_free(om_arena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_arena, om_arena_free)

/* Grows it to at least this size, keeping its content. */
bool om_arena_reserve(om_arena *arena, size_t size, GError **error);

/* Gives back to the system most of what lies past this size. */
void om_arena_trim(om_arena *arena, size_t size);
