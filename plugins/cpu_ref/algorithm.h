/* The ways in which cpu_ref can run a problem. */
#pragma once

#include <opmatch/plugin.h>
#include <stdbool.h>

/* Compiles a loop for AVX-512, AVX2 and SSE2, and chooses by the processor that it runs on. */
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))

enum { MOST_TENSORS = 16 };

typedef struct {
  const char *name;
  uint64_t workspace;
  int variant, threads;
  char declares[32];
  uint64_t packed;        /* bytes that `pack` fills, */
  uint32_t packed_inputs; /* from these, a bit each, which `run` then does not read */
} offer;

typedef struct {
  const char *ops; /* the start of the names of the ops that it runs */
  int variants;
  /* Given `variant` and `threads`, fills in the rest. False if that variant does not suit. */
  bool (*suits)(const om_problem *problem, offer *offer);
  om_status (*run)(const om_call *call, const offer *offer, om_message *why);
  bool any_type; /* otherwise it is given problems that are all f32 */
  void (*pack)(const om_call *call, const offer *offer); /* if an offer has `packed` bytes */
} algorithm;

extern const algorithm f32_gemm, f32_conv, attention_forward, attention_backward, on_loops;

extern const algorithm f32_tiled_gemm, f32_implicit_conv, f32_winograd;

/* This takes any: it is the fp64 reference, rounded once. */
extern const algorithm rounded_reference;

/* Whether floats can hold its numbers, indices and zero points aside. */
static inline bool fits_floats(const om_problem *problem) {
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    if (om_tensor_at(problem, i)->dtype == OM_F64 ||
        (om_tensor_at(problem, i)->dtype == OM_I32 && om_tensor_at(problem, i)->access & OM_WRITE))
      return false;
  return true;
}

static inline bool all_dense(const om_problem *problem, om_layout layout) {
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    if (!om_is_dense(om_tensor_at(problem, i), layout))
      return false;
  return true;
}

/* Where share `part` of `parts` starts. */
static inline int64_t share(int64_t count, int64_t part, int64_t parts) {
  return count / parts * part + count % parts * part / parts;
}

static inline int64_t divide_up(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t step) {
  return divide_up(a, step) * step;
}

static inline int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b) {
  return a > b ? a : b;
}
