/* The messages between the harness and a worker. Both come from one build, so this may change.
 *
 * A message is its struct and then `size` bytes. A reply's bytes are strings, each ending in a zero
 * byte: first the plugin's message, then those listed below. */
#pragma once

#include <opmatch/plugin.h>
#include <stdbool.h>

/* Descriptors that a worker inherits. Standard output is the plugin's to print on. */
enum { OM_SOCKET_FD = 3, OM_ARENA_FD = 4 };

enum { OM_JOB_TENSORS = 12, OM_PAGE = 4096, OM_GUARD = 4096 };

typedef enum {
  OM_DESCRIBE,  /* gives name, summary, flags */
  OM_OPEN,      /* takes keys and values; gives version, hardware, on a device?, list only?, ops */
  OM_LIBRARIES, /* gives the path of each loaded library */
  OM_LIST,      /* takes a problem; gives name, workspace, flags and declarations of each */
  OM_PREPARE,   /* takes a problem and an algorithm's name; gives the plan's number */
  OM_RUN,
  OM_RELEASE,
} om_verb;

/* A flag of an interpreter's algorithm that will not run the case. Its reason stands in place of
 * its declarations. */
enum { OM_DECLINES = 1 << 30 };

/* Bytes of the arena, the memory that all workers share with the harness. */
typedef struct om_span {
  uint64_t at, size;
} om_span;

/* A region is a tensor or the workspace, with its guard zones. It is whole pages, and the page
 * before and the page after it are inaccessible. */
typedef struct om_regions {
  uint64_t count; /* of tensors */
  om_span tensors[OM_JOB_TENSORS], workspace;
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

typedef struct om_job {
  om_regions regions;
  uint64_t data_at[OM_JOB_TENSORS];
  om_span workspace; /* within its region, which it leaves only the trailing guard of */
  int64_t calls;
  bool first;    /* of its plan */
  bool warm_up;  /* one more call comes first, off the clock */
  bool cold;     /* each call starts with empty caches, and is timed alone */
  bool fresh;    /* the tensors have changed: upload them */
  bool poisons;  /* the workspace and its guards, first */
  bool examined; /* the harness will look: download the tensors and the workspace's guards */
  uint8_t poison;
} om_job;

typedef struct om_request {
  om_verb verb;
  uint32_t size, plan;
  om_job job;
} om_request;

typedef struct om_reply {
  om_status status;
  uint32_t size;
  double timed_ns; /* of the job's calls together, on the backend's clock */
  double busy_ns;  /* inside `prepare` and `run`, on the host's */
} om_reply;

static inline om_span om_front_guard(const om_job *job) {
  return (om_span){job->workspace.at - OM_GUARD, OM_GUARD};
}

static inline om_span om_back_guard(const om_job *job) {
  uint64_t at = job->workspace.at + job->workspace.size;
  return (om_span){at, job->regions.workspace.at + job->regions.workspace.size - at};
}
