/* One of a table's backends, loaded into this process. */
#pragma once

#include <opmatch/dispatch.h>

#include "core/results/json.h"

typedef struct om_loaded {
  om_plugin plugin;
  om_backend backend;
  json_t *options; /* whose strings the plugin may keep */
  char *stale;     /* how it differs from its record, or NULL */
} om_loaded;

om_status om_loaded_new(const json_t *record, const om_dispatch_settings *settings,
                        om_loaded **loaded, om_message *why);
void om_loaded_free(void *pointer);

/* Plugins allow runs to overlap, but no other calls. These keep the two apart in the whole process,
 * since two tables may share a plugin. */
void om_lock_to_run(void);
void om_lock_to_change(void);
void om_unlock(void);
