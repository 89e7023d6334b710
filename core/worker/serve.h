/* The loop of a worker process: it answers the harness's requests with one plugin. */
#pragma once

#include <opmatch/plugin.h>

/* Ties this process's life to its parent's. Call it before loading anything that might hang. */
void om_worker_attach(void);

/* Returns when the harness hangs up. With no plugin, it tells the harness of the `failure`. */
void om_worker_serve(const om_plugin *plugin, const char *failure);
