#include "core/probe/specials.h"

#include "core/base/random.h"

enum { SLOTS = 4 };

/* Every run has an inner place, the last, the first and an inner one, as far as it has room. */
typedef struct {
  const char *name;
  om_special_value values[SLOTS];
} kind;

static const kind NANS = {"NaN", {OM_QUIET_NAN, OM_FULL_NAN, OM_NEGATIVE_NAN, OM_FULL_NAN}};
static const kind INFINITIES = {
    "infinity", {OM_PLUS_INFINITY, OM_MINUS_INFINITY, OM_PLUS_INFINITY, OM_MINUS_INFINITY}};
static const kind BOTH = {"NaN and infinity",
                          {OM_FULL_NAN, OM_PLUS_INFINITY, OM_MINUS_INFINITY, OM_NEGATIVE_NAN}};

/* The line of the period that the case's last line repeats. A kernel's tail is there. */
static int64_t last_line(const om_case *c, const om_tile *period, om_axis_set apart) {
  int64_t line = 0;
  for (int axis = 0; axis < c->axis_count; axis++)
    if (apart >> axis & 1)
      line = line * period->count[axis] + (c->axes[axis].extent - 1) % period->count[axis];
  return line;
}

static int64_t number_for(int slot, int64_t last, int64_t count, uint64_t seed) {
  return slot == 1 ? last : slot == 2 ? 0 : om_random_below(seed, slot, count);
}

static bool is_taken(const om_specials *specials, int64_t line) {
  for (int i = 0; i < specials->count; i++)
    if (specials->each[i].line == line)
      return true;
  return false;
}

/* Each run leaves half of the lines clean, so that a leak into them shows. */
static void add_runs(const om_planning *plan, const kind *k, int tensor, om_axis_set apart,
                     int most_runs) {
  const om_case *c = plan->c;
  g_autofree char *name = g_strdup_printf("%s in %s", k->name, c->tensors[tensor].name);
  om_probe probe = om_periodic_probe(plan, name);
  om_case part = om_tile_case(c, &probe.period);
  int64_t lines = om_axes_size(&part, apart),
          length = om_axes_size(&part, c->axes_of[tensor].set & ~apart);
  uint64_t seed = om_seed_for(plan->seed, name);
  probe.nonfinite = true;
  probe.sampled &= ~c->axes_of[tensor].set;
  for (int run = 0, slot = 0; run < most_runs && slot < SLOTS; run++) {
    om_specials *specials = &probe.specials;
    for (*specials = (om_specials){tensor, .apart = apart};
         slot < SLOTS && specials->count < (lines + 1) / 2; slot++) {
      int64_t line = number_for(slot, last_line(c, &probe.period, apart), lines, seed);
      while (is_taken(specials, line))
        line = (line + 1) % lines;
      specials->each[specials->count].value = k->values[slot];
      specials->each[specials->count].line = line;
      specials->each[specials->count++].place = number_for(slot, length - 1, length, ~seed);
    }
    om_add_probe(plan, &probe);
  }
}

/* The axes across the tensor's first reduction. Most outputs depend on only one of its lines. */
static om_axis_set across_lines(const om_case *c, int tensor) {
  om_reduction reductions[OM_MAX_REDUCTIONS];
  for (int i = 0, count = om_case_reductions(c, reductions); i < count; i++)
    if (reductions[i].tensor == tensor)
      return c->axes_of[tensor].set & ~reductions[i].along;
  return c->axes_of[tensor].set & c->free;
}

/* A code that equals its zero point is 0 only to within rounding, and a kernel may multiply the two
 * apart. So infinity times such a factor may come out as NaN or as either infinity. */
static bool meets_zero_point(const om_case *c, int tensor) {
  om_role role = c->rules[tensor]->role;
  return (role == OM_LEFT || role == OM_RIGHT) && om_case_role(c, OM_ZERO_POINT) >= 0;
}

void om_add_special_probes(const om_planning *plan) {
  const om_case *c = plan->c;
  bool large = om_is_large(plan);
  om_tile period = om_periodic_probe(plan, "").period;
  om_case part = om_tile_case(c, &period);
  for (int i = 0; i < c->tensor_count; i++) {
    /* A library may refuse a probability that is out of range. */
    om_domain domain = om_domain_of(c, i);
    if (!(plan->inputs >> i & 1) || domain >= OM_PROBABILITIES || (large && !om_is_bulky(c, i)))
      continue;
    const om_format *format = om_format_of(c->tensors[i].dtype);
    if (!format->precision || format->encoding == OM_ALL_FINITE)
      continue;
    bool infinities = format->encoding == OM_IEEE && !c->rules[i]->finite &&
                      domain == OM_ANY_SIGN && !meets_zero_point(c, i);
    om_axis_set apart = c->axes_of[i].set & c->free;
    if (large && infinities && om_axes_size(&part, apart) > 2) {
      add_runs(plan, &BOTH, i, apart, 1);
      continue;
    }
    apart = large ? across_lines(c, i) : apart;
    add_runs(plan, &NANS, i, apart, large ? 1 : SLOTS);
    if (infinities)
      add_runs(plan, &INFINITIES, i, apart, large ? 1 : SLOTS);
  }
}
