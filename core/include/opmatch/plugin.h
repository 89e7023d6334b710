/* The interface between opmatch and a backend. A plugin includes this header, links nothing of
 * opmatch's and exports one function:
 *
 *     const om_plugin *opmatch_plugin(void) {
 *       static const om_plugin it = {OM_PLUGIN_HEAD(1), .name = "my", .list = list, .run = run};
 *       return &it;
 *     }
 *
 * Compatibility. A plugin built against this header loads in every later release. Tables start
 * with their size and only grow at the end; enums only gain values; a missing slot counts as NULL.
 * A case with a key or a type that is newer than the plugin's revision never reaches it. New ops
 * do reach it, so `list` must refuse what it does not know.
 *
 * Threads. Calls come one at a time, except that distinct plans may run or pack at once. In a
 * user's program they may come from any thread, with its own OpenMP settings or within a parallel
 * region: a `run` that cannot be right there must fail.
 *
 * Honesty. A backend never falls back in silence, and never hides work from the clock: one that
 * converts a layout does so inside `run`, under an algorithm name that says so. The one exception
 * is `pack`, for inputs that the case calls constant. */
#ifndef OPMATCH_PLUGIN_H
#define OPMATCH_PLUGIN_H

#include <stdarg.h>
#include <stdio.h>

#include "problem.h"

#ifdef __cplusplus
extern "C" {
#endif

#define OM_REVISION 4

typedef enum om_status {
  OM_OK = 0,
  OM_UNSUPPORTED = 1, /* not this case, or not on this machine; nothing is broken */
  OM_FAILED = 2,      /* this call went wrong, and later ones can still work */
  OM_FATAL = 3        /* nothing more can work until the process is restarted */
} om_status;

/* Every status but OM_OK comes with a sentence that a user can act on. Starts empty. */
typedef struct om_message {
  char text[4096];
} om_message;

/* Fills in the message and returns the status: `return om_say(why, OM_UNSUPPORTED, "…");` */
__attribute__((format(printf, 3, 4))) static inline om_status
om_say(om_message *message, om_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message->text, sizeof message->text, format, arguments);
  va_end(arguments);
  return status;
}

/* Memory and a clock that are not the host's. All slots are required, and `state` is the one that
 * `open` gave. Device pointers must allow byte arithmetic. cuda.h has the table for CUDA. */
typedef struct om_device {
  uint32_t size; /* sizeof(om_device) */
  /* Aligned to 256 bytes. Returns OM_UNSUPPORTED if the device has no room. */
  om_status (*allocate)(void *state, size_t bytes, void **memory, om_message *why);
  void (*free)(void *state, void *memory);
  /* These three are complete when they return. */
  om_status (*upload)(void *state, void *to, const void *from, size_t bytes, om_message *why);
  om_status (*download)(void *state, void *to, const void *from, size_t bytes, om_message *why);
  om_status (*fill)(void *state, void *to, int byte, size_t bytes, om_message *why);
  /* Waits for all work on the device, on every stream. */
  om_status (*synchronize)(void *state, om_message *why);
  /* Empties the device's caches, for a cold time. Complete when it returns. */
  om_status (*evict)(void *state, om_message *why);
  /* Bracket one or more calls of `run`. Stopping waits for them, and gives the device's time. */
  om_status (*start_timer)(void *state, void *stream, om_message *why);
  om_status (*stop_timer)(void *state, void *stream, double *nanoseconds, om_message *why);
} om_device;

/* One `key=value` from `-b PLUGIN,key=value`. The strings last until `close`. */
typedef struct om_option {
  const char *key, *value;
} om_option;

/* What `open` reports. The caller zeroes the rest first, and every field is optional. */
typedef struct om_backend {
  uint32_t size;           /* sizeof(om_backend), as the caller knows it; set by the caller */
  void *state;             /* handed to every later call */
  char version[256];       /* of the library that was really loaded */
  char hardware[256];      /* what it runs on; then, after a ";", any settings */
  const om_device *device; /* NULL for host memory and the host's clock */
  void *stream;            /* handed to `run` when the caller has no stream of its own */
  int32_t list_only;       /* it can name its algorithms on this machine, but not run them */
} om_backend;

/* Left out unless `algo=` asks for it or the backend has nothing else: a slow fallback, say. */
enum { OM_LAST_RESORT = 1 };

typedef struct om_algorithm {
  uint32_t size;      /* sizeof(om_algorithm) */
  uint32_t flags;     /* OM_LAST_RESORT or 0 */
  const char *name;   /* unique within the case, and the same in another process */
  uint64_t workspace; /* bytes of scratch memory that `run` needs */
  /* NULL, or words with commas between, as in "tf32,nondeterministic". docs/declarations.md has
   * them all. */
  const char *declares;
  uint64_t packed; /* since revision 3: bytes that `pack` fills; 0 if it is not to be called */
} om_algorithm;

/* The most terms that one accumulator may take in a row, unless long_sums declares more. */
#define OM_LONGEST_CHAIN 65536

typedef struct om_listing {
  uint32_t size; /* sizeof(om_listing), as the caller knows it */
  /* Copies the algorithm and its strings. */
  void (*add)(struct om_listing *listing, const om_algorithm *algorithm);
} om_listing;

static inline void om_offer_packed(om_listing *listing, const char *name, uint64_t workspace,
                                   uint64_t packed, const char *declares, uint32_t flags) {
  om_algorithm algorithm = {sizeof(om_algorithm), flags, name, workspace, declares, packed};
  listing->add(listing, &algorithm);
}

static inline void om_offer(om_listing *listing, const char *name, uint64_t workspace,
                            const char *declares, uint32_t flags) {
  om_offer_packed(listing, name, workspace, 0, declares, flags);
}

/* One run. The caller owns all of the memory, which is the device's if there is one, and may hand
 * over other pointers next time. */
typedef struct om_call {
  uint32_t size; /* sizeof(om_call), as the caller knows it */
  void *state;
  const om_problem *problem;
  const char *algorithm;
  void *plan;        /* from `prepare`; NULL without it */
  void *const *data; /* each tensor's first element, in the problem's order */
  void *workspace;   /* aligned to 256 bytes; holds rubbish, and keeps nothing between calls */
  void *stream;
  /* Since revision 3. Aligned to 256 bytes; `pack` writes it and `run` only reads it. NULL if the
   * algorithm packs nothing. */
  void *packed;
} om_call;

/* NULL if the problem has no such tensor. */
static inline void *om_data(const om_call *call, const char *name) {
  int index = om_tensor_index(call->problem, name);
  return index < 0 ? NULL : call->data[index];
}

enum {
  OM_ONLY_WHEN_NAMED = 1, /* used only when -b names it */
  OM_NEVER_TIMED = 2,     /* its speed means nothing: an emulator, say */
  OM_NEEDS_WORKER = 4,    /* it cannot be loaded into a user's program by dispatch.h */
  OM_SLOW_TO_START =
      8 /* `open` and a plan's first run may compile or tune, and get 20 times the time limit */
};

typedef struct om_plugin {
  uint32_t size, revision; /* OM_PLUGIN_HEAD */
  const char *name;        /* required */
  const char *summary;     /* one line, for `opmatch backends` */
  uint32_t flags;

  /* Optional; without it the backend takes no options. Returns OM_UNSUPPORTED if this machine
   * cannot run the backend, and OM_FAILED for an option that it does not know. */
  om_status (*open)(const om_option *options, size_t count, om_backend *backend, om_message *why);
  /* Optional. Follows a successful `open`, once every plan is released. */
  void (*close)(void *state);

  /* Required. Offers each algorithm that can run the problem, the library's own choice first, or
   * returns OM_UNSUPPORTED and names the key at fault. */
  om_status (*list)(void *state, const om_problem *problem, om_listing *listing, om_message *why);

  /* Optional. Builds a plan for an algorithm that `list` offered, perhaps in another process. It is
   * timed apart from `run`. The problem and the name outlive the plan. On success, any message
   * becomes the result's note. */
  om_status (*prepare)(void *state, const om_problem *problem, const char *algorithm, void **plan,
                       om_message *why);
  /* Optional. */
  void (*release)(void *state, void *plan);

  /* Required. Writes every element of every output, and nothing else but the workspace. On the host
   * the work is done when it returns; on a device it is only enqueued, on the call's stream. */
  om_status (*run)(const om_call *call, om_message *why);

  const void *reserved; /* leave it NULL */

  /* Since revision 3, and required if an algorithm is offered with `packed` bytes. Turns the
   * problem's constant inputs into whatever `run` wants, off the clock. It is called before the
   * first run, and again whenever they change. Only they have data; the other pointers are NULL.
   * All that it works out must go in `packed`, which holds rubbish, and nothing in the plan or the
   * state: the runs may be those of other plans of the same problem and algorithm. They still get
   * the inputs themselves. It may use the workspace and the stream as `run` does. */
  om_status (*pack)(const om_call *call, om_message *why);
} om_plugin;

/* Give the number of the revision that the code was written for, not OM_REVISION: recompiling must
 * not claim keys that the code has never heard of. */
#define OM_PLUGIN_HEAD(written_for) .size = sizeof(om_plugin), .revision = (written_for)

/* The table must last as long as the plugin is loaded. */
__attribute__((visibility("default"))) const om_plugin *opmatch_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
