#include "core/runner/habits.h"

#include "core/definition/expansion.h"

enum { LONGEST_TRANSFORMED_SUM = 512 * 3 * 3 };

static bool is_within(om_scope scope, const om_case *c) {
  bool wide = false, half = om_is_narrow(om_case_working_type(c)), multiplies = c->work.terms,
       softmaxes = false;
  int64_t longest = c->work.terms;
  for (int i = 0; i < c->tensor_count; i++)
    wide |= om_is_float(c->tensors[i].dtype) && !om_is_narrow(c->tensors[i].dtype) &&
            !om_is_grid(c->rules[i]) && !(half && c->rules[i]->type == OM_WIDE_TYPE);
  om_reduction reductions[OM_MAX_REDUCTIONS];
  for (int i = 0, count = om_case_reductions(c, reductions); i < count; i++) {
    multiplies |= reductions[i].rule->kind == OM_MULTIPLIED;
    softmaxes |= reductions[i].rule->kind == OM_SOFTMAXED;
    longest = MAX(longest, om_axes_size(c, reductions[i].along));
  }
  double convolved = c->expansion                         ? om_expansion_convolves(c->expansion)
                     : om_op_key_index(c->op, "pad") >= 0 ? (double)c->work.terms
                                                          : 0;
  /* Codes are exact in any type that a kernel could narrow them to. */
  wide &= !om_is_small(c->tensors[0].dtype) || !c->work.terms;
  const bool within[] = {
      [OM_ANY_CASE] = true,
      [OM_WIDE_TENSORS] =
          wide && !(c->op->exact && om_is_narrow(c->tensors[om_case_first_output(c)].dtype)),
      [OM_HALF_CASE] =
          half && !c->work.scratch, /* steps that feed each other have no useful bound */
      [OM_TENSOR_CORE_OPS] = multiplies,
      [OM_WIDE_TENSOR_CORE_OPS] = multiplies && wide,
      [OM_SMALL_FLOAT_PRODUCTS] = c->work.terms && om_multiplies_small_floats(c->tensors),
      [OM_SHORT_CONVOLUTIONS] = convolved > 0 && convolved <= LONGEST_TRANSFORMED_SUM,
      [OM_OTHER_THAN_PRODUCTS] = !c->work.terms,
      [OM_SOFTMAXES] = softmaxes,
      [OM_LONG_LINES] = longest > OM_LONGEST_CHAIN,
  };
  return within[scope];
}

/* A census shows one missing term in a sum of any length. Recordings and norms have none, and a
 * defined op's may be blunted by the steps around the sum. */
static bool has_census(const om_case *c, bool recorded) {
  const om_op *op = c->op->forward ? c->op->forward : c->op;
  return !recorded && !c->expansion && !(op->reductions && op->reductions->kind == OM_NORMALISED);
}

/* A stored step leaves errors of about one rounding on ordinary inputs. Most bugs leave far smaller
 * ones there, or far larger. */
static bool looks_like_rounding(const om_case *c, double excess) {
  enum { FEW_OUTPUTS = 64 }; /* which may all be right by luck */
  double roundings = ldexp(excess, om_format_of(om_case_working_type(c))->precision);
  bool few = true;
  for (int i = 0; i < c->tensor_count; i++)
    few &= !(c->tensors[i].access & OM_WRITE) || om_element_count(&c->tensors[i]) < FEW_OUTPUTS;
  return isnan(excess) || (roundings <= 8 && (few || roundings >= 1.0 / 16));
}

om_search om_search_new(const om_case *c, double value, double excess, bool recorded) {
  om_search search = {OM_TRYING_ALL};
  for (int h = 0; h < OM_HABITS; h++) {
    const om_habit *habit = &om_habits[h];
    double most = habit->most_without_census > 0 && !has_census(c, recorded)
                      ? habit->most_without_census
                      : INFINITY;
    /* Values that are narrowed lose their last bits long before they overflow. */
    if (habit->scope == OM_WIDE_TENSORS && isinf(value))
      continue;
    if (is_within(habit->scope, c) &&
        (habit->scope != OM_HALF_CASE || looks_like_rounding(c, excess)))
      while (habit->ladder[search.rungs[h]] > 0 && habit->ladder[search.rungs[h]] <= most)
        search.rungs[h]++;
  }
  return search;
}

static int rung_to_try(const om_search *search, int habit) {
  bool is_tried = habit == search->habit;
  switch (search->phase) {
  case OM_TRYING_NONE:
    return 0;
  case OM_TRYING_EACH:
    return is_tried ? search->rungs[habit] : 0;
  case OM_DROPPING:
    return is_tried ? 0 : search->rungs[habit];
  case OM_LOWERING:
    return is_tried ? search->rung : search->rungs[habit];
  default:
    return search->rungs[habit];
  }
}

om_declarations om_search_guess(const om_search *search) {
  om_declarations guess = {0};
  for (int h = 0; h < OM_HABITS; h++) {
    int rung = rung_to_try(search, h);
    om_declare(&guess, &om_habits[h], rung ? om_habits[h].ladder[rung - 1] : 0);
  }
  return guess;
}

static void begin_phase(om_search *search, int phase) {
  search->phase = phase;
  search->habit = phase == OM_TRYING_EACH ? OM_HABITS : -1;
}

static bool take_next_habit(om_search *search) {
  search->rung = 1;
  while (search->phase != OM_SEARCH_OVER) {
    search->habit += search->phase == OM_TRYING_EACH ? -1 : 1;
    if (search->habit < 0 || search->habit == OM_HABITS)
      begin_phase(search, (int)search->phase + 1);
    else if (search->rungs[search->habit] > (search->phase == OM_LOWERING))
      return true;
  }
  uint32_t found = om_search_guess(search).flags;
  for (const om_habit *habit = om_habits; habit < om_habits + OM_HABITS; habit++)
    if (found & habit->flag && found & habit->never_with)
      *search = (om_search){OM_SEARCH_OVER};
  return false;
}

bool om_search_advance(om_search *search, bool passed) {
  if (search->phase <= OM_TRYING_NONE) {
    if (passed != (search->phase == OM_TRYING_ALL))
      *search = (om_search){OM_SEARCH_OVER};
    else
      begin_phase(search, (int)search->phase + 1);
    return search->phase == OM_TRYING_NONE || take_next_habit(search);
  }
  if (passed) {
    const om_search tried = *search;
    for (int h = 0; h < OM_HABITS; h++)
      search->rungs[h] = rung_to_try(&tried, h);
  }
  if (passed && search->phase == OM_TRYING_EACH)
    begin_phase(search, OM_LOWERING);
  else if (!passed && search->phase == OM_LOWERING && ++search->rung < search->rungs[search->habit])
    return true;
  return take_next_habit(search);
}
