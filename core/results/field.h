/* Which algorithms may win. */
#pragma once

#include <jansson.h>

#include "core/results/result.h"

/* The reasons to bar an algorithm are the flags of declarations, and this. */
enum { OM_TOO_MUCH_WORKSPACE = 1 << 30 };

typedef struct om_field {
  uint32_t barred;
  uint64_t most_workspace; /* bytes, with OM_TOO_MUCH_WORKSPACE */
} om_field;

#define OM_USUAL_FIELD ((om_field){om_any_imprecision(), UINT64_MAX})

/* The reasons that there could be to bar it, whichever of them the field acts on. */
static inline uint32_t om_objections(const om_field *field, const om_declarations *declared,
                                     uint64_t workspace) {
  return om_imprecision(declared) | (declared->flags & OM_NONDETERMINISTIC) |
         (workspace > field->most_workspace ? OM_TOO_MUCH_WORKSPACE : 0);
}

static inline bool om_field_admits(const om_field *field, const om_result *result) {
  return result->outcome.verdict == OM_PASS &&
         !(om_objections(field, &result->declared, result->workspace) & field->barred);
}

/* Takes the argument of --allow: kinds of reduced precision with commas between, or "all". */
bool om_field_allow(om_field *field, const char *words, GError **error);

/* Takes the argument of --max-workspace, such as 64M. */
bool om_field_limit_workspace(om_field *field, const char *size, GError **error);

/* "tf32, nondeterministic". The caller frees it. */
char *om_objections_spell(uint32_t objections);

json_t *om_field_to_json(const om_field *field);
om_field om_field_from_json(const json_t *object);
