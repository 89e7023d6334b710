/* The loop of a worker process: it answers the harness's requests with one plugin. */
#pragma once

#include <opmatch/plugin.h>
#include <stdbool.h>

/* A Python interpreter calls these too, through worker.so. */
#pragma GCC visibility push(default)

/* Ties this process's life to its parent's. Call it before loading anything that might hang. */
void om_worker_attach(void);

/* What an interpreter adds to a plugin. Its plans may also decline on their first run. */
typedef struct om_interpreter {
  /* Follows a job's runs, off the clock, to put in place the outputs that they left elsewhere. Its
   * message becomes the result's note. */
  om_status (*deliver)(const om_call *call, om_message *why);
  const char *ops;     /* set by `open`: those that its functions name, one a line */
  const char *sources; /* likewise: the user's files that it has run, which count as libraries */
} om_interpreter;

/* Returns when the harness hangs up. With no plugin, it tells the harness of the `failure`.
 * `interpreter` is NULL for a plugin in C. */
void om_worker_serve(const om_plugin *plugin, const char *failure,
                     const om_interpreter *interpreter);

/* The same in steps, for a program that has started the harness itself. It keeps the descriptors.
 */
typedef struct om_worker om_worker;
om_worker *om_worker_new(const om_plugin *plugin, const char *failure,
                         const om_interpreter *interpreter, int socket, int arena);
/* Waits for one request. Returns false if the harness has hung up. */
bool om_worker_answer(om_worker *worker);
void om_worker_free(om_worker *worker);

#pragma GCC visibility pop
