/* Every op that opmatch knows. */
#pragma once

#include "core/ops/op.h"

#define OM_OP(op) extern const om_op op;
#include "core/ops/registered.h"
#undef OM_OP

/* Ends with NULL. */
extern const om_op *const om_ops[];

/* In any letter case. */
const om_op *om_op_named(const char *name, GError **error);
