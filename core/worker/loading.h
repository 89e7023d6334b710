/* Loading a plugin, into a worker or into a user's program. */
#pragma once

#include <opmatch/plugin.h>

/* Returns the shared object's table, or NULL. It is never unloaded, since its threads may live on.
 */
const om_plugin *om_plugin_load(const char *path, om_message *why);

/* Copies the table, with NULL in the slots that it is too old for, and checks it. */
om_status om_plugin_adopt(const om_plugin *theirs, om_plugin *copy, om_message *why);

/* `backend` has its size, and is otherwise zero. */
om_status om_plugin_open(const om_plugin *plugin, const om_option *options, size_t count,
                         om_backend *backend, om_message *why);

/* Copies what a plugin has offered, with 0 in the fields that it is too old for. */
om_algorithm om_algorithm_adopt(const om_algorithm *theirs);

om_status om_plugin_list(const om_plugin *plugin, void *state, const om_problem *problem,
                         om_listing *listing, om_message *why);

/* Shows the plugin only the constant inputs, so that it can do no other work off the clock. */
om_status om_plugin_pack(const om_plugin *plugin, const om_call *call, om_message *why);
