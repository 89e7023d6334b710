#include "core/runner/doubts.h"

#include "core/case/problem.h"
#include "core/definition/expansion.h"
#include "core/judge/compare.h"
#include "core/probe/planning.h"

/* Past this, a case with no small part is not evaluated once more for each input. */
#define AFFORDABLE 0x1p26

typedef struct {
  om_case part;
  om_evaluation request;
  GPtrArray *memory;
} sample;

static double *new_doubles(sample *s, int index) {
  g_ptr_array_add(s->memory, g_new(double, om_element_count(&s->part.tensors[index])));
  return s->memory->pdata[s->memory->len - 1];
}

static void draw_input(const sample *s, int index, uint64_t seed) {
  const om_tensor *tensor = &s->part.tensors[index];
  double *values = (double *)s->request.inputs[index];
  int64_t count = om_element_count(tensor);
  /* Codes can be drawn only in their own type. */
  g_autofree void *codes = om_is_small(tensor->dtype) ? g_malloc0(count) : NULL;
  om_view views[OM_MAX_TENSORS] = {0};
  views[index] = om_view_dense(tensor, codes ? tensor->dtype : OM_F64, codes ? codes : values);
  om_probe_draw((om_probe[]){om_usual_probe(&s->part, "")}, 0, &s->part, seed, views);
  for (int64_t i = 0; codes && i < count; i++)
    values[i] = om_load(tensor->dtype, codes, i);
}

/* Gives the request new outputs, and fills them. */
static void evaluate(sample *s) {
  for (int i = om_case_first_output(&s->part); i < s->part.tensor_count; i++)
    s->request.values[i] = new_doubles(s, i), s->request.errors[i] = new_doubles(s, i);
  om_evaluate(&s->part.op->reference, &s->request, (int)g_get_num_processors());
}

/* By more than the reference's own rounding. */
static bool differ(const sample *s, double a, double other, double error) {
  double noise = om_case_working_type(&s->part) == OM_F64 ? OM_ERROR_SCALES : 0x1p-20;
  return !(fabs(a - other) <= noise * error && error < INFINITY);
}

static bool depends_on(sample *s, int index) {
  const om_evaluation before = s->request;
  guint held = s->memory->len;
  bool depends = false;
  for (uint64_t seed = 1; seed <= 3 && !depends; seed++) { /* a few values may agree by chance */
    draw_input(s, index, seed);
    evaluate(s);
    for (int i = om_case_first_output(&s->part); i < s->part.tensor_count; i++)
      for (int64_t e = 0, count = om_element_count(&s->part.tensors[i]); !depends && e < count; e++)
        depends = differ(s, before.values[i][e], s->request.values[i][e],
                         before.errors[i][e] + s->request.errors[i][e]);
    g_ptr_array_set_size(s->memory, (int)held);
  }
  s->request = before;
  draw_input(s, index, 0);
  return depends;
}

static char *doubt_about(const sample *s, int index) {
  const om_tensor *tensor = &s->part.tensors[index];
  const double *values = s->request.values[index], *errors = s->request.errors[index];
  int64_t count = om_element_count(tensor), unspecified = 0, others = 0, blind = 0;
  for (int64_t e = 0; e < count; e++) {
    unspecified += errors[e] == INFINITY;
    bool is_zero = !differ(s, values[e], 0, errors[e]);
    others += !is_zero;
    blind += !is_zero && om_passes(&(om_standard){tensor->dtype}, 0, values[e], errors[e]);
  }
  if (unspecified)
    return g_strdup_printf(
        "%.3g%% of %s is not judged on random inputs: it lies near a tie, or past an "
        "overflow, an axis's end or a function's domain",
        100.0 * (double)unspecified / (double)count, tensor->name);
  if (!others)
    return g_strdup_printf("%s is all zeros on random inputs", tensor->name);
  if (2 * blind > others)
    return g_strdup_printf(
        "the bound on %s is so wide that zeros would pass for most of it, on random inputs",
        tensor->name);
  return NULL;
}

GStrv om_doubts(const om_case *c, const om_view *fixed) {
  om_tile tile = om_period_of(&(om_planning){.c = c, .repeats = true}, 3);
  for (om_tile halves[2]; !om_tile_is_small(c, &tile, om_cut_axes(c)); tile = halves[1])
    om_tile_thin(c, &tile, om_cut_axes(c), halves);
  bool affordable = om_tile_cost(c, &tile) <= AFFORDABLE;
  g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(g_free);
  sample s = {om_tile_case(c, &tile), .memory = memory};
  g_autofree om_problem *problem = om_problem_new(c, s.part.tensors);
  s.request.problem = problem;
  int inputs = om_case_first_output(c);
  for (int i = 0; affordable && i < inputs; i++) {
    om_tile_coordinates(c, &tile, i, 0, s.request.origins[i]);
    double *values = new_doubles(&s, i);
    s.request.inputs[i] = values;
    if (c->fixed >> i & 1)
      om_tile_gather(c, &tile, i, &fixed[i], values);
    else
      draw_input(&s, i, 0);
  }
  if (affordable)
    evaluate(&s);

  g_autoptr(GStrvBuilder) doubts = g_strv_builder_new();
  /* A gradient often has no use for one of the inputs. */
  for (int i = 0; !c->op->derived && i < inputs; i++)
    if (!om_expansion_input(c->expansion, i)->reaches)
      g_strv_builder_take(doubts, g_strdup_printf("no output depends on %s", c->tensors[i].name));
    else if (affordable && !(c->fixed >> i & 1) && !depends_on(&s, i))
      g_strv_builder_take(
          doubts, g_strdup_printf("no output depends on %s, on random inputs", c->tensors[i].name));
  for (int i = inputs; affordable && i < c->tensor_count; i++) {
    char *doubt = doubt_about(&s, i);
    if (doubt)
      g_strv_builder_take(doubts, doubt);
  }
  return g_strv_builder_end(doubts);
}
