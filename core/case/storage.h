/* The keys that every op has, which say how tensors are stored: types, layouts, views, and which
 * inputs are constant. */
#pragma once

#include "core/case/line.h"

/* Names and help for `opmatch ops`; T stands for a tensor's name. Ends with an empty entry. */
extern const om_key_rule om_storage_keys[];

/* Sets the type, strides and offset of each tensor. */
bool om_storage_resolve(om_case *c, om_line *line, GError **error);

/* Sets the case's type, and switches such as `ta`, from the tensors, so that they are the same
 * however the case was typed. */
void om_storage_settle(om_case *c);

/* Appends the fewest keys that give the tensors as they are. */
void om_storage_append(GString *out, const om_case *c);
