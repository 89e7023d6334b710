#include "core/runner/oracle.h"

#include "core/case/problem.h"
#include "core/host/roster.h"

G_STATIC_ASSERT((int)OM_MAX_TENSORS == (int)OM_JOB_TENSORS);

/* A tile takes some tens of milliseconds. */
#define TILE_FLOPS 0x1p25
#define TILE_ELEMENTS 0x1p21

enum { KEPT_BYTES = 128 << 20 };

typedef struct {
  om_tile tile;
  om_declarations declared;
  bool folded;
  const om_narrowing *narrowing;
} question;

static bool same_question(const question *a, const question *b) {
  return memcmp(&a->tile, &b->tile, sizeof a->tile) == 0 && a->folded == b->folded &&
         a->narrowing == b->narrowing && om_declarations_equal(&a->declared, &b->declared);
}

typedef struct {
  question asked;
  om_reference_job job;
} kept_answer;

struct om_oracle {
  om_arena *arena;
  om_host *host;
  const om_case *c;
  const om_view *inputs;
  om_inputs kind;
  GArray *kept;
  uint64_t kept_size; /* they lie at the start of the arena */
};

om_oracle *om_oracle_new(GError **error) {
  g_autoptr(om_arena) arena = om_arena_new(error);
  om_host *host = arena ? om_open_reference(arena, error) : NULL;
  if (!host)
    return NULL;
  host->time_limit = INFINITY;
  om_oracle oracle = {g_steal_pointer(&arena), host,
                      .kept = g_array_new(0, 0, sizeof(kept_answer))};
  return g_memdup2(&oracle, sizeof oracle);
}

void om_oracle_free(om_oracle *oracle) {
  om_host_free(oracle->host);
  om_arena_free(oracle->arena);
  g_array_unref(oracle->kept);
  g_free(oracle);
}

const om_host *om_oracle_host(const om_oracle *oracle) {
  return oracle->host;
}

bool om_oracle_takes(const om_case *c, const om_tile *tile) {
  return om_tile_longest(c, tile, c->free) < 0 ||
         (om_tile_flops(c, tile) <= TILE_FLOPS && om_tile_elements(c, tile) <= TILE_ELEMENTS);
}

double om_oracle_footprint(const om_case *c) {
  om_tile least = om_tile_whole(c);
  for (int axis = 0; axis < c->axis_count; axis++)
    least.count[axis] = c->free >> axis & 1 ? 1 : least.count[axis];
  /* An element may be an input, a value, an error, and the backend's answer. */
  double elements = fmax(TILE_ELEMENTS, om_tile_elements(c, &least));
  return KEPT_BYTES + 4 * sizeof(double) * (elements + c->work.scratch * g_get_num_processors());
}

void om_oracle_begin(om_oracle *oracle, const om_case *c, const om_view *inputs, om_inputs kind) {
  om_arena_trim(oracle->arena, (size_t)om_oracle_footprint(c));
  oracle->c = c;
  oracle->inputs = inputs;
  oracle->kind = kind;
  oracle->kept_size = 0;
  g_array_set_size(oracle->kept, 0);
}

static double *doubles_at(const om_oracle *oracle, uint64_t at) {
  return (double *)(oracle->arena->base + at);
}

static bool reserve(om_oracle *oracle, uint64_t size, om_outcome *outcome) {
  g_autoptr(GError) error = NULL;
  return om_arena_reserve(oracle->arena, size, &error) ||
         om_conclude(outcome, OM_ERROR, "%s", error->message);
}

/* Puts the outputs after the kept answers, and the inputs after those. Returns where the outputs
 * end. */
static uint64_t lay_out(const om_oracle *oracle, const om_tensor *tensors, om_reference_job *job) {
  uint64_t at = oracle->kept_size;
  for (int i = 0; i < oracle->c->tensor_count; i++) {
    uint64_t size =
        tensors[i].access & OM_WRITE ? om_element_count(&tensors[i]) * sizeof(double) : 0;
    job->values_at[i] = at;
    job->errors_at[i] = at + size;
    at += 2 * size;
  }
  uint64_t outputs_end = at;
  for (int i = 0; i < oracle->c->tensor_count; i++) {
    job->inputs_at[i] = at;
    at += tensors[i].access & OM_READ ? om_element_count(&tensors[i]) * sizeof(double) : 0;
  }
  job->arena_size = at;
  return outputs_end;
}

static void narrow(const om_narrowing *to, double *values, int64_t count) {
  static double (*const roundings[])(double) = {
      [OM_TIES_TO_EVEN] = rint, [OM_TIES_AWAY] = round, [OM_TOWARD_ZERO] = trunc};
  const om_format format = {.precision = to->precision, .max_exponent = to->max_exponent};
  for (double *value = values; value < values + count; value++) {
    if (!isfinite(*value))
      continue;
    double ulp = ldexp(1, om_exponent(&format, *value) + 1 - to->precision);
    *value = roundings[to->rounding](*value / ulp) * ulp;
    *value *= fabs(*value) >= ldexp(2, to->max_exponent) ? INFINITY : 1;
  }
}

static bool compute(om_oracle *oracle, kept_answer *new, const om_fold *fold, om_outcome *outcome) {
  const om_case *c = oracle->c;
  om_tile tile = fold ? om_folded_tile(fold) : new->asked.tile;
  om_tensor tensors[OM_MAX_TENSORS] = {0};
  for (int i = 0; i < c->tensor_count; i++)
    tensors[i] = om_tile_tensor(c, &tile, i);
  new->job = (om_reference_job){.declared = new->asked.declared, .inputs = oracle->kind};
  uint64_t outputs_end = lay_out(oracle, tensors, &new->job);
  if (!reserve(oracle, new->job.arena_size, outcome))
    return false;

  for (int i = 0; i < c->tensor_count; i++) {
    double *dense = doubles_at(oracle, new->job.inputs_at[i]);
    if (!(tensors[i].access & OM_READ))
      continue;
    if (fold)
      om_fold_tensor(fold, c, i, &oracle->inputs[i], 0, dense);
    else
      om_tile_gather(c, &tile, i, &oracle->inputs[i], dense);
    if (new->asked.narrowing && !om_holds_indices(c->rules[i]) && c->rules[i]->role < OM_ADDEND)
      narrow(new->asked.narrowing, dense, om_element_count(&tensors[i]));
  }
  g_autofree om_problem *problem = om_problem_new(c, tensors);
  if (!om_host_evaluate(oracle->host, problem, &new->job, outcome))
    return om_conclude(outcome, OM_ERROR, "the reference failed: %s", outcome->reason);
  if (outputs_end <= KEPT_BYTES && oracle->kept->len < 4096) {
    g_array_append_val(oracle->kept, *new);
    oracle->kept_size = outputs_end;
  }
  return true;
}

static bool ask(om_oracle *oracle, question asked, const om_fold *fold, om_answer *answer,
                om_outcome *outcome) {
  kept_answer found = {asked};
  guint i = 0;
  while (i < oracle->kept->len &&
         !same_question(&g_array_index(oracle->kept, kept_answer, i).asked, &asked))
    i++;
  if (i < oracle->kept->len)
    found = g_array_index(oracle->kept, kept_answer, i);
  else if (!compute(oracle, &found, fold, outcome))
    return false;

  uint64_t largest = 0, spare_at = MAX(oracle->kept_size, found.job.inputs_at[0]);
  for (int t = 0; t < oracle->c->tensor_count; t++)
    largest = MAX(largest, found.job.errors_at[t] - found.job.values_at[t]);
  if (!reserve(oracle, spare_at + largest, outcome))
    return false;
  answer->spare = doubles_at(oracle, spare_at);
  for (int t = 0; t < oracle->c->tensor_count; t++) {
    answer->values[t] = doubles_at(oracle, found.job.values_at[t]);
    answer->errors[t] = doubles_at(oracle, found.job.errors_at[t]);
  }
  return true;
}

bool om_oracle_ask(om_oracle *oracle, const om_tile *tile, const om_declarations *declared,
                   om_answer *answer, om_outcome *outcome) {
  return om_oracle_ask_narrowed(oracle, tile, declared, NULL, answer, outcome);
}

bool om_oracle_ask_narrowed(om_oracle *oracle, const om_tile *tile, const om_declarations *declared,
                            const om_narrowing *narrowing, om_answer *answer, om_outcome *outcome) {
  question asked = {*tile, *declared, .narrowing = narrowing};
  /* These change no bound. */
  asked.declared.flags &= ~(OM_DROPS_NAN | OM_SPREADS_NAN | OM_SATURATES | OM_NONDETERMINISTIC |
                            OM_NARROW_INPUTS | OM_NARROW_OUTPUTS | OM_LIMITED_RANGE);
  return ask(oracle, asked, NULL, answer, outcome);
}

bool om_oracle_ask_folded(om_oracle *oracle, const om_fold *fold, om_answer *answer,
                          om_outcome *outcome) {
  return ask(oracle, (question){fold->tile, .folded = true}, fold, answer, outcome);
}

/* Stores the tile's outputs in those of the views that have data. */
static bool store_answers(om_oracle *oracle, const om_tile *tile, const om_view *outputs,
                          om_outcome *outcome) {
  const om_case *c = oracle->c;
  if (!om_oracle_takes(c, tile)) {
    om_tile halves[2];
    om_tile_halve(c, tile, c->free, halves);
    return store_answers(oracle, &halves[0], outputs, outcome) &&
           store_answers(oracle, &halves[1], outputs, outcome);
  }
  om_answer answer = {0};
  if (!om_oracle_ask(oracle, tile, &(om_declarations){0}, &answer, outcome))
    return false;
  for (int i = 0; i < c->tensor_count; i++)
    if (outputs[i].data) {
      om_view to = om_tile_within(c, tile, i, &outputs[i]);
      om_view from = om_tile_over(c, tile, i, answer.values[i]);
      om_view_copy(&to, &from);
    }
  return true;
}

bool om_oracle_store(om_oracle *oracle, const om_view *outputs, om_outcome *outcome) {
  om_tile whole = om_tile_whole(oracle->c);
  return store_answers(oracle, &whole, outputs, outcome);
}

double *om_oracle_input(const om_oracle *oracle, const om_tile *tile, int index) {
  om_tensor tensor = om_tile_tensor(oracle->c, tile, index);
  double *dense = g_new(double, om_element_count(&tensor));
  om_tile_gather(oracle->c, tile, index, &oracle->inputs[index], dense);
  return dense;
}
