#include "core/worker/loading.h"

#include <dlfcn.h>

const om_plugin *om_plugin_load(const char *path, om_message *why) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    const char *cause = dlerror(), *missing = strstr(cause, ": cannot open shared object file");
    if (missing && strncmp(cause, path, strlen(path)) != 0)
      om_say(why, OM_FAILED,
             "it needs the library %.*s, which was not found; name its folder with libs=DIR",
             (int)(missing - cause), cause);
    else
      om_say(why, OM_FAILED, "it cannot be loaded as a plugin: %s", cause);
    return NULL;
  }
  const om_plugin *(*entry)(void) = dlsym(library, "opmatch_plugin");
  const om_plugin *plugin = entry ? entry() : NULL;
  if (!plugin)
    om_say(why, OM_FAILED,
           entry ? "its opmatch_plugin() returned NULL"
                 : "it is no plugin: it exports no function opmatch_plugin");
  return plugin;
}

om_status om_plugin_adopt(const om_plugin *theirs, om_plugin *copy, om_message *why) {
  *copy = (om_plugin){0};
  memcpy(copy, theirs, theirs->size < sizeof *copy ? theirs->size : sizeof *copy);
  if (copy->revision > OM_REVISION)
    return om_say(why, OM_FAILED,
                  "it is for revision %u of the plugin interface, and this opmatch has only %d",
                  copy->revision, OM_REVISION);
  const char *missing = !copy->name ? "name" : !copy->list ? "list" : !copy->run ? "run" : NULL;
  return missing ? om_say(why, OM_FAILED, "its om_plugin table lacks `%s`",
                          copy->size ? missing : "OM_PLUGIN_HEAD")
                 : OM_OK;
}

om_status om_plugin_open(const om_plugin *plugin, const om_option *options, size_t count,
                         om_backend *backend, om_message *why) {
  if (plugin->open)
    return plugin->open(options, count, backend, why);
  return count ? om_say(why, OM_FAILED, "it has no option '%s'", options[0].key) : OM_OK;
}

om_algorithm om_algorithm_adopt(const om_algorithm *theirs) {
  om_algorithm copy = {0};
  memcpy(&copy, theirs, theirs->size < sizeof copy ? offsetof(om_algorithm, packed) : sizeof copy);
  return copy;
}

om_status om_plugin_pack(const om_plugin *plugin, const om_call *call, om_message *why) {
  if (!plugin->pack)
    return om_say(why, OM_FAILED, "it offers packed bytes, but its om_plugin table lacks `pack`");
  void *data[sizeof call->problem->constant * 8];
  for (uint32_t i = 0; i < call->problem->tensor_count; i++)
    data[i] = call->problem->constant >> i & 1 ? call->data[i] : NULL;
  om_call only_constants = *call;
  only_constants.data = data;
  return plugin->pack(&only_constants, why);
}

om_status om_plugin_list(const om_plugin *plugin, void *state, const om_problem *problem,
                         om_listing *listing, om_message *why) {
  if (problem->revision > plugin->revision)
    return om_say(
        why, OM_UNSUPPORTED,
        "the case has a key or a type that is newer than the revision this plugin was written for");
  return plugin->list(state, problem, listing, why);
}
