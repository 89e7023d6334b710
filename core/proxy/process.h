/* One worker process. It is paused whenever it is not answering a request, since idle thread pools
 * spin and would slow the backend whose turn it is. */
#pragma once

#include "core/results/result.h"
#include "core/worker/protocol.h"

typedef struct om_process om_process;

/* A `wrapped` command starts the worker in its turn, as a debugger does. It has the terminal, and
 * is neither paused nor hurried. */
om_process *om_process_start(char **command, bool wrapped, char **environment, int arena_fd,
                             om_outcome *outcome);

/* The program that started this one, on the socket in OM_CALLER_VARIABLE. It serves only once. */
om_process *om_process_adopt(int arena_fd, om_outcome *outcome);

/* Lets it finish, for a moment, and then kills it. */
void om_process_free(om_process *process);

/* Returns the reply's strings. Returns NULL, with a verdict of crash or timeout, if the process is
 * gone. `seconds` may be infinite. */
GStrv om_process_ask(om_process *process, const om_request *request, const void *payload,
                     double seconds, om_reply *reply, om_outcome *outcome);

/* Nanoseconds so far, over all its threads. Zeros if there is no process, or the kernel keeps none.
 */
typedef struct om_core_time {
  double ran, waited;
  double ran_in_helpers; /* the threads other than the first */
} om_core_time;

om_core_time om_process_core_time(const om_process *process);
