/* Which algorithms may win. */
#pragma once

#include <jansson.h>

#include "core/results/result.h"

/* The reasons to bar an algorithm are the flags of declarations, and this. */
enum { OM_TOO_MUCH_WORKSPACE = 1 << 30 };

typedef struct om_constraints {
  uint32_t barred;
  uint64_t most_workspace; /* bytes, with OM_TOO_MUCH_WORKSPACE */
} om_constraints;

#define OM_USUAL_CONSTRAINTS ((om_constraints){om_any_imprecision(), UINT64_MAX})

/* The reasons that there could be to bar it, whichever of them the constraints act on. */
static inline uint32_t om_objections(const om_constraints *constraints,
                                     const om_declarations *declared, uint64_t workspace) {
  return om_imprecision(declared) | (declared->flags & OM_NONDETERMINISTIC) |
         (workspace > constraints->most_workspace ? OM_TOO_MUCH_WORKSPACE : 0);
}

static inline bool om_constraints_admit(const om_constraints *constraints,
                                        const om_result *result) {
  return result->outcome.verdict == OM_PASS &&
         !(om_objections(constraints, &result->declared, result->workspace) & constraints->barred);
}

/* Takes the argument of --allow: kinds of reduced precision with commas between, or "all". */
bool om_constraints_allow(om_constraints *constraints, const char *words, GError **error);

/* Takes the argument of --max-workspace, such as 64M. */
bool om_constraints_limit_workspace(om_constraints *constraints, const char *size, GError **error);

/* "tf32, nondeterministic". The caller frees it. */
char *om_objections_spell(uint32_t objections);

json_t *om_constraints_to_json(const om_constraints *constraints);
om_constraints om_constraints_from_json(const json_t *object);
