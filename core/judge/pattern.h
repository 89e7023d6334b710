/* Where the wrong elements of an output lie, and what they look like. */
#pragma once

#include "core/ops/op.h"

typedef struct om_pattern om_pattern;

/* For tensor `index` of the case, whose elements started as `poison`. */
om_pattern *om_pattern_new(const om_case *c, int index, double poison);
void om_pattern_free(om_pattern *pattern);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_pattern, om_pattern_free)

void om_pattern_add(om_pattern *pattern, const int64_t *coordinates, double got, double value);

/* Each gives a phrase, which the caller frees, or NULL if there is no pattern. The first needs to
 * have been given all of the tensor's wrong elements. */
char *om_pattern_place(const om_pattern *pattern);
char *om_pattern_look(const om_pattern *pattern);
