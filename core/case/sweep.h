/* Text with {a,b} sweeps and ${name} references, which stands for many lines. */
#pragma once

#include "core/base/error.h"

typedef struct om_sweep om_sweep;

/* `lets` maps names in lower case to sweeps, and may be NULL. All uses of one let move together.
 * Braces within quotes are plain text. */
om_sweep *om_sweep_parse(const char *text, GHashTable *lets, GError **error);
om_sweep *om_sweep_ref(om_sweep *sweep);
void om_sweep_unref(void *sweep);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_sweep, om_sweep_unref)

/* The bytes of text that it holds. */
size_t om_sweep_size(const om_sweep *sweep);

/* A double, since it may overflow. */
double om_sweep_count(const om_sweep *sweep);

/* One of its lines, where the last sweep moves fastest. The caller frees it. */
char *om_sweep_line(const om_sweep *sweep, int64_t index);
