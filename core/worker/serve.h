/* The loop of a worker process: it answers the harness's requests with one plugin. */
#pragma once

#include <opmatch/plugin.h>

/* A Python interpreter calls these too, through worker.so. */
#pragma GCC visibility push(default)

/* Ties this process's life to its parent's. Call it before loading anything that might hang. */
void om_worker_attach(void);

/* Follows a job's runs, off the clock, to put in place the outputs that they left elsewhere. Its
 * message becomes the result's note. */
typedef om_status om_deliver(const om_call *call, om_message *why);

/* Returns when the harness hangs up. With no plugin, it tells the harness of the `failure`. Only an
 * interpreter gives `deliver`, and its plans may then decline on their first run. */
void om_worker_serve(const om_plugin *plugin, const char *failure, om_deliver *deliver);

#pragma GCC visibility pop
