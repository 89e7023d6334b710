/* One of a table's backends, loaded into this process. */
#pragma once

#include <opmatch/dispatch.h>

#include "core/results/json.h"

typedef struct om_loaded {
  om_plugin plugin;
  om_backend backend;
  json_t *options; /* whose strings the plugin may keep */
  /* If it was measured with a number of OpenMP threads: that, and its own runtime's functions. */
  int threads;
  int (*get_threads)(void);
  void (*set_threads)(int threads);
  char *stale; /* how it differs from its description, or NULL */
} om_loaded;

om_status om_loaded_new(const json_t *description, const om_dispatch_settings *settings,
                        om_loaded **loaded, om_message *why);
void om_loaded_free(void *pointer);

/* Bracket each call to the plugin. The calling thread has the backend's number of OpenMP threads
 * in between, and then its own again. */
static inline int om_enter(const om_loaded *loaded) {
  int own = loaded->threads ? loaded->get_threads() : 0;
  if (own)
    loaded->set_threads(loaded->threads);
  return own;
}

static inline void om_leave(const om_loaded *loaded, int own) {
  if (own)
    loaded->set_threads(own);
}

/* Plugins allow runs to overlap, but no other calls. These keep the two apart in the whole process,
 * since two tables may share a plugin. */
void om_lock_to_run(void);
void om_lock_to_change(void);
void om_unlock(void);
