/* A backend on OpenMP keeps to the number of threads that it was opened with, whichever thread of a
 * user's program calls it: its plans and workspaces are laid out for that many. */
#pragma once

#include <omp.h>
#include <opmatch/plugin.h>

static inline int team_size(void) {
  return omp_get_max_threads() < omp_get_thread_limit() ? omp_get_max_threads()
                                                        : omp_get_thread_limit();
}

/* On success, `before` is for omp_set_num_threads once the work is done. */
static inline om_status team_enter(int threads, int *before, om_message *why) {
  *before = omp_get_max_threads();
  if (threads > 1 && omp_in_parallel())
    return om_say(why, OM_FAILED,
                  "it needs %d OpenMP threads of its own, and was called within a parallel region; "
                  "call it from outside, or measure and open it with one thread",
                  threads);
  omp_set_num_threads(threads);
  return OM_OK;
}
