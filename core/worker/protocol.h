/* The messages between the harness and a worker. Both come from one build, so this may change.
 *
 * A message is its struct and then `size` bytes. A reply's bytes are strings, each ending in a zero
 * byte: first the plugin's message, then those listed below. */
#pragma once

#include <stdbool.h>

#include "core/examiner/errand.h"

/* Descriptors that a worker inherits. Standard output is the plugin's to print on. */
enum { OM_SOCKET_FD = 3, OM_ARENA_FD = 4 };

/* The examiner's path. The harness sets it, unless the user has. */
#define OM_EXAMINER_VARIABLE "OPMATCH_EXAMINER"

enum { OM_JOB_TENSORS = 32, OM_PAGE = 4096, OM_GUARD = 4096 };

typedef enum {
  OM_DESCRIBE,  /* gives name, summary, flags */
  OM_OPEN,      /* takes keys and values; gives version, hardware, on a device?, list only?, ops */
  OM_LIBRARIES, /* gives the path of each loaded library */
  OM_LIST,      /* takes a problem; gives name, workspace, flags, declarations and packed of each */
  OM_PREPARE,   /* takes a problem and an algorithm's name; gives the plan's number */
  OM_RUN,
  OM_RELEASE,
  /* These two are for outputs that a run has left on its device. */
  OM_FETCH,
  OM_EXAMINE, /* takes an om_placed_errand */
} om_verb;

/* A flag of an interpreter's algorithm that will not run the case. Its reason stands in place of
 * its declarations. */
enum { OM_DECLINES = 1 << 30 };

/* A status of a run that is a verdict: what an interpreter returned is not like the outputs, or
 * packed memory was misused. */
enum { OM_UNLIKE = OM_FATAL + 1 };

/* Holds a socket's descriptor, if the program that started the harness is to be a worker. That gets
 * the arena's descriptor first, with one byte. */
#define OM_CALLER_VARIABLE "OPMATCH_CALLER"

/* Bytes of the arena, the memory that all workers share with the harness. */
typedef struct om_span {
  uint64_t at, size;
} om_span;

/* A region is a tensor or the workspace, with its guard zones. It is whole pages, and the page
 * before and the page after it are inaccessible. */
typedef struct om_regions {
  uint64_t count; /* of tensors */
  om_span tensors[OM_JOB_TENSORS], workspace;
  uint64_t access[OM_JOB_TENSORS]; /* 0 for an input whose place an output has taken */
  /* A tensor whose slices are very far apart lies in pieces, each a slice with its guard zones, and
   * the memory between them is never touched. Any other is one piece, its whole region. */
  struct {
    uint64_t count, step, size;
  } pieces[OM_JOB_TENSORS];
} om_regions;

static inline om_span om_piece(const om_regions *regions, uint64_t tensor, uint64_t piece) {
  return (om_span){regions->tensors[tensor].at + piece * regions->pieces[tensor].step,
                   regions->pieces[tensor].size};
}

/* The tray follows the regions. It holds an errand's weights, and then its result. */
enum { OM_TRAY = OM_MOST_CELLS * sizeof(uint64_t) };

static inline uint64_t om_tray_at(const om_regions *regions) {
  return regions->workspace.at + regions->workspace.size + OM_PAGE;
}

/* Each rises when the harness wants those tensors set anew, and is never 0. */
typedef struct om_editions {
  uint64_t inputs, outputs;
} om_editions;

typedef struct om_job {
  om_regions regions;
  uint64_t data_at[OM_JOB_TENSORS];
  uint64_t solid[OM_JOB_TENSORS]; /* the bytes of each tensor that has no gaps, or else 0 */
  om_span workspace; /* within its region, which it leaves only the trailing guard of */
  om_editions editions;
  int64_t calls;
  uint64_t packs;        /* if not 0, the constants are first packed anew, into so many bytes */
  bool first;            /* of its plan */
  bool warm_up;          /* one more call comes first, off the clock */
  bool cold;             /* each call starts with empty caches, and is timed alone */
  bool poisons;          /* the workspace and its guards, first */
  bool examined;         /* the harness will look at what it leaves */
  bool may_stay;         /* it is large, and its outputs have no gaps */
  uint8_t poison, guard; /* of the outputs */
} om_job;

typedef struct om_placed_errand {
  om_errand errand;
  uint64_t at; /* its tensor's first element */
} om_placed_errand;

typedef struct om_request {
  om_verb verb;
  uint32_t size, plan;
  om_job job;
} om_request;

typedef struct om_reply {
  om_status status;
  uint32_t size;
  double timed_ns; /* of the job's calls together, on the backend's clock */
  double busy_ns;  /* inside `prepare`, `pack` and `run`, on the host's */
  /* Of an examined run. */
  uint64_t changed_at; /* where it first changed an input's region, or 0 */
  bool outputs_stay;   /* on the device. The arena has only their guards */
} om_reply;

static inline om_span om_front_guard(const om_job *job) {
  return (om_span){job->workspace.at - OM_GUARD, OM_GUARD};
}

static inline om_span om_back_guard(const om_job *job) {
  uint64_t at = job->workspace.at + job->workspace.size;
  return (om_span){at, job->regions.workspace.at + job->regions.workspace.size - at};
}

static inline om_span om_guarded_workspace(const om_job *job) {
  om_span front = om_front_guard(job), back = om_back_guard(job);
  return (om_span){front.at, back.at + back.size - front.at};
}
