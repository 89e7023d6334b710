#include "plugins/onednn/plan.h"

#include <opmatch/elements.h>
#include <stdlib.h>

#define TRY(call)                                                                                  \
  do {                                                                                             \
    dnnl_status_t status_ = (call);                                                                \
    if (status_ != dnnl_success)                                                                   \
      return status_;                                                                              \
  } while (0)

dnnl_primitive_attr_t attributes_new(double beta) {
  dnnl_primitive_attr_t attributes = NULL;
  dnnl_post_ops_t sum = NULL;
  dnnl_primitive_attr_create(&attributes);
  dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user);
  if (beta != 0 && dnnl_post_ops_create(&sum) == dnnl_success) {
    dnnl_post_ops_append_sum(sum, (float)beta, 0, dnnl_data_type_undef);
    dnnl_primitive_attr_set_post_ops(attributes, sum);
    dnnl_post_ops_destroy(sum);
  }
  return attributes;
}

static const_dnnl_memory_desc_t argument_md(const step *s, int argument) {
  return dnnl_primitive_desc_query_md(s->descriptor, dnnl_query_exec_arg_md, argument);
}

static size_t scratchpad_size(const step *s) {
  return s->descriptor ? dnnl_memory_desc_get_size(argument_md(s, DNNL_ARG_SCRATCHPAD)) : 0;
}

static bool describe_reorder(step *s, const_dnnl_memory_desc_t from, const_dnnl_memory_desc_t to,
                             double beta, dnnl_engine_t engine) {
  dnnl_primitive_attr_t attributes = attributes_new(beta);
  dnnl_status_t status =
      dnnl_reorder_primitive_desc_create(&s->descriptor, from, engine, to, engine, attributes);
  dnnl_primitive_attr_destroy(attributes);
  return status == dnnl_success;
}

/* Returns where, in memory of which so much is `used`. */
static size_t make_room(size_t *used, const_dnnl_memory_desc_t md) {
  size_t at = *used;
  *used += (dnnl_memory_desc_get_size(md) + 255) / 256 * 256;
  return at;
}

/* NULL unless the operand is a follower's. */
static const step *follower_taking(const plan *p, int index) {
  for (int i = 0; index && p->followers[0].descriptor && i < p->recipe.post_op_count; i++)
    if (p->recipe.post_ops[i].operand == index)
      return &p->followers[i];
  return NULL;
}

/* The primitive's side of an operand. Of size 0 if neither pass has a use for it. */
static const_dnnl_memory_desc_t wanted_md(const plan *p, int index, const given *g) {
  const operand *o = &p->recipe.operands[index];
  if (o->kind == FLOATS)
    return g->md;
  if (o->kind == GRID)
    return g->dense;
  if (follower_taking(p, index))
    return argument_md(follower_taking(p, index), DNNL_ARG_SRC_1);
  return argument_md(index == 0 && p->forward.step.descriptor ? &p->forward.step : &p->main,
                     o->argument);
}

static bool bind(plan *p, int index, const om_problem *problem, const given *g,
                 dnnl_engine_t engine) {
  const operand *o = &p->recipe.operands[index];
  binding *b = &p->bindings[index];
  const_dnnl_memory_desc_t wanted = wanted_md(p, index, g);
  b->used = dnnl_memory_desc_get_size(wanted) > 0;
  b->count = om_element_count(&g->shape);
  bool accumulates = o->kind != FLOATS && g->shape.access == (OM_READ | OM_WRITE);
  bool summed_by_reorder = accumulates && !p->recipe.sums;
  b->tensor = g->tensor;
  b->apart = o->kind == FLOATS || summed_by_reorder || !dnnl_memory_desc_equal(wanted, g->md);
  if (!b->used || !b->apart)
    return true;
  b->packed = o->kind != FLOATS && problem->constant >> g->tensor & 1;
  b->at = make_room(b->packed ? &p->packed : &p->scratchpad_at, wanted);
  if (o->kind == FLOATS)
    return true;

  p->reorders |= !b->packed;
  b->widened = g->widened;
  if (b->widened)
    return true;
  double beta = summed_by_reorder ? om_real(problem, "beta") : 0;
  bool reads = g->shape.access & OM_READ && !summed_by_reorder;
  return (!reads || describe_reorder(&b->in, g->md, wanted, 0, engine)) &&
         (!(g->shape.access & OM_WRITE) || describe_reorder(&b->out, wanted, g->md, beta, engine));
}

static size_t larger(size_t a, size_t b) {
  return a > b ? a : b;
}

static bool add_forward(plan *p, const_dnnl_primitive_desc_t forward) {
  step *s = &p->forward.step;
  if (!forward || !dnnl_memory_desc_get_size(argument_md(&p->main, DNNL_ARG_WORKSPACE)))
    return true;
  if (dnnl_primitive_desc_clone(&s->descriptor, forward) != dnnl_success)
    return false;
  p->forward.result_at = make_room(&p->scratchpad_at, argument_md(s, DNNL_ARG_DST));
  p->forward.handover_at = make_room(&p->scratchpad_at, argument_md(s, DNNL_ARG_WORKSPACE));
  return true;
}

static bool add_followers(plan *p, const ingredients *in) {
  for (int i = 0; p->recipe.unfused_in && i < p->recipe.post_op_count; i++)
    if (create_apart(&p->followers[i].descriptor, in->engine, &p->recipe.post_ops[i],
                     argument_md(&p->main, DNNL_ARG_DST), in->md, in->attributes) != dnnl_success)
      return false;
  return true;
}

plan *plan_new(const recipe *r, const ingredients *in, const given *operands,
               dnnl_primitive_desc_t descriptor) {
  plan *p = calloc(1, sizeof *p);
  if (!p) {
    dnnl_primitive_desc_destroy(descriptor);
    return NULL;
  }
  p->recipe = *r;
  p->main.descriptor = descriptor;
  bool ok = add_forward(p, in->forward) && add_followers(p, in);
  size_t scratchpad = larger(scratchpad_size(&p->main), scratchpad_size(&p->forward.step));
  for (int i = 0; ok && i < r->post_op_count; i++)
    scratchpad = larger(scratchpad, scratchpad_size(&p->followers[i]));
  for (int i = 0; ok && i < MOST_OPERANDS; i++) {
    ok = !operands[i].present || bind(p, i, in->problem, &operands[i], in->engine);
    scratchpad = larger(scratchpad, larger(scratchpad_size(&p->bindings[i].in),
                                           scratchpad_size(&p->bindings[i].out)));
  }
  if (!ok) {
    plan_free(p);
    return NULL;
  }
  /* The scratchpad comes last, so that a kernel which overruns it meets the guard zone. */
  p->workspace = p->scratchpad_at + scratchpad;
  const char *name = "";
  dnnl_primitive_desc_query(descriptor, dnnl_query_impl_info_str, 0, (void *)&name);
  p->is_reference = strncmp(name, "ref", 3) == 0 || strstr(name, "ref:");
  snprintf(p->name, sizeof p->name, "%s%s%s%s", r->label ? r->label : "", name,
           p->forward.step.descriptor ? "+forward" : "", p->reorders ? "+reorder" : "");
  return p;
}

static void step_free(step *s) {
  dnnl_memory_destroy(s->scratchpad);
  dnnl_primitive_destroy(s->primitive);
  dnnl_primitive_desc_destroy(s->descriptor);
}

void plan_free(plan *p) {
  for (binding *b = p->bindings; b < p->bindings + MOST_OPERANDS; b++) {
    step_free(&b->in);
    step_free(&b->out);
    dnnl_memory_destroy(b->theirs);
    dnnl_memory_destroy(b->memory);
  }
  step_free(&p->main);
  for (int i = 0; i < p->recipe.post_op_count; i++)
    step_free(&p->followers[i]);
  step_free(&p->forward.step);
  dnnl_memory_destroy(p->forward.result);
  dnnl_memory_destroy(p->forward.handover);
  dnnl_stream_destroy(p->stream);
  free(p);
}

bool plan_same_formats(const plan *a, const plan *b) {
  for (const operand *o = a->recipe.operands; o->argument; o++)
    if (o->kind != FLOATS && !dnnl_memory_desc_equal(argument_md(&a->main, o->argument),
                                                     argument_md(&b->main, o->argument)))
      return false;
  return true;
}

static dnnl_status_t step_compile(step *s, dnnl_engine_t engine) {
  if (!s->descriptor)
    return dnnl_success;
  TRY(dnnl_primitive_create(&s->primitive, s->descriptor));
  return dnnl_memory_create(&s->scratchpad, argument_md(s, DNNL_ARG_SCRATCHPAD), engine,
                            DNNL_MEMORY_NONE);
}

dnnl_status_t plan_compile(plan *p, const given *operands, dnnl_engine_t engine) {
  for (int i = 0; i < MOST_OPERANDS; i++) {
    binding *b = &p->bindings[i];
    if (!b->used)
      continue;
    TRY(dnnl_memory_create(&b->memory, wanted_md(p, i, &operands[i]), engine, DNNL_MEMORY_NONE));
    TRY(dnnl_memory_create(&b->theirs, operands[i].md, engine, DNNL_MEMORY_NONE));
    TRY(step_compile(&b->in, engine));
    TRY(step_compile(&b->out, engine));
  }
  step *forward = &p->forward.step;
  if (forward->descriptor) {
    TRY(dnnl_memory_create(&p->forward.result, argument_md(forward, DNNL_ARG_DST), engine,
                           DNNL_MEMORY_NONE));
    TRY(dnnl_memory_create(&p->forward.handover, argument_md(forward, DNNL_ARG_WORKSPACE), engine,
                           DNNL_MEMORY_NONE));
  }
  TRY(step_compile(forward, engine));
  TRY(step_compile(&p->main, engine));
  for (int i = 0; i < p->recipe.post_op_count; i++)
    TRY(step_compile(&p->followers[i], engine));
  return dnnl_stream_create(&p->stream, engine, dnnl_stream_default_flags);
}

/* `arguments` has room for one more. */
static dnnl_status_t execute(const plan *p, const step *s, const om_call *call,
                             dnnl_exec_arg_t *arguments, int count) {
  TRY(dnnl_memory_set_data_handle(s->scratchpad, (char *)call->workspace + p->scratchpad_at));
  arguments[count++] = (dnnl_exec_arg_t){DNNL_ARG_SCRATCHPAD, s->scratchpad};
  TRY(dnnl_primitive_execute(s->primitive, p->stream, count, arguments));
  return dnnl_stream_wait(p->stream);
}

static dnnl_status_t reorder(const plan *p, const step *s, const om_call *call, dnnl_memory_t from,
                             dnnl_memory_t to) {
  dnnl_exec_arg_t arguments[3] = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
  return s->primitive ? execute(p, s, call, arguments, 2) : dnnl_success;
}

/* Copies between a vector and its tensor, if that is read or written as `access` says. */
static void copy_vector(const om_call *call, int index, float *values, int access) {
  const om_tensor *tensor = values && index >= 0 ? om_tensor_at(call->problem, index) : NULL;
  if (!tensor || !(tensor->access & access))
    return;
  for (int64_t i = 0, count = om_element_count(tensor); i < count; i++) {
    int64_t offset = tensor->rank == 1 ? i * tensor->strides[0] : om_element_offset(tensor, i);
    if (access == OM_READ)
      values[i] = (float)om_load(tensor->dtype, call->data[index], offset);
    else
      om_store(tensor->dtype, call->data[index], offset, values[i]);
  }
}

static dnnl_status_t run_forward(const plan *p, const om_call *call) {
  TRY(dnnl_memory_set_data_handle(p->forward.result,
                                  (char *)call->workspace + p->forward.result_at));
  TRY(dnnl_memory_set_data_handle(p->forward.handover,
                                  (char *)call->workspace + p->forward.handover_at));
  dnnl_exec_arg_t arguments[4] = {{DNNL_ARG_SRC, p->bindings[0].memory},
                                  {DNNL_ARG_DST, p->forward.result},
                                  {DNNL_ARG_WORKSPACE, p->forward.handover}};
  return execute(p, &p->forward.step, call, arguments, 3);
}

static dnnl_status_t run_followers(const plan *p, const om_call *call, dnnl_memory_t result) {
  for (int i = 0; p->recipe.unfused_in && i < p->recipe.post_op_count; i++) {
    int second = p->recipe.post_ops[i].operand;
    dnnl_exec_arg_t arguments[4] = {{DNNL_ARG_SRC, result},
                                    {DNNL_ARG_DST, result},
                                    {DNNL_ARG_SRC_1, p->bindings[second].memory}};
    TRY(execute(p, &p->followers[i], call, arguments, second ? 3 : 2));
  }
  return dnnl_success;
}

static void *place_of(const binding *b, const om_call *call) {
  return b->apart ? (char *)(b->packed ? call->packed : call->workspace) + b->at
                  : call->data[b->tensor];
}

static dnnl_status_t bring_in(const plan *p, const binding *b, const om_call *call) {
  for (int64_t i = 0; b->widened && i < b->count; i++) {
    const om_tensor *t = om_tensor_at(call->problem, b->tensor);
    om_store(OM_I32, place_of(b, call), i,
             om_load(t->dtype, call->data[b->tensor], om_element_offset(t, i)));
  }
  TRY(dnnl_memory_set_data_handle(b->theirs, b->tensor >= 0 ? call->data[b->tensor] : NULL));
  return reorder(p, &b->in, call, b->theirs, b->memory);
}

dnnl_status_t plan_pack(const plan *p, const om_call *call) {
  for (const binding *b = p->bindings; b < p->bindings + MOST_OPERANDS; b++)
    if (b->packed) {
      TRY(dnnl_memory_set_data_handle(b->memory, place_of(b, call)));
      TRY(bring_in(p, b, call));
    }
  return dnnl_success;
}

dnnl_status_t plan_run(const plan *p, const om_call *call) {
  dnnl_exec_arg_t arguments[MOST_OPERANDS + 2];
  vector vectors[MOST_OPERANDS] = {{NULL}};
  dnnl_memory_t result = NULL;
  int count = 0;
  for (int i = 0; i < MOST_OPERANDS; i++) {
    const operand *o = &p->recipe.operands[i];
    const binding *b = &p->bindings[i];
    if (!b->used)
      continue;
    void *ours = place_of(b, call);
    TRY(dnnl_memory_set_data_handle(b->memory, ours));
    if (b->apart && !b->packed)
      TRY(bring_in(p, b, call));
    vectors[i] = (vector){o->kind == FLOATS ? ours : NULL, b->count};
    copy_vector(call, b->tensor, vectors[i].values, OM_READ);
    result = o->argument == DNNL_ARG_DST ? b->memory : result;
    if (o->argument != NO_ARGUMENT && !follower_taking(p, i))
      arguments[count++] = (dnnl_exec_arg_t){o->argument, b->memory};
  }
  if (p->forward.step.primitive) {
    TRY(run_forward(p, call));
    arguments[count++] = (dnnl_exec_arg_t){DNNL_ARG_WORKSPACE, p->forward.handover};
  }
  if (p->recipe.before)
    p->recipe.before(call, vectors);
  TRY(execute(p, &p->main, call, arguments, count));
  TRY(run_followers(p, call, result));
  if (p->recipe.after)
    p->recipe.after(call, vectors);
  for (int i = 0; i < MOST_OPERANDS; i++) {
    const binding *b = &p->bindings[i];
    TRY(reorder(p, &b->out, call, b->memory, b->theirs));
    copy_vector(call, b->tensor, vectors[i].values, OM_WRITE);
  }
  return dnnl_success;
}
