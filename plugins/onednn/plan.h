/* One of oneDNN's implementations of a problem, with the reorders that it needs around it. */
#pragma once

#include "plugins/onednn/recipe.h"

/* The problem's side of an operand. */
typedef struct {
  bool present;
  int tensor;               /* its place in the problem, or -1 */
  om_tensor shape;          /* as oneDNN sees it */
  dnnl_memory_desc_t md;    /* owned */
  dnnl_memory_desc_t dense; /* owned; only for a GRID */
  bool widened;             /* `dense` is of i32, and the tensor is not */
} given;

/* A primitive and what it is made from. The descriptor is NULL if there is none. */
typedef struct {
  dnnl_primitive_desc_t descriptor;
  dnnl_primitive_t primitive;
  dnnl_memory_t scratchpad;
} step;

typedef struct {
  int tensor; /* its place in the problem, or -1 */
  bool used;
  int64_t count;                /* of elements */
  bool apart;                   /* the primitive works on a copy, in the workspace */
  bool packed;                  /* that copy is of a constant, and in the packed memory instead */
  bool widened;                 /* that copy is of zero points, which a loop here takes to i32 */
  size_t at;                    /* of that copy */
  step in, out;                 /* reorders */
  dnnl_memory_t theirs, memory; /* the caller's, if it is reordered, and the primitive's */
} binding;

typedef struct {
  recipe recipe;
  char name[128];
  bool reorders;
  bool is_reference; /* one of oneDNN's plain loops, which are not meant to be fast */
  step main;
  step followers[MOST_POST_OPS]; /* the post-ops, if the recipe is unfused */
  struct {
    step step;
    size_t result_at, handover_at;
    dnnl_memory_t result, handover;
  } forward; /* only where it must run */
  binding bindings[MOST_OPERANDS];
  size_t scratchpad_at, workspace, packed;
  dnnl_stream_t stream;
} plan;

/* Takes the descriptor, and copies the recipe and any forward descriptor. Returns NULL if a reorder
 * or a follower is not possible. */
plan *plan_new(const recipe *r, const ingredients *in, const given *operands,
               dnnl_primitive_desc_t descriptor);
void plan_free(plan *p);

bool plan_same_formats(const plan *a, const plan *b);

/* Generates the code. It must come before running. */
dnnl_status_t plan_compile(plan *p, const given *operands, dnnl_engine_t engine);
dnnl_status_t plan_pack(const plan *p, const om_call *call);
dnnl_status_t plan_run(const plan *p, const om_call *call);

/* Attributes under which oneDNN takes its scratchpad from us, and adds `beta` times the output. */
dnnl_primitive_attr_t attributes_new(double beta);
