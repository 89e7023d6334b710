/* The options of -b that opmatch acts on itself, and what they mean for loading a backend into a
 * user's program. A description is a backend's, from a run's first line or from a dispatch table.
 */
#pragma once

#include "core/results/json.h"

/* Whether it is kept from the plugin. */
bool om_is_common_option(const char *key);

bool om_chooses_algorithms(const char *key);

/* The NAME of env.NAME, or NULL for any other key. */
const char *om_variable_of(const char *key);

/* A variable that sets a library's number of threads, which libopmatch can set by a call. */
typedef struct om_thread_variable {
  const char *name, *setter;
  const char *getter; /* only where each calling thread has a number of its own */
} om_thread_variable;

/* NULL unless the option gives a plain number to one of those. */
const om_thread_variable *om_thread_variable_of(const char *key, const char *value);

/* Whether the option sets a variable that a program must have from its start. */
bool om_needs_variable(const char *key, const char *value);

/* Why a program that has this environment cannot load the backend, or NULL if it can. The caller
 * frees it. `environment` may be NULL, for an empty one. */
char *om_why_not_loadable(const json_t *description, char **environment, bool in_python);

/* Whether it is written in Python. */
bool om_is_interpreted(const json_t *description);
