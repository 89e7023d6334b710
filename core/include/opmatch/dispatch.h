/* Running the winners of a table from `opmatch pick` inside your own program, on your own memory
 * and stream. Link with -lopmatch.
 *
 *     om_dispatch_open("table.json", NULL, &table, &why);
 *     om_dispatch_prepare(table, "gemm a=64x32 b=32x16", 0, &plan, &why);
 *     om_dispatch_run(plan, (void *[]){a, b, c}, workspace, NULL, &why);
 *
 * Threads. Any call may come from any thread, and several may run one plan at once, each with its
 * own outputs and workspace. Runs wait while a table is opened or a plan is built. A backend that
 * has OpenMP threads of its own fails within a parallel region.
 *
 * Wherever there is a `why`, it may be NULL. A flag that this library does not know is an error.
 *
 * A table names the plugins to load, so trust it as you would a program. A backend that crashes
 * here takes your program with it. */
#ifndef OPMATCH_DISPATCH_H
#define OPMATCH_DISPATCH_H

#include "plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct om_dispatch_table om_dispatch_table;
typedef struct om_dispatch_plan om_dispatch_plan;

enum {
  OM_ON_DEVICE = 1,    /* the tensors are in a device's memory, not the host's */
  OM_EVEN_IF_STALE = 2 /* accept a table from another machine, library version or build */
};

typedef struct om_dispatch_settings {
  uint32_t size;  /* sizeof(om_dispatch_settings) */
  uint32_t flags; /* OM_ON_DEVICE and OM_EVEN_IF_STALE */
  /* For each backend, in place of any with the same key that it was measured with: gpu=1, say. A
   * key such as "cudnn.gpu" goes only to the backend with that label. */
  const om_option *options;
  size_t option_count;
  /* Optional, and for opmatch's Python package. Gives the table of a backend that is the Python
   * file at `path`, and that the table describes in this JSON. Without it, such winners give way to
   * the best that are in C. */
  om_status (*interpret)(const char *path, const char *description, const om_plugin **plugin,
                         om_message *why);
} om_dispatch_settings;

/* Reads the table and opens its backends. `settings` may be NULL. Returns OM_UNSUPPORTED if the
 * table does not hold here, since the machine or a library is not the one that was measured; with
 * OM_EVEN_IF_STALE that is OM_OK, and `why` still says so. Otherwise `why` is left empty. */
om_status om_dispatch_open(const char *path, const om_dispatch_settings *settings,
                           om_dispatch_table **table, om_message *why);

/* Follows the release of its plans. NULL is ignored. */
void om_dispatch_close(om_dispatch_table *table);

/* For a case that is not in the table, take the winner of the nearest one that accepts it. Nothing
 * has checked that algorithm on this case. */
enum { OM_GUESS = 256 };

/* Plans a case, which is spelt as on the command line. Returns OM_UNSUPPORTED for a miss. A case
 * that was measured and has no winner is a miss even with OM_GUESS. */
om_status om_dispatch_prepare(om_dispatch_table *table, const char *text, uint32_t flags,
                              om_dispatch_plan **plan, om_message *why);

/* NULL is ignored. */
void om_dispatch_release(om_dispatch_plan *plan);

/* It lasts as long as its plan, and may grow at the end. */
typedef struct om_dispatch_choice {
  uint32_t size;
  const om_problem *problem; /* the tensors, in the order that om_dispatch_run takes them */
  const char *backend, *algorithm;
  const char *declares;     /* words with commas between; may be empty */
  const char *guessed_from; /* the nearest case, or NULL if this one was checked */
  uint64_t workspace;       /* bytes */
  uint64_t packed;          /* bytes, for om_dispatch_pack; 0 unless the case has `constant=` */
  uint32_t flags;           /* OM_LAST_RESORT or 0 */
} om_dispatch_choice;

const om_dispatch_choice *om_dispatch_describe(const om_dispatch_plan *plan);

/* For a case with `constant=`: call it before the first run, and whenever those inputs change, but
 * not while the plan runs. Only their entries of `data` are read, and each run must be given the
 * same ones, so make a plan for each layer. `packed` lies on a 256-byte boundary, and must stay as
 * it is for as long as the plan runs. If the choice packs nothing, it may be NULL and the call does
 * nothing. The rest is as for om_dispatch_run. */
om_status om_dispatch_pack(om_dispatch_plan *plan, void *const *data, void *packed, void *workspace,
                           void *stream, om_message *why);

/* `data` has each tensor's first element. As when they were checked, each must lie its `offset`,
 * usually 0, past a 256-byte boundary, and the workspace on one. The workspace may be NULL if none
 * is needed. On the host the work is done when it returns. On a device it is enqueued on `stream`,
 * where NULL is the default stream, and that device must be the thread's current one. */
om_status om_dispatch_run(om_dispatch_plan *plan, void *const *data, void *workspace, void *stream,
                          om_message *why);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
