/* One way of running a problem, and what it owns.
 *
 * A plan remembers its first failure, and every helper does nothing once there is one. So the code
 * for an op reads straight through, and its caller looks at `status` once. */
#pragma once

#include <opmatch/cuda.h>
#include <pthread.h>

#include "plugins/common/axes.h"
#include "plugins/cudnn/libraries.h"

typedef cudnnBackendDescriptor_t descriptor;

typedef struct plan plan;

typedef struct {
  om_cuda cuda;
  cudnnHandle_t handle; /* these two are NULL with `device=` */
  cublasHandle_t blas;
  descriptor absent_gpu; /* with `device=`, its properties */
  plan *own;             /* holds that descriptor */
  pthread_mutex_t lock;  /* the handles take one thread at a time */
} backend;

/* In place of an op's name: every op that has a graph. */
#define DEFINED "*"

typedef struct {
  const char *op; /* or DEFINED */
  /* NULL if `build` makes a graph, and then each of the graph's engines is an algorithm. */
  const char *name;
  void (*build)(plan *p);
  /* Calls outside the graph API, which follow the graph if there is one. */
  void (*run)(plan *p, const om_call *call);
  int variant;
  /* Where an op has two graphs, the second's engines have this in their names, as in ":word". */
  const char *tag;
} method;

/* Each ends with a method that has no op. An op's come in the order that frameworks prefer. */
extern const method conv_methods[], gemm_methods[], gemm_lt_methods[], batchnorm_methods[],
    norm_methods[], pool_methods[], softmax_methods[], activation_methods[], binary_methods[],
    reduce_methods[], attention_methods[], ctc_methods[], defined_methods[];

enum { MOST_TENSORS = 12, MOST_BINDINGS = 32, MOST_OPERATIONS = 64 };

/* What a tensor of the graph stands for. */
enum { A_NUMBER = -1, A_TABLE = -2, IN_THE_WORKSPACE = -3 };
typedef struct {
  int tensor; /* an index among the problem's, or else one of those */
  union {
    float single;
    double wide;
    int32_t whole;
    struct {
      void *memory; /* the host's, until `upload_tables` */
      size_t bytes;
    } table;
    size_t offset;
  } value;
} binding;

struct plan {
  backend *backend;
  const om_problem *problem;
  const method *method;
  om_status status;
  om_message *why;
  struct possession *possessions;

  /* Set by `build`, where they apply. */
  const char *declares, *suffix; /* an engine's notes add to the first */
  const char *advice;            /* if no engine takes the graph, in place of cuDNN's reason */
  int32_t input_type;            /* of what a graph multiplies; at first, of the first tensor */
  int64_t terms;                 /* in each of a graph's sums of products */
  bool uses_atomics;             /* although its engines' notes do not say so */
  size_t workspace;
  size_t scratch; /* bytes of a graph's own tensors, which come before its engine's workspace */
  cudnnTensorDescriptor_t tensors[MOST_TENSORS]; /* in the problem's order */
  void *settings;                                /* the op's own, for its `run` */

  descriptor operations[MOST_OPERATIONS], graph, executable;
  binding bindings[MOST_BINDINGS]; /* by the tensors' unique ids, which count from 1 */
  int operation_count, binding_count, virtual_count;
};

/* Builds the method, unless that is NULL. */
plan *plan_new(backend *b, const om_problem *problem, const method *m, om_message *why);
void plan_free(plan *p);

/* `release` is called when the plan is freed, on the newest first. Returns the thing. */
void *own(plan *p, void *thing, void (*release)(void *thing));

/* Releases all that the plan has come to own since its `possessions` had this value. */
void disown_since(plan *p, const struct possession *mark);

/* Zeroed memory that the plan owns. */
void *plan_memory(plan *p, size_t bytes);
void *plan_device_memory(plan *p, size_t bytes);

static inline bool going(const plan *p) {
  return p->status == OM_OK;
}

/* Refuses the problem unless the rule holds, and returns whether the plan is still going. */
__attribute__((format(printf, 3, 4))) bool require(plan *p, bool holds, const char *format, ...);

/* The same with no reason, for a method that is merely not meant for this problem. */
bool applies(plan *p, bool holds);

/* In a table whose entries start with a name, the one for the problem's `fn`. If there is none, it
 * refuses the problem and gives the last, whose name is NULL. */
const void *entry_for_fn(plan *p, const void *table, size_t entry_size);

/* Calls a cuDNN function, unless the plan has failed. */
#define CUDNN(p, function, ...)                                                                    \
  check_cudnn(p, #function, going(p) ? lib.function(__VA_ARGS__) : CUDNN_STATUS_SUCCESS)

/* Both return whether the plan is still going. */
bool check_cudnn(plan *p, const char *doing, cudnnStatus_t status);
bool check_cuda(plan *p, const char *doing, cudaError_t error);

/* Empties cuDNN's log of what it has declined, and gives the root cause as " (cuDNN says: …)". */
void take_reason(om_message *reason);

/* After a library's call has failed: OM_FATAL if it broke the GPU's context, or else OM_FAILED. */
om_status failure_on(const backend *b);

/* Adds a word to a list of them, as far as it fits. */
void append(char *list, size_t size, const char *separator, const char *word);

/* Running out of memory for a few bytes costs the worker, which is then restarted. */
static inline void *or_die(void *allocated) {
  if (!allocated)
    abort();
  return allocated;
}
