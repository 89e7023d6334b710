#include "core/runner/oracle.h"

#include <float.h>

#include "core/case/problem.h"
#include "core/case/real.h"
#include "core/definition/expansion.h"

enum { KEPT_BYTES = 128 << 20 };

typedef struct {
  om_tile tile;
  om_declarations declared;
  bool folded, sums;
  const om_narrowing *narrowing;
} question;

static bool same_question(const question *a, const question *b) {
  return memcmp(&a->tile, &b->tile, sizeof a->tile) == 0 && a->folded == b->folded &&
         a->sums == b->sums && a->narrowing == b->narrowing &&
         om_declarations_equal(&a->declared, &b->declared);
}

/* Places are in the oracle's buffer. */
typedef struct {
  question asked;
  size_t values_at[OM_MAX_TENSORS], errors_at[OM_MAX_TENSORS], end;
} kept_answer;

struct om_oracle {
  const om_case *c;
  const om_view *inputs;
  om_inputs kind;
  om_tile period;
  double terms; /* as in om_evaluation, or -1 until they have been counted */
  GArray *kept;
  double *buffer;         /* fresh pages are slow, so it lasts from case to case */
  size_t room, kept_size; /* the kept answers lie at its start */
};

om_oracle *om_oracle_new(void) {
  om_oracle oracle = {.kept = g_array_new(FALSE, FALSE, sizeof(kept_answer))};
  return g_memdup2(&oracle, sizeof oracle);
}

void om_oracle_free(om_oracle *oracle) {
  g_free(oracle->buffer);
  g_array_unref(oracle->kept);
  g_free(oracle);
}

double om_oracle_footprint(const om_case *c) {
  om_tile whole = om_tile_whole(c), least = om_tile_least(c, &whole, om_cut_axes(c));
  /* An element may be an input, a value, an error, and the backend's answer. */
  double elements = fmax(OM_TILE_ELEMENTS, om_tile_elements(c, &least));
  return KEPT_BYTES + 4 * sizeof(double) * (elements + c->work.scratch * g_get_num_processors());
}

void om_oracle_begin(om_oracle *oracle, const om_case *c, const om_view *inputs,
                     const om_probe *probe) {
  if ((double)(oracle->room * sizeof(double)) > om_oracle_footprint(c) + KEPT_BYTES) {
    g_clear_pointer(&oracle->buffer, g_free);
    oracle->room = 0;
  }
  oracle->c = c;
  oracle->inputs = inputs;
  oracle->kind = om_probe_inputs(probe);
  oracle->period = probe->period;
  oracle->terms = -1;
  oracle->kept_size = 0;
  g_array_set_size(oracle->kept, 0);
}

static void reserve(om_oracle *oracle, size_t count) {
  if (count >= oracle->room)
    oracle->buffer = g_renew(double, oracle->buffer, oracle->room = count + 1);
}

/* Puts the outputs after the kept answers, and the inputs after those. */
static void lay_out(om_oracle *oracle, const om_tensor *tensors, unsigned outputs, kept_answer *new,
                    om_evaluation *request, double **inputs) {
  size_t at = oracle->kept_size, inputs_at[OM_MAX_TENSORS] = {0};
  int count = oracle->c->tensor_count;
  for (int i = 0; i < count; i++) {
    size_t size =
        tensors[i].access & OM_WRITE && outputs >> i & 1 ? om_element_count(&tensors[i]) : 0;
    new->values_at[i] = at;
    new->errors_at[i] = at + size;
    at += 2 * size;
  }
  new->end = at;
  for (int i = 0; i < count; i++) {
    inputs_at[i] = at;
    at += tensors[i].access & OM_READ ? om_element_count(&tensors[i]) : 0;
  }
  reserve(oracle, at);
  for (int i = 0; i < count; i++) {
    if (tensors[i].access & OM_READ)
      request->inputs[i] = inputs[i] = oracle->buffer + inputs_at[i];
    if (tensors[i].access & OM_WRITE && outputs >> i & 1) {
      request->values[i] = oracle->buffer + new->values_at[i];
      request->errors[i] = oracle->buffer + new->errors_at[i];
    }
  }
}

static void narrow(const om_narrowing *to, double *values, int64_t count) {
  static double (*const roundings[])(double) = {
      [OM_TIES_TO_EVEN] = rint, [OM_TIES_AWAY] = round, [OM_TOWARD_ZERO] = trunc};
  const om_format format = {
      .precision = to->precision, .min_exponent = 1 - to->max_exponent, .encoding = OM_IEEE};
  for (double *value = values; value < values + count; value++) {
    if (!isfinite(*value))
      continue;
    double ulp = ldexp(1, om_exponent(&format, *value) + 1 - to->precision);
    *value = roundings[to->rounding](*value / ulp) * ulp;
    *value *= fabs(*value) >= ldexp(2, to->max_exponent) ? INFINITY : 1;
  }
}

static double count_terms(const om_oracle *oracle) {
  const om_case *c = oracle->c;
  double terms = (double)om_axes_size(c, c->summed);
  for (int i = 0; i < c->tensor_count; i++) {
    om_index_rule rule = c->rules[i]->valid ? c->rules[i]->valid(c) : (om_index_rule){0};
    const om_tensor *tensor = &c->tensors[i];
    for (int64_t e = 0; rule.twist == OM_AND_ALSO && e < om_element_count(tensor); e++)
      terms -= om_load(tensor->dtype, oracle->inputs[i].data, om_element_offset(tensor, e)) ==
               (double)rule.other;
  }
  return terms;
}

typedef struct {
  om_oracle *oracle;
  kept_answer *new;
  const om_fold *fold;
  unsigned outputs;
  om_evaluation request; /* all that does not depend on the tile */
} computing;

static bool evaluate(const om_tile *tile, void *data) {
  const computing *job = data;
  om_oracle *oracle = job->oracle;
  const om_case *c = oracle->c;
  const om_narrowing *narrowing = job->new->asked.narrowing;
  om_evaluation request = job->request;
  om_tensor tensors[OM_MAX_TENSORS] = {0};
  for (int i = 0; i < c->tensor_count; i++) {
    tensors[i] = om_tile_tensor(c, tile, i);
    if (c->placed && om_element_count(&tensors[i]))
      om_tile_coordinates(c, tile, i, 0, request.origins[i]);
  }
  g_autofree om_problem *problem = om_problem_new(c, tensors);
  request.problem = problem;
  request.wholes = c->tensors;
  double *inputs[OM_MAX_TENSORS] = {NULL};
  lay_out(oracle, tensors, job->outputs, job->new, &request, inputs);

  for (int i = 0; i < c->tensor_count; i++) {
    if (!inputs[i])
      continue;
    double offset = 0;
    if (job->fold)
      om_fold_input(job->fold, c, i, oracle->inputs, inputs[i]);
    else
      offset = om_gather_real(c, tile, i, oracle->inputs, inputs[i]);
    if (om_case_grid(c, i, OM_ZERO_POINT) >= 0 && om_is_float(c->tensors[!i].dtype))
      request.offsets[i] = fmax(offset, DBL_MIN);
    if (narrowing && !om_holds_indices(c->rules[i]) && c->rules[i]->role < OM_ADDEND)
      narrow(narrowing, inputs[i], om_element_count(&tensors[i]));
  }
  om_evaluate(&c->op->reference, &request, (int)g_get_num_processors());
  return true;
}

/* Along each of these axes, the period counts as often as it fits, and then what is left of it. */
static void sum_periods(computing *job, om_tile tile, om_axis_set axes, double times) {
  const om_case *c = job->oracle->c;
  if (!axes) {
    job->request.times = times;
    om_for_small_tiles(c, &tile, c->summed, evaluate, job);
    return;
  }
  int axis = __builtin_ctz(axes);
  int64_t extent = tile.count[axis], period = job->oracle->period.count[axis],
          repeats = extent / period;
  tile.count[axis] = period;
  sum_periods(job, tile, axes & (axes - 1), times * (double)repeats);
  tile.count[axis] = extent % period;
  if (tile.count[axis])
    sum_periods(job, tile, axes & (axes - 1), times);
}

static void compute(om_oracle *oracle, kept_answer *new, const om_fold *fold) {
  const om_case *c = oracle->c;
  om_tile tile = fold ? om_folded_tile(fold) : new->asked.tile;
  if (oracle->terms < 0)
    oracle->terms = c->summed ? count_terms(oracle) : 0;
  computing job = {oracle, new, fold, ~om_summing_outputs(c),
                   .request = {NULL, new->asked.declared, oracle->kind, .terms = oracle->terms}};
  if (new->asked.sums) {
    job.outputs = om_summing_outputs(c);
    g_autoptr(GArray) nodes = c->expansion ? om_expansion_running_nodes(c->expansion) : NULL;
    job.request.running_nodes = nodes ? (om_running_node *)nodes->data : NULL;
    for (int i = 0; !nodes && i < c->tensor_count; i++) {
      om_tensor tensor = om_tile_tensor(c, &tile, i);
      job.request.running[i] =
          job.outputs >> i & 1 ? om_running_sums_new(om_element_count(&tensor)) : NULL;
    }
    sum_periods(&job, tile, c->summed, 1);
    for (int i = 0; i < c->tensor_count; i++)
      g_free(job.request.running[i]);
  } else {
    evaluate(&tile, &job);
  }
  if (new->end * sizeof(double) <= KEPT_BYTES && oracle->kept->len < 4096) {
    g_array_append_val(oracle->kept, *new);
    oracle->kept_size = new->end;
  }
}

static om_answer ask(om_oracle *oracle, question asked, const om_fold *fold) {
  kept_answer found = {asked};
  guint i = 0;
  while (i < oracle->kept->len &&
         !same_question(&g_array_index(oracle->kept, kept_answer, i).asked, &asked))
    i++;
  if (i < oracle->kept->len)
    found = g_array_index(oracle->kept, kept_answer, i);
  else
    compute(oracle, &found, fold);

  size_t largest = 0, spare_at = MAX(oracle->kept_size, found.end);
  for (int t = 0; t < oracle->c->tensor_count; t++)
    largest = MAX(largest, found.errors_at[t] - found.values_at[t]);
  reserve(oracle, spare_at + largest);
  om_answer answer = {.spare = oracle->buffer + spare_at};
  for (int t = 0; t < oracle->c->tensor_count; t++) {
    answer.values[t] = oracle->buffer + found.values_at[t];
    answer.errors[t] = oracle->buffer + found.errors_at[t];
  }
  return answer;
}

om_answer om_oracle_ask(om_oracle *oracle, const om_tile *tile, unsigned outputs,
                        const om_declarations *declared, const om_narrowing *narrowing) {
  unsigned sums = om_summing_outputs(oracle->c);
  g_assert(!(outputs & sums) || !(outputs & ~sums));
  return ask(oracle,
             (question){*tile, om_declarations_for_bound(declared), .sums = outputs & sums,
                        .narrowing = narrowing},
             NULL);
}

om_answer om_oracle_ask_folded(om_oracle *oracle, const om_fold *fold) {
  return ask(oracle, (question){fold->tile, .folded = true}, fold);
}

typedef struct {
  om_oracle *oracle;
  const om_view *outputs;
} storing;

static bool store_answers(const om_tile *tile, void *data) {
  const storing *s = data;
  const om_case *c = s->oracle->c;
  om_answer answer = om_oracle_ask(s->oracle, tile, ~0U, &(om_declarations){0}, NULL);
  for (int i = 0; i < c->tensor_count; i++)
    if (s->outputs[i].data) {
      om_view to = om_tile_within(c, tile, i, &s->outputs[i]);
      om_view from = om_tile_over(c, tile, i, answer.values[i]);
      om_view_copy(&to, &from);
    }
  return true;
}

void om_oracle_store(om_oracle *oracle, const om_view *outputs) {
  om_tile whole = om_tile_whole(oracle->c);
  om_for_small_tiles(oracle->c, &whole, om_cut_axes(oracle->c), store_answers,
                     &(storing){oracle, outputs});
}

double *om_oracle_input(const om_oracle *oracle, const om_tile *tile, int index) {
  om_tensor tensor = om_tile_tensor(oracle->c, tile, index);
  double *dense = g_new(double, om_element_count(&tensor));
  om_gather_real(oracle->c, tile, index, oracle->inputs, dense);
  return dense;
}
