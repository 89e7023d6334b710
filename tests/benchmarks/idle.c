/* A backend that does as little as one can and still pass: it copies one float. */
#include <opmatch/plugin.h>

static om_status list(void *state, const om_problem *problem, om_listing *listing,
                      om_message *why) {
  (void)state;
  if (!om_is_op(problem, "copy") || om_element_count(om_tensor_at(problem, 0)) != 1 ||
      om_tensor_at(problem, 0)->dtype != OM_F32 || om_tensor_at(problem, 1)->dtype != OM_F32)
    return om_say(why, OM_UNSUPPORTED, "it has only \"copy x=1\"");
  om_offer(listing, "idle", 0, NULL, 0);
  return OM_OK;
}

static om_status run(const om_call *call, om_message *why) {
  (void)why;
  *(float *)call->data[1] = *(const float *)call->data[0];
  return OM_OK;
}

const om_plugin *opmatch_plugin(void) {
  static const om_plugin plugin = {OM_PLUGIN_HEAD(1), .name = "idle", .list = list, .run = run};
  return &plugin;
}
