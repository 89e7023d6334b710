#include "plugins/onednn/survey.h"

#include <inttypes.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <opmatch/elements.h>

#include "plugins/onednn/defined.h"
#include "plugins/onednn/grids.h"

static const recipe *const recipes[] = {
    &gemm_recipe,          &conv_fwd_recipe,      &conv_dgrad_recipe,
    &conv_wgrad_recipe,    &batchnorm_fwd_recipe, &batchnorm_infer_recipe,
    &batchnorm_bwd_recipe, &layernorm_fwd_recipe, &layernorm_bwd_recipe,
    &rmsnorm_fwd_recipe,   &rmsnorm_bwd_recipe,   &maxpool_fwd_recipe,
    &maxpool_bwd_recipe,   &avgpool_fwd_recipe,   &avgpool_bwd_recipe,
    &softmax_fwd_recipe,   &softmax_bwd_recipe,   &act_fwd_recipe,
    &act_bwd_recipe,       &binary_recipe,        &reduce_recipe,
    &copy_recipe,          &quantize_recipe,      &dequantize_recipe,
};

/* With the case's strides for dnnl_format_tag_undef. NULL if oneDNN refuses it. */
static dnnl_memory_desc_t describe(const om_tensor *tensor, dnnl_format_tag_t format) {
  dnnl_dims_t dims = {0}, strides = {0};
  memcpy(dims, tensor->dims, sizeof tensor->dims);
  memcpy(strides, tensor->strides, sizeof tensor->strides);
  dnnl_memory_desc_t md = NULL;
  if (format == dnnl_format_tag_undef || format == ROW_MAJOR)
    dnnl_memory_desc_create_with_strides(&md, tensor->rank, dims, data_type(tensor->dtype),
                                         format == ROW_MAJOR ? NULL : strides);
  else
    dnnl_memory_desc_create_with_tag(&md, tensor->rank, dims, data_type(tensor->dtype), format);
  return md;
}

static om_status describe_operand(given *g, const recipe *r, const operand *o,
                                  const om_problem *problem, om_message *why) {
  g->tensor = o->tensor ? om_tensor_index(problem, o->tensor) : -1;
  g->present =
      g->tensor >= 0 || (!o->tensor && !(o->unless && om_tensor_named(problem, o->unless)));
  if (g->tensor >= 0) {
    g->shape = o->view.rank ? o->view : *om_tensor_at(problem, g->tensor);
    if (data_type(g->shape.dtype) == dnnl_data_type_undef)
      return om_say(why, OM_UNSUPPORTED, "oneDNN has no CPU kernels for %s%sdtype=%s",
                    g->shape.dtype == problem->dtype ? "" : o->tensor,
                    g->shape.dtype == problem->dtype ? "" : ".",
                    om_format_of(g->shape.dtype)->name);
    if (g->shape.rank > r->most_axes)
      return om_say(why, OM_UNSUPPORTED, "%s has %d axes, and oneDNN's %s takes at most %d",
                    o->tensor, g->shape.rank, r->op, r->most_axes);
  }
  if (!g->present)
    return OM_OK;
  int64_t count = om_element_count(&g->shape);
  if (o->kind == FLOATS)
    g->shape = (om_tensor){.dtype = OM_F32, .rank = 1, .dims = {count}, .strides = {1}};
  if (o->kind == FLOATS || !r->reshape || r->reshape(problem, o, &g->shape))
    g->md = describe(&g->shape, dnnl_format_tag_undef);
  if (o->kind == GRID) {
    om_tensor wanted = g->shape;
    wanted.dtype = type_of_grid(o, problem);
    g->dense = describe(&wanted, ROW_MAJOR);
    g->widened = wanted.dtype != g->shape.dtype;
  }
  /* It takes a tensor whose strides are all 0 for an empty one. */
  return g->md && dnnl_memory_desc_get_size(g->md)
             ? OM_OK
             : om_say(why, OM_UNSUPPORTED,
                      "oneDNN cannot describe %s as %s.layout or %s.strides lay it out", o->tensor,
                      o->tensor, o->tensor);
}

/* One implementation can come up under several formats. Those after the first get a number. */
static void consider(survey *s, plan *p) {
  size_t length = strlen(p->name);
  int namesakes = 0;
  bool known = s->count == MOST_PLANS;
  for (int i = 0; i < s->count; i++) {
    const char *name = s->plans[i]->name;
    if (strncmp(name, p->name, length) == 0 && (!name[length] || name[length] == '#')) {
      namesakes++;
      known |= p->is_reference || plan_same_formats(p, s->plans[i]);
    }
  }
  if (known) {
    plan_free(p);
    return;
  }
  if (namesakes)
    snprintf(p->name + length, sizeof p->name - length, "#%d", namesakes + 1);
  s->plans[s->count++] = p;
}

static void try_formats(survey *s, const recipe *r, const om_problem *problem, formats f,
                        dnnl_engine_t engine) {
  dnnl_memory_desc_t descriptors[MOST_OPERANDS] = {NULL};
  for (int i = 0; i < MOST_OPERANDS; i++) {
    const dnnl_format_tag_t by_kind[] = {[DATA] = f.data,
                                         [WEIGHTS] = f.weights,
                                         [BIAS] = dnnl_format_tag_any,
                                         [FLOATS] = dnnl_a,
                                         [GRID] = ROW_MAJOR};
    om_tensor shape = s->operands[i].shape;
    if (r->unfused_in && r->operands[i].argument == DNNL_ARG_DST)
      shape.dtype = r->unfused_in;
    if (s->operands[i].present)
      descriptors[i] = describe(&shape, by_kind[r->operands[i].kind]);
  }
  ingredients in = {engine, problem, descriptors,
                    attributes_new(r->sums ? om_real(problem, "beta") : 0), r->head};
  bool fuses = r->post_op_count && !r->unfused_in;
  dnnl_primitive_desc_t cursor = NULL;
  if ((!fuses || attach_post_ops(in.attributes, r->post_ops, r->post_op_count, descriptors) ==
                     dnnl_success) &&
      attach_grids(in.attributes, r, problem) == dnnl_success &&
      (!r->create_forward || r->create_forward(&in.forward, &in) == dnnl_success) &&
      r->create(&cursor, &in) == dnnl_success) {
    do {
      dnnl_primitive_desc_t own = cursor;
      bool copied = r->single || dnnl_primitive_desc_clone(&own, cursor) == dnnl_success;
      plan *p = copied ? plan_new(r, &in, s->operands, own) : NULL;
      if (p)
        consider(s, p);
    } while (!r->single && dnnl_primitive_desc_next_impl(cursor) == dnnl_success);
    dnnl_primitive_desc_destroy(r->single ? NULL : cursor);
  }
  dnnl_primitive_desc_destroy(in.forward);
  dnnl_primitive_attr_destroy(in.attributes);
  for (int i = 0; i < MOST_OPERANDS; i++)
    dnnl_memory_desc_destroy(descriptors[i]);
}

/* Lists the types of eight or four bits, and the grids. Returns whether there are any. */
static bool spell_small_types(const om_problem *problem, om_message *keys) {
  for (uint32_t i = 0; i < problem->tensor_count; i++) {
    const om_tensor *t = om_tensor_at(problem, i);
    bool is_grid = strstr(t->name, "scale") || strstr(t->name, "zero");
    for (int axis = 0; is_grid && *keys->text && axis < t->rank; axis++) {
      om_message before = *keys;
      om_say(keys, OM_OK, "%s%s%s%s%" PRId64, before.text, axis ? "" : " ", axis ? "" : t->name,
             axis ? "x" : "=", t->dims[axis]);
    }
    om_message before = *keys;
    if (om_is_small(t->dtype))
      om_say(keys, OM_OK, "%s %s.dtype=%s", before.text, t->name, om_format_of(t->dtype)->name);
  }
  return *keys->text;
}

/* oneDNN gives no reason, so name the likeliest key. */
static om_status refuse(const om_problem *problem, om_message *why) {
  const char *isa = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
  const char *dtype = om_format_of(problem->dtype)->name;
  om_message keys = {""};
  if (spell_small_types(problem, &keys))
    return om_say(why, OM_UNSUPPORTED, "oneDNN has no %s for%s dtype=%s, as laid out, on %s",
                  problem->op, keys.text, dtype, isa);
  for (uint32_t i = 0; i < problem->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(problem, i);
    if (problem->dtype == OM_F32 && (tensor->dtype == OM_F16 || tensor->dtype == OM_BF16))
      return om_say(why, OM_UNSUPPORTED, "oneDNN has no %s for %s.dtype=%s on %s", problem->op,
                    tensor->name, om_format_of(tensor->dtype)->name, isa);
  }
  if (problem->dtype != OM_F32)
    return om_say(why, OM_UNSUPPORTED, "oneDNN has no %s for dtype=%s on %s", problem->op, dtype,
                  isa);
  return om_say(why, OM_UNSUPPORTED, "oneDNN has no %s for the shape or strides of %s", problem->op,
                om_tensor_at(problem, 0)->name);
}

/* The recipes are for one op, and have the same operands. */
static om_status survey_recipes(survey *s, const recipe *first, int count,
                                const om_problem *problem, dnnl_engine_t engine, om_message *why) {
  if ((first->refuse && first->refuse(problem, why) != OM_OK) ||
      refuse_grids(first, problem, why) != OM_OK)
    return OM_UNSUPPORTED;
  for (int i = 0; first->operands[i].argument; i++) {
    om_status status = describe_operand(&s->operands[i], first, &first->operands[i], problem, why);
    if (status != OM_OK)
      return status;
  }
  formats tries[MOST_FORMATS];
  int try_count = first->formats
                      ? first->formats(problem, tries)
                      : formats_of_choice(
                            first->head ? &first->operands->view : om_tensor_at(problem, 0), tries);
  for (const recipe *r = first; r < first + count; r++)
    for (int i = 0; i < try_count; i++)
      try_formats(s, r, problem, tries[i], engine);
  return s->count ? OM_OK : refuse(problem, why);
}

om_status survey_problem(survey *s, const om_problem *problem, dnnl_engine_t engine,
                         om_message *why) {
  *s = (survey){0};
  if (om_graph_of(problem)) {
    recipe written[MOST_RECIPES];
    int count = recipes_for_graph(written, problem, why);
    for (uint32_t i = 0; count && i < problem->tensor_count; i++) {
      const om_tensor *t = om_tensor_at(problem, i);
      if (!om_is_float(t->dtype) || om_is_small(t->dtype))
        return om_say(why, OM_UNSUPPORTED, "this plugin fuses no op with %s.dtype=%s", t->name,
                      om_format_of(t->dtype)->name);
    }
    return count ? survey_recipes(s, written, count, problem, engine, why) : OM_UNSUPPORTED;
  }
  for (size_t i = 0; i < sizeof recipes / sizeof recipes[0]; i++)
    if (om_is_op(problem, recipes[i]->op)) {
      recipe r = *recipes[i];
      for (int place = 0; place < 2 && r.swaps && r.swaps(problem); place++)
        r.operands[place].tensor = recipes[i]->operands[1 - place].tensor;
      return survey_recipes(s, &r, 1, problem, engine, why);
    }
  return om_say(why, OM_UNSUPPORTED, "oneDNN has no primitive for %s", problem->op);
}

void survey_clear(survey *s) {
  for (int i = 0; i < MOST_OPERANDS; i++) {
    dnnl_memory_desc_destroy(s->operands[i].md);
    dnnl_memory_desc_destroy(s->operands[i].dense);
  }
  for (int i = 0; i < s->count; i++)
    if (s->plans[i])
      plan_free(s->plans[i]);
}
