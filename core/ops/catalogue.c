#include "core/ops/catalogue.h"

#include "core/base/text.h"
#include "core/ops/resemblance.h"

const om_op *const om_ops[] = {
#define OM_OP(op) &(op),
#include "core/ops/registered.h"
#undef OM_OP
    NULL,
};

const om_op *om_op_named(const char *name, GError **error) {
  const char *names[G_N_ELEMENTS(om_ops)] = {NULL};
  for (int i = 0; om_ops[i]; i++) {
    names[i] = om_ops[i]->name;
    if (g_ascii_strcasecmp(name, names[i]) == 0)
      return om_ops[i];
  }
  if (!error)
    return NULL;
  g_autofree char *meant = om_op_meant_by(name);
  const char *nearest = meant ? meant : om_nearest_within(name, names, strlen(name) / 3);
  if (nearest)
    om_set_error(error, "there is no op '%s'; did you mean %s?", name, nearest);
  else
    om_set_error(error, "there is no op '%s'; `opmatch ops` lists them", name);
  return NULL;
}
