#include "core/probe/lines.h"

#include "core/probe/places.h"

/* What the turns of one spotlight or census may cost: this, or so many whole cases. A turn costs at
 * least the talk with a worker. A census may cost more if it then reaches every place. */
#define BUDGET 0x1p22
#define WHOLE_CASES 2
#define LEAST_TURN 0x1p13
#define COMPLETE_BUDGET 0x1p28
#define STEPS_FACTOR 8
#define FULL_FACTOR 64

/* The most that either may cost if it cannot reach every place anyway. */
#define PARTIAL_BUDGET 0x1p26

/* The places that are lit together. The bound of a census can still tell one of them missing. */
enum { CENSUS_PLACES = 1024, SPOTLIT_TERMS = 8 };

/* In a line this short, each of the random probe's places matters alone. */
enum { SHORT_LINE = 64 };

/* exp() of it is 0, and of its opposite infinite, in every type. */
#define FAR_BELOW (-1000.0)
/* Its weight is too small to show in any sum, and yet a normal f32. */
#define WELL_BELOW (-40.0)

/* Lines take the levels in turn, and a case with few lines takes more turns. */
typedef struct {
  const char *name;
  unsigned kinds; /* of reduction, a bit each */
  int count;
  om_level levels[OM_MOST_LEVELS];
  bool ramped, independent; /* the second: its rounding errors do not line up */
} levelling;

enum {
  SUMS = 1 << OM_SUMMED,
  EXTREMES = 1 << OM_MAXIMISED | 1 << OM_MINIMISED,
  NORMS = 1 << OM_NORMALISED,
  LOGITS = 1 << OM_SOFTMAXED,
};

static const char RANGE[] = "range";

static const levelling LEVELLINGS[] = {
    {"levels", SUMS, 3, {{1, 0.25}, {-300, 60}, {0, 0.01}}, .independent = true},
    {RANGE, SUMS, 3, {{0x1p90, 0x1p87}, {0, 0x1p24}, {0, 0x1p-90}}},

    {"levels", EXTREMES, 3, {{-0.5, 0.14}, {0.5, 0.14}, {-300, 1}}},
    {RANGE, EXTREMES, 3, {{-0x1.8p127, 0x1p123}, {0x1.8p127, 0x1p123}, {0, 0x1p-90}}},

    /* A mean with few bits does not drag a long sum to one side. */
    {"large mean", NORMS, 3, {{1280, 1}, {-96, 0.125}, {3072, 4}}, .independent = true},
    {"levels",
     NORMS,
     5,
     {{0, 0.003}, {0.5, 0.25}, {64, 1}, {0, 300}, {-2, 0.1}},
     .independent = true},
    /* Some backward passes cube the deviation. */
    {RANGE, NORMS, 3, {{0, 0x1p40}, {0x1p22, 0x1p20}, {0, 0x1p-40}}},

    {"levels", LOGITS, 7, {{200, 10}, {-200, 1}, {0, 4}, {600, 1}, {0, 20}, {-500, 4}, {100, 1}}},
    /* Below each number that kernels take for minus infinity. */
    {RANGE,
     LOGITS,
     7,
     {{-2e4, 4}, {1e7, 4}, {-3e6, 4}, {0, 0x1p20}, {-0x1p118, 0x1p100}, {-3e9, 300}, {0x1p118, 4}}},

    {"ramps", LOGITS | EXTREMES, 3, {{300, 0.25}, {-3000, 0.25}, {8, 0.25}}, .ramped = true},
};

typedef struct {
  const om_planning *plan;
  const om_case *c;
  const om_reduction_rule *rule;
  int tensor, through; /* the second is -1 if there is none */
  om_axis_set along, across;
  int64_t length;
} aim;

/* Those of a period that bear on its outputs. */
static int64_t lines_in(const aim *a, const om_tile *period) {
  om_case part = om_tile_case(a->c, period);
  if (a->through < 0)
    return om_axes_size(&part, a->across);
  om_axis_set selectors = a->c->axes_of[a->through].set & ~a->c->axes_of[a->tensor].set;
  om_axis_set apart = om_separate_axes(a->c);
  return om_axes_size(&part, a->across & apart) *
         MIN(om_axes_size(&part, selectors), om_axes_size(&part, a->across & ~apart));
}

/* Each line of the other factor then picks one line of the tensor, and passes it on as it is. */
static void select_lines(om_probe *probe, const aim *a, int64_t wanted) {
  double scale = om_case_number(a->c, "scale", 1);
  om_axis_set own = a->c->axes_of[a->through].set, theirs = a->c->axes_of[a->tensor].set;
  om_axis_set summed = own & theirs & ~om_separate_axes(a->c);
  probe->draws[a->through] =
      (om_draw)OM_CONSTANT(copysign(CLAMP(1 / fabs(scale), 0x1p-10, 0x1p10), scale));
  probe->shapings[a->through] = (om_shaping){OM_SELECTING, own & ~theirs, summed};
  om_case part = om_tile_case(a->c, &probe->period);
  int64_t lines = MIN(wanted, om_axes_size(&part, summed));
  probe->last_sample = (lines - 1) / om_axes_size(&part, own & ~theirs & a->c->free) + 1;
}

/* A shaping that goes by places cannot repeat along its lines. The other inputs are
 * constant along them. */
static void stretch_period(om_probe *probe, const aim *a) {
  if (!(a->along & om_repeating_axes(a->c)))
    return;
  probe->foreground = 1U << a->tensor;
  probe->backdrop = probe->period;
  probe->correlated |= a->c->op->forward != NULL; /* its terms then share a factor */
  probe->sampled |= a->along & a->c->summed;
  for (int axis = 0; axis < a->c->axis_count; axis++)
    if (a->along >> axis & 1) {
      probe->backdrop.count[axis] = a->plan->repeats ? 1 : a->c->axes[axis].extent;
      probe->period.count[axis] = a->c->axes[axis].extent;
    }
}

/* Adds the probe, with enough turns to give so many lines the shaping. */
static void add_shaped(const aim *a, om_probe *probe, om_shaping shaping, int64_t wanted) {
  int64_t lines = lines_in(a, &probe->period);
  shaping.across = a->across;
  shaping.along = a->along;
  shaping.lines = wanted > 1 ? lines : 0;
  shaping.seed = a->plan->seed;
  probe->shapings[a->tensor] = shaping;
  probe->turns = (int)((wanted + lines - 1) / lines);
  if (a->through >= 0)
    select_lines(probe, a, wanted);
  if (shaping.kind != OM_LEVELLED)
    stretch_period(probe, a);
  om_add_probe(a->plan, probe);
}

static void add_levels(const aim *a) {
  for (const levelling *l = LEVELLINGS; l < LEVELLINGS + G_N_ELEMENTS(LEVELLINGS); l++)
    if (l->kinds >> a->rule->kind & 1) {
      om_probe probe = om_periodic_probe(a->plan, l->name);
      probe.correlated |= !l->independent;
      probe.extreme = l->name == RANGE;
      probe.not_for = OM_LIMITED_RANGE;
      add_shaped(a, &probe,
                 (om_shaping){l->ramped ? OM_RAMPED : OM_LEVELLED, .count = l->count,
                              .levels = l->levels, .varies = l->independent},
                 l->count);
    }
  om_probe probe = om_periodic_probe(a->plan, "constant");
  probe.draws[a->tensor] = (om_draw)OM_CONSTANT(a->rule->kind == OM_SUMMED ? 0.1 : 1.7);
  probe.correlated = true;
  om_add_probe(a->plan, &probe);
}

static void add_masks(const aim *a) {
  om_probe probe = om_periodic_probe(a->plan, "masked");
  /* An infinite factor would make NaN of the other's zeros. */
  om_level mask = {a->through >= 0 ? -3e4 : a->rule->kind == OM_MINIMISED ? INFINITY : -INFINITY};
  int ways = a->rule->kind == OM_SOFTMAXED ? OM_PARTIAL_MASKS : OM_ALL_MASKS;
  probe.nonfinite = isinf(mask.level);
  probe.correlated |= a->through >= 0;
  probe.extreme = a->through >= 0;
  /* To a softmax, -Inf is an ordinary input. */
  probe.no_excuse = a->rule->kind == OM_SOFTMAXED ? OM_DROPS_NAN | OM_SPREADS_NAN : 0;
  add_shaped(a, &probe, (om_shaping){OM_MASKED, .count = ways, .quiet = mask}, ways);
}

/* As in a language model's attention: the first place takes most of the weight, and the others
 * matter only together. */
static void add_sink(const aim *a) {
  om_probe probe = om_periodic_probe(a->plan, "sink");
  probe.draws[a->tensor] = (om_draw)OM_NORMAL(0, 0.25);
  probe.correlated = true;
  add_shaped(a, &probe, (om_shaping){OM_SUNK, .quiet = {-log((double)a->length) - 2, 1}}, 1);
}

static void add_all_nan(const aim *a) {
  om_probe probe = om_periodic_probe(a->plan, "all NaN");
  probe.draws[a->tensor] = (om_draw)OM_CONSTANT(NAN);
  probe.nonfinite = true;
  om_add_probe(a->plan, &probe);
}

/* However long the line, its sum is so small that one term shows in any type. */
static void add_balanced(const aim *a) {
  om_probe probe = om_periodic_probe(a->plan, "balanced");
  probe.draws[a->tensor] = (om_draw)OM_INTEGERS(1, 1);
  add_shaped(a, &probe, (om_shaping){OM_BALANCED}, 1);
}

/* Draws the values of lit places, and returns what becomes of the others. */
static om_level light(const aim *a, om_probe *probe, int64_t lit) {
  om_draw *loud = &probe->draws[a->tensor];
  om_domain domain = om_domain_of(a->c, a->tensor);
  const om_draw one_to_two = {OM_DRAW_LATTICE, 1, 0x1p-6, .choices = 64, .density = 1};
  if (a->rule->given.tensor)
    probe->draws[om_case_tensor(a->c, a->rule->given.tensor)] =
        (om_draw)OM_CONSTANT(a->rule->given.value);
  switch (a->rule->kind) {
  case OM_SOFTMAXED:
    *loud = (om_draw)OM_NORMAL(0, 0.25);
    return (om_level){FAR_BELOW};
  case OM_MAXIMISED:
    *loud = (om_draw)OM_UNIFORM(1, 2);
    return a->rule->by_magnitude ? (om_level){0, 0.25} : (om_level){-2, 1};
  case OM_MINIMISED:
    *loud = (om_draw)OM_UNIFORM(-2, -1);
    return (om_level){2, 1};
  case OM_NORMALISED: /* the others are +-1, so that the mean is 0 and all squares are integers */
    *loud = (om_draw)OM_CONSTANT(
        2 * exp2(ceil(log2(fmin((double)a->length / (double)lit, 0x1p26)) / 2)));
    /* An odd line's squares are all alike and not quite integers, until its sum is too coarse. */
    probe->correlated |= a->length % 2 && a->length < 4096;
    return (om_level){0, 1 / loud->base};
  default:
    *loud = domain == OM_ANY_SIGN ? one_to_two : (om_draw)OM_UNIFORM(0.5, 1);
    return (om_level){domain == OM_INDICES ? (double)a->c->rules[a->tensor]->valid(a->c).other : 0};
  }
}

/* Of those that the reference can judge within the budget. */
static double affordable_lines(const aim *a, double budget) {
  om_tile whole = om_tile_whole(a->c);
  double turns = fmax(budget / (om_tile_cost(a->c, &whole) + LEAST_TURN), WHOLE_CASES);
  return floor(a->plan->for_backward ? 1
               : a->plan->full       ? FULL_FACTOR * turns
                                     : turns) *
         (double)lines_in(a, &whole);
}

/* Lights `lit` places of each line. It gets through the first `needed` of the places whatever that
 * costs, and through the first `wanted` if it can. */
static void add_lit(const aim *a, om_probe probe, int64_t lit, int64_t needed, int64_t wanted) {
  om_tile whole = om_tile_whole(a->c);
  double groups = ceil((double)wanted / (double)lit), affordable = affordable_lines(a, BUDGET);
  if (affordable < groups && !a->plan->full)
    affordable = fmin(affordable, ceil(PARTIAL_BUDGET / om_tile_cost(a->c, &whole) *
                                       (double)lines_in(a, &whole)));
  int64_t lines = (int64_t)fmin(groups, fmax(ceil((double)needed / (double)lit), affordable));
  probe.ignores_none = true;
  probe.sampled &= ~a->across;
  for (om_tile next = probe.period;
       a->plan->repeats && om_shorten_period(a->c, &next, 1) && lines_in(a, &next) >= lines;)
    probe.period = next;
  om_shaping shaping = {OM_SPOTLIT, .count = lit, .quiet = light(a, &probe, lit),
                        .in_order = lit == 1 && lines == a->length,
                        .alternates = a->rule->kind == OM_NORMALISED};
  om_probe milder = probe;
  probe.not_for |= a->rule->kind == OM_SOFTMAXED ? OM_LIMITED_RANGE : 0;
  add_shaped(a, &probe, shaping, lines);
  if (a->rule->kind == OM_SOFTMAXED) {
    milder.only_for = OM_LIMITED_RANGE;
    shaping.quiet.level = WELL_BELOW;
    add_shaped(a, &milder, shaping, lines);
  }
}

/* Only the largest term shows in a maximum, so each of its places needs a line of its own. */
static void add_spotlights(const aim *a) {
  bool compares = (EXTREMES | LOGITS) >> a->rule->kind & 1;
  int64_t suspects = om_count_suspects(a->c, a->along);
  if (!compares) {
    add_lit(a, om_usual_probe(a->c, "spotlight"), MIN(SPOTLIT_TERMS, a->length), 0, suspects);
    return;
  }
  /* topk has room for several, and for one more, in case it takes one of them twice. */
  int64_t picks = 1;
  if (a->rule->kind != OM_SOFTMAXED && !a->c->expansion && !a->rule->by_magnitude)
    picks = om_axes_size(a->c, a->c->axes_of[om_case_first_output(a->c)].set & ~a->c->free) - 1;
  add_lit(a, om_usual_probe(a->c, "spotlight"), CLAMP(picks, 1, a->length),
          a->plan->for_backward ? 0 : suspects, a->length);
  if (om_axes_size(a->c, a->across) > 1 && !a->plan->for_backward)
    add_lit(a, om_usual_probe(a->c, "spotlight on every line's end"), 1, 1, 1);
}

static void add_census_of(const aim *a, int64_t lit, double budget, uint32_t only_for) {
  om_probe probe = om_usual_probe(a->c, "census");
  probe.only_for = only_for;
  bool complete = (double)a->length <= (double)lit * affordable_lines(a, budget);
  add_lit(a, probe, lit, complete ? a->length : om_count_suspects(a->c, a->along), a->length);
}

/* Where steps are stored in a half type, or factors cut to TF32, one place shows only among a few.
 */
static void add_census(const aim *a) {
  int precision = om_format_of(om_case_working_type(a->c))->precision,
      half = om_format_of(OM_F16)->precision;
  int64_t lit = MIN(CENSUS_PLACES, a->length), few = precision < half ? 16 : 32;
  uint32_t blurring = precision <= half       ? OM_ROUNDS | OM_HALF_PARTIALS | OM_HALF_INTERMEDIATES
                      : a->rule->rounds_terms ? OM_TF32
                                              : 0;
  if (a->rule->rounds_terms) /* a norm's root halves what a term does */
    lit = (int64_t)fmin((double)lit, exp2(precision - 3 - (a->rule->kind == OM_NORMALISED)));
  /* Each of a defined op's named values may be stored, and every step adds to the cost. */
  bool stores_steps = a->c->expansion && precision <= half;
  few = stores_steps ? lit / 4 : few;
  add_census_of(a, lit, COMPLETE_BUDGET * (stores_steps ? STEPS_FACTOR : 1), 0);
  if (blurring && few && few < lit)
    add_census_of(a, few, COMPLETE_BUDGET / 4, blurring);
}

static bool is_levelled(const om_case *c, const om_reduction *r) {
  return r->rule->kind != OM_MULTIPLIED && om_domain_of(c, r->tensor) == OM_ANY_SIGN;
}

unsigned om_levelled_inputs(const om_case *c) {
  om_reduction reductions[OM_MAX_REDUCTIONS];
  unsigned inputs = 0;
  for (int i = 0, count = om_case_reductions(c, reductions); i < count; i++)
    inputs |= is_levelled(c, &reductions[i]) ? 1U << reductions[i].tensor : 0;
  return inputs;
}

void om_add_line_probes(const om_planning *plan) {
  const om_case *c = plan->c;
  om_reduction reductions[OM_MAX_REDUCTIONS];
  unsigned to_level = om_levelled_inputs(c);
  for (int i = 0, count = om_case_reductions(c, reductions); i < count; i++) {
    const om_reduction *r = &reductions[i];
    unsigned kind = 1U << r->rule->kind;
    if (!(plan->inputs >> r->tensor & 1) || r->rule->kind == OM_MULTIPLIED)
      continue;
    aim a = {plan,
             c,
             r->rule,
             r->tensor,
             r->rule->through ? om_case_tensor(c, r->rule->through) : -1,
             r->along,
             c->axes_of[r->tensor].set & ~r->along,
             om_axes_size(c, r->along)};
    if (to_level >> r->tensor & 1)
      add_levels(&a);
    to_level &= ~(1U << r->tensor);
    if (kind & SUMS && is_levelled(c, r))
      add_balanced(&a);
    if (!is_levelled(c, r) && !(kind & SUMS)) /* the rest need values of either sign */
      continue;
    if (kind & (LOGITS | EXTREMES))
      add_masks(&a);
    if (kind & LOGITS && a.length > SHORT_LINE)
      add_sink(&a);
    add_spotlights(&a);
    (kind & EXTREMES ? add_all_nan : add_census)(&a);
  }
}
