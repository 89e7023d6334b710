#include "core/probe/products.h"

#include "core/probe/grids.h"
#include "core/probe/steer.h"

/* A sum of random signs stays within this many deviations. */
#define DEVIATIONS 7.0

enum {
  ACCUMULATOR_BITS = 24, /* of f32, which f64 cases are held to as well */
  LARGEST_INTEGER = 3,
  MOST_PHASES = 8,   /* of a thinned factor; each costs a run */
  WIDE_TERMS = 48,   /* in a sum of the wide probes, on average */
  WIDE_SUM_BITS = 8, /* which keeps the sum of their magnitudes under 2^8 */
};

static const om_draw ZEROS = {OM_DRAW_LATTICE};
static const om_draw SIGNS = OM_INTEGERS(1, 1);
static const om_draw INTEGERS = OM_INTEGERS(LARGEST_INTEGER, 1);

typedef struct {
  const om_planning *plan;
  const om_case *c;
  int left, right, bias, sum; /* tensors; there may be no bias */
  double terms, alpha, beta;  /* magnitudes */
  const om_format *format;    /* of the sum */
  bool overlapping, holds_f16;
  bool has_codes, one_sign; /* the second: no term is negative */
  double gain;              /* the most that scales and a lack of signs add to a term */
} product;

static bool lacks_sign(const om_case *c, int factor) {
  return om_format_of(c->tensors[factor].dtype)->encoding == OM_UNSIGNED &&
         om_middle_code(c, factor) < LARGEST_INTEGER;
}

static product product_of(const om_planning *plan) {
  const om_case *c = plan->c;
  product p = {plan,
               c,
               om_case_role(c, OM_LEFT),
               om_case_role(c, OM_RIGHT),
               om_case_role(c, OM_ADDEND),
               om_case_role(c, OM_SUM),
               (double)c->work.terms,
               fabs(om_case_number(c, "alpha", 1)),
               fabs(om_case_number(c, "beta", 0))};
  p.alpha = p.alpha == 0 ? 1 : p.alpha; /* zeros lie on any grid */
  /* Sums of integers stay within the integers of f32. */
  p.format = om_format_of(om_is_float(c->tensors[p.sum].dtype) ? c->tensors[p.sum].dtype : OM_F32);
  p.overlapping =
      om_tensor_overlaps(&c->tensors[p.left]) || om_tensor_overlaps(&c->tensors[p.right]);
  for (int i = 0; i < c->tensor_count; i++)
    p.holds_f16 |= om_has_short_range(c->tensors[i].dtype) || om_is_small(c->tensors[i].dtype);
  p.has_codes = om_is_small(c->tensors[p.left].dtype) || om_is_small(c->tensors[p.right].dtype);
  p.one_sign = lacks_sign(c, p.left) && lacks_sign(c, p.right);
  p.gain = 1;
  for (int factor = 0; factor < 2; factor++)
    p.gain *= (1 + (om_case_grid(c, factor, OM_SCALE) >= 0)) * (1 + lacks_sign(c, factor));
  return p;
}

static bool has_addends(const product *p) {
  return p->bias >= 0 || p->beta != 0;
}

static bool is_power_of_two(double value) {
  return frexp(value, &(int){0}) == 0.5;
}

/* Whether so many steps of this unit are all normal numbers of the sum's type. */
static bool in_range(const product *p, double unit, double steps) {
  return unit >= ldexp(1, p->format->min_exponent) &&
         unit * steps <= ldexp(1, p->format->max_exponent);
}

/* The grid that outputs lie on when all inputs are integers. */
typedef struct {
  double unit; /* 0 if there is none */
  double room; /* the largest sum of products that the type holds on it, scaled and added to */
  bool exact;  /* if not, scaling rounds, and outputs only lie near it */
} grid;

static grid grid_of(const product *p, bool with_addends) {
  double steps = ldexp(1, MIN(p->format->precision, ACCUMULATOR_BITS));
  bool exact = is_power_of_two(p->alpha);
  grid g = {p->alpha, exact ? steps : steps / 4, exact};
  if (with_addends && has_addends(p)) {
    if (!exact || (p->beta != 0 && !is_power_of_two(p->beta)))
      return (grid){0};
    g.unit = fmin(p->alpha, fmin(p->beta != 0 ? p->beta : INFINITY, p->bias >= 0 ? 1 : INFINITY));
    g.room = (steps * g.unit - LARGEST_INTEGER * (p->beta + (p->bias >= 0))) / p->alpha;
  }
  return in_range(p, g.unit, steps) && g.room >= 2 * DEVIATIONS ? g : (grid){0};
}

static double largest_sum(const product *p, bool signs_only) {
  double worst = p->terms * (signs_only ? 1 : LARGEST_INTEGER);
  double mean_square = signs_only ? 1 : (1 + 4 + 9) / 3.0;
  return p->gain * (p->overlapping || p->one_sign
                        ? worst
                        : fmin(worst, DEVIATIONS * sqrt(p->terms * mean_square)));
}

/* Makes the lattice that a factor has been given that of its codes less their zero point. The
 * scales are so many powers of two from 1 up. */
static void encode(om_probe *probe, const om_case *c, int factor, int scales, double zero) {
  om_draw *codes = &probe->draws[factor];
  int scale = om_case_grid(c, factor, OM_SCALE),
      zero_point = om_case_grid(c, factor, OM_ZERO_POINT);
  codes->shift = zero;
  codes->positive =
      om_format_of(c->tensors[factor].dtype)->encoding == OM_UNSIGNED && zero < LARGEST_INTEGER;
  codes->choices = codes->positive ? MAX(codes->choices, 2) : codes->choices;
  if (scale >= 0)
    probe->draws[scale] = (om_draw){OM_DRAW_LATTICE, 1, 1, true, .choices = scales, .density = 1};
  if (zero_point >= 0)
    probe->draws[zero_point] = (om_draw)OM_CONSTANT(zero);
}

static om_probe integer_probe(const product *p, const char *name, om_draw right, om_draw addends) {
  om_probe probe = om_usual_probe(p->c, name);
  for (int i = 0; i < p->c->tensor_count; i++)
    probe.draws[i] = i == p->left ? SIGNS : i == p->right ? right : addends;
  for (int factor = 0; factor < 2; factor++)
    encode(&probe, p->c, factor, 2, om_middle_code(p->c, factor));
  probe.inexact_for = OM_TRANSFORM | (largest_sum(p, false) < 0x1p14 ? 0 : OM_SHORT_SUMS);
  return probe;
}

/* For integer inputs whose sums fit the grid's room. */
static void cover_on_grid(om_probe *probe, const product *p, grid g, double largest) {
  probe->exact = g.exact ? ~0U : 0;
  probe->folded = g.unit != 0 ? ~0U : 0;
  probe->unit = g.unit;
  probe->steps = g.unit != 0 ? (largest * p->alpha + LARGEST_INTEGER * (p->beta + 1)) / g.unit : 0;
}

/* With nothing added, a sum too large for its type is rounded just once. */
static om_probe dense_probe(const product *p) {
  grid g = grid_of(p, false);
  om_probe probe = integer_probe(p, "every term", SIGNS, ZEROS);
  double largest = largest_sum(p, true);
  if (g.exact && in_range(p, g.unit, largest) && largest <= ldexp(1, ACCUMULATOR_BITS))
    probe.exact = ~0U;
  if (om_is_large(p->plan))
    probe.period = om_period_of(p->plan, 1);
  om_case part = om_tile_case(p->c, &probe.period);
  if (largest > g.room && !p->overlapping && !p->has_codes && om_steering_pays(&part))
    probe.adjust = om_steer;
  else if (largest > g.room)
    probe.inexact_for |= OM_HALF_PARTIALS;
  return probe;
}

bool om_exact_probes_have_addends(const om_planning *plan) {
  product p = product_of(plan);
  return !om_is_large(plan) || !has_addends(&p) || grid_of(&p, true).unit != 0;
}

/* No term is zero, so none can be dropped, doubled or misplaced unseen. */
static void add_term_probes(const product *p) {
  bool with_addends = om_exact_probes_have_addends(p->plan);
  grid g = grid_of(p, with_addends);
  bool signs_only = g.unit != 0 && largest_sum(p, false) > g.room;
  double largest = largest_sum(p, signs_only);
  om_probe probe = integer_probe(p, "every term", signs_only ? SIGNS : INTEGERS,
                                 with_addends ? INTEGERS : ZEROS);
  if (largest <= g.room) {
    cover_on_grid(&probe, p, g, largest);
    om_add_probe(p->plan, &probe);
    return;
  }

  /* Dense sums would not fit. Thinned ones tell every output from the others, and unless the dense
   * ones can be steered, phases of them take turns at the terms. */
  om_probe dense = dense_probe(p);
  g_strlcpy(probe.name, "every output", sizeof probe.name);
  om_draw *left = &probe.draws[p->left];
  if (g.unit != 0)
    left->density =
        (p->one_sign ? g.room / p->gain / 2
                     : pow(g.room / p->gain / DEVIATIONS, 2) * pow(1 - DEVIATIONS / g.room, 2)) /
        p->terms;
  cover_on_grid(&probe, p, p->overlapping ? (grid){0} : g, g.room);
  bool phased = om_is_large(p->plan) && probe.folded && !dense.adjust;
  double phases = phased ? fmin(ceil(1 / left->density), MOST_PHASES) : 1;
  for (left->phase = 1; left->phase <= phases; left->phase++)
    om_add_probe(p->plan, &probe);
  om_add_probe(p->plan, &dense);
}

/* One factor has `bits` significant bits and the other is sparse, so that the sum is exact in f32
 * and in nothing narrower. */
static om_probe bit_probe(const product *p, int wide, int bits) {
  bool left = wide == p->left;
  om_probe probe = integer_probe(p, left ? "every bit, left" : "every bit, right", ZEROS, ZEROS);
  /* The factors leave f16's range, in opposite directions, unless the case holds that type. Then
   * the sparse one makes up for a small alpha, which would otherwise give subnormals. */
  double least = ldexp(1, -bits), up = p->holds_f16 ? 1 : 0x1p20;
  double boost =
      p->holds_f16 && !p->has_codes && is_power_of_two(p->alpha) ? CLAMP(1 / p->alpha, 1, 128) : 1;
  probe.draws[wide] = (om_draw){OM_DRAW_LATTICE, (0.5 + least) * up, 2 * least * up,
                                .choices = (int)ldexp(1, bits - 2), .density = 1};
  probe.draws[left ? p->right : p->left] = (om_draw){
      OM_DRAW_LATTICE, boost / up, 2 * boost / up, .choices = 2, .density = WIDE_TERMS / p->terms};
  for (int factor = 0; factor < 2; factor++)
    encode(&probe, p->c, factor, 1, 0);
  probe.inexact_for |= OM_HALF_PARTIALS;
  probe.unit = p->alpha * boost * least;
  probe.steps = ldexp(1, WIDE_SUM_BITS + bits);
  if (is_power_of_two(p->alpha) && in_range(p, probe.unit, probe.steps) && !p->overlapping)
    probe.exact = 1U << p->sum;
  if (!om_is_large(p->plan))
    return probe;
  /* Outputs that are rounded do not fold. */
  if (probe.exact && p->format->precision >= ACCUMULATOR_BITS) {
    probe.folded = probe.exact;
    probe.not_for = probe.inexact_for;
  } else {
    probe.period = om_periodic_probe(p->plan, "").period;
  }
  return probe;
}

/* Each sum has one term, so that each code shows alone. */
static void add_every_code(const product *p, int factor) {
  const om_case *c = p->c;
  g_autofree char *name = g_strdup_printf("every code of %s", c->tensors[factor].name);
  om_probe probe = om_periodic_probe(p->plan, name);
  int other = !factor;
  for (int i = 0; i < c->tensor_count; i++)
    probe.draws[i] = i == factor               ? (om_draw){OM_DRAW_CODES}
                     : i == other              ? SIGNS
                     : om_is_grid(c->rules[i]) ? probe.draws[i]
                                               : ZEROS;
  encode(&probe, c, other, 1, 0);
  om_axis_set own = c->axes_of[other].set;
  probe.shapings[other] = (om_shaping){OM_SELECTING, own & c->free, own & ~c->free};
  om_case part = om_tile_case(c, &probe.period);
  int64_t shown =
      om_axes_size(&part, c->axes_of[factor].set & c->free) *
      MIN(om_axes_size(&part, own & c->free & ~c->axes_of[factor].set), (int64_t)p->terms);
  probe.turns = om_is_large(p->plan) ? MIN(om_turns_for_every_code(shown), 4)
                                     : om_turns_for_every_code(shown);
  probe.extreme = true;
  om_add_probe(p->plan, &probe);
}

/* All of one factor's codes are subnormal, and the sums are small integers times the least. */
static void add_subnormals(const product *p, int factor) {
  const om_format *format = om_format_of(p->c->tensors[factor].dtype);
  double least = ldexp(1, format->min_exponent + 1 - format->precision);
  g_autofree char *name = g_strdup_printf("subnormals in %s", p->c->tensors[factor].name);
  om_probe probe = integer_probe(p, name, SIGNS, ZEROS);
  probe.draws[factor] = (om_draw){OM_DRAW_LATTICE, least, least,
                                  .choices = (1 << format->precision) / 2 - 1, .density = 1};
  probe.period = om_periodic_probe(p->plan, "").period;
  om_add_probe(p->plan, &probe);
}

static void add_bit_probes(const product *p, int wide) {
  if (om_is_small(p->c->tensors[wide].dtype)) {
    add_every_code(p, wide);
    if (om_is_float(p->c->tensors[wide].dtype))
      add_subnormals(p, wide);
    return;
  }
  int precision = om_format_of(p->c->tensors[wide].dtype)->precision;
  int tf32_bits = om_format_of(OM_F16)->precision;
  om_probe probe = bit_probe(p, wide, MIN(precision, ACCUMULATOR_BITS - WIDE_SUM_BITS));
  probe.not_for |= precision > tf32_bits ? OM_TF32 : 0;
  om_add_probe(p->plan, &probe);
  if (precision > tf32_bits) {
    probe = bit_probe(p, wide, tf32_bits);
    probe.only_for = OM_TF32;
    om_add_probe(p->plan, &probe);
  }
}

/* A sum of one term is rounded once, however often it is stored. */
static void add_one_term_probe(const product *p) {
  om_probe probe = om_periodic_probe(p->plan, "one term");
  for (int i = 0; i < p->c->tensor_count; i++)
    probe.draws[i] = i == p->left || i == p->right ? (om_draw)OM_UNIFORM(1, 2) : ZEROS;
  om_axis_set own = p->c->axes_of[p->right].set;
  probe.shapings[p->right] = (om_shaping){OM_SELECTING, own & p->c->free, own & ~p->c->free};
  probe.only_for = OM_HALF_PARTIALS;
  probe.inexact_for = OM_TRANSFORM;
  probe.exact = 1U << p->sum;
  if (p->alpha == 1 && !p->overlapping && !p->has_codes &&
      p->c->tensors[p->left].dtype == p->c->tensors[p->sum].dtype &&
      p->c->tensors[p->right].dtype == p->c->tensors[p->sum].dtype && p->format->size == 2)
    om_add_probe(p->plan, &probe);
}

void om_add_exact_probes(const om_planning *plan) {
  product p = product_of(plan);
  add_term_probes(&p);
  add_bit_probes(&p, p.left);
  add_bit_probes(&p, p.right);
  add_one_term_probe(&p);
}

/* Each line of a factor has its own scale, so that the outputs range from tiny to overflowing. */
static void add_range_probe(const product *p) {
  static const om_level wide[] = {{0, 0x1p50}, {0, 0x1p-50}, {0, 1}, {0, 0x1p20}, {0, 0x1p-12}};
  static const om_level narrow[] = {{0, 0x1p8}, {0, 0x1p-9}, {0, 1}, {0, 0x1p13}, {0, 0x1p-16}};
  om_probe probe = om_periodic_probe(p->plan, "range");
  probe.extreme = true;
  const int factors[] = {p->left, p->right};
  for (int f = 0; f < 2; f++) {
    if (om_is_small(p->c->tensors[factors[f]].dtype))
      continue;
    om_axis_set own = p->c->axes_of[factors[f]].set;
    bool meets_f16 = om_has_short_range(p->c->tensors[factors[f]].dtype) ||
                     om_has_short_range(p->c->tensors[p->sum].dtype);
    probe.shapings[factors[f]] =
        (om_shaping){OM_LEVELLED,        own & p->c->free, own & ~p->c->free,
                     G_N_ELEMENTS(wide), .lines = 1,       .levels = meets_f16 ? narrow : wide};
  }
  probe.not_for = OM_LIMITED_RANGE | OM_TRANSFORM; /* its bound is that of the largest output */
  om_add_probe(p->plan, &probe);
}

/* Every product is as large as it can be, which overflows an accumulator of few bits. */
static void add_largest_codes(const product *p) {
  om_probe probe = om_periodic_probe(p->plan, "largest codes");
  for (int factor = 0; factor < 2; factor++)
    if (!om_is_float(p->c->tensors[factor].dtype))
      probe.draws[factor] = (om_draw)OM_INTEGERS(1, 1), probe.draws[factor].base = 255;
  probe.correlated = probe.extreme = true;
  om_add_probe(p->plan, &probe);
}

/* Scales that are far apart, as those of an outlier's block are. */
static void add_scales_apart(const product *p) {
  om_probe probe = om_periodic_probe(p->plan, "scales far apart");
  for (int factor = 0; factor < 2; factor++) {
    int scale = om_case_grid(p->c, factor, OM_SCALE);
    if (scale >= 0)
      probe.draws[scale].base -= 3, probe.draws[scale].scale += 8;
  }
  probe.extreme = true;
  om_add_probe(p->plan, &probe);
}

void om_add_real_product_probes(const om_planning *plan) {
  product p = product_of(plan);
  if (!om_is_float(p.c->tensors[0].dtype) || !om_is_float(p.c->tensors[1].dtype))
    add_largest_codes(&p);
  if (om_case_role(p.c, OM_SCALE) >= 0)
    add_scales_apart(&p);
  add_range_probe(&p);
  if (om_is_large(plan))
    return;
  om_probe probe = om_periodic_probe(plan, "positive");
  probe.draws[p.right] = (om_draw)OM_UNIFORM(0, 1);
  probe.draws[p.left] = (om_draw)OM_UNIFORM(0, fmin(1, ldexp(1, p.format->max_exponent) / p.terms));
  for (int factor = 0; factor < 2; factor++)
    if (!om_is_float(p.c->tensors[factor].dtype))
      probe.draws[factor] = (om_draw)OM_UNIFORM(
          om_middle_code(p.c, factor), om_largest(om_format_of(p.c->tensors[factor].dtype)));
  probe.extreme = p.has_codes;
  om_add_probe(plan, &probe);
}
