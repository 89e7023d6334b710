/* Turning a line into a case, which has one canonical spelling. */
#pragma once

#include "core/case/line.h"

/* Fails on any setting that neither it nor an earlier reader of the line has taken. */
om_case *om_case_resolve(om_line *line, GError **error);

/* For an op of the catalogue or the library. */
om_case *om_case_parse(const char *text, GError **error);

/* From the canonical spelling of one of this op's cases. */
om_case *om_case_of(const om_op *op, const char *text);

void om_case_free(om_case *c);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_case, om_case_free)

/* Every key that the op's cases can have, `name` and `count` among them. The caller frees them. */
GStrv om_op_all_keys(const om_op *op);

/* The case of the forward op that matches a backward one. The tensors that they share are stored
 * alike, and only the axes that are free in both are free in it. */
om_case *om_case_forward(const om_case *c);

/* The values that this input of indices may hold. */
om_index_rule om_valid_indices(const om_case *c, int index);

/* The bytes that a run must at least read and write. */
double om_case_traffic(const om_case *c);
