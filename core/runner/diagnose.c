#include "core/runner/diagnose.h"

#include "core/judge/pattern.h"

/* Up to about a second of the reference's time is spent on looking at all of an output. */
#define MOST_FLOPS 0x1p30

typedef struct {
  const om_inquiry *is;
  int index;
  om_standard standard;
  om_pattern *pattern;
} study;

/* Returns how many of the tile's elements are wrong. They go into the
 * pattern unless the inputs are to be narrowed. */
static int64_t count_wrong(study *s, const om_tile *tile, const om_narrowing *narrowing) {
  const om_case *c = s->is->c;
  om_answer answer = om_oracle_ask(s->is->oracle, tile, 1U << s->index, s->is->declared, narrowing);
  om_tile_gather(c, tile, s->index, &s->is->outputs[s->index], answer.spare);
  om_tensor tensor = om_tile_tensor(c, tile, s->index);
  const double *got = answer.spare, *values = answer.values[s->index],
               *errors = answer.errors[s->index];
  int64_t wrong = 0, coordinates[OM_MAX_RANK];
  for (int64_t i = 0, count = om_element_count(&tensor); i < count; i++) {
    if (om_passes(&s->standard, got[i], values[i], errors[i]))
      continue;
    wrong++;
    if (!narrowing) {
      om_tile_coordinates(c, tile, s->index, i, coordinates);
      om_pattern_add(s->pattern, coordinates, got[i], values[i]);
    }
  }
  return wrong;
}

static bool survey(const om_tile *tile, void *s) {
  count_wrong(s, tile, NULL);
  return true;
}

/* Asks whether the tile would be right for inputs with fewer bits. */
static char *suspect_narrowing(study *s, const om_tile *tile) {
  static const struct {
    const char *phrase;
    om_narrowing narrowing;
  } suspects[] = {
      {"rounded to TF32", {11, 127}},
      {"rounded to TF32", {11, 127, OM_TIES_AWAY}},
      {"cut off to TF32", {11, 127, OM_TOWARD_ZERO}},
      {"rounded to f16", {11, 15}},
      {"rounded to bf16", {8, 127}},
  };
  om_tensor output = om_tile_tensor(s->is->c, tile, s->index);
  if (om_element_count(&output) < 3) /* so few may fit by chance */
    return NULL;
  for (size_t i = 0; i < G_N_ELEMENTS(suspects); i++)
    if (count_wrong(s, tile, &suspects[i].narrowing) == 0)
      return g_strconcat("as if inputs were ", suspects[i].phrase, NULL);
  return NULL;
}

/* The part of the case that the wrong element is computed from. */
static om_tile source_of(const om_case *c, const om_evidence *evidence) {
  om_tile tile = evidence->wrong_tile;
  const om_tensor_axes *own = &c->axes_of[evidence->wrong_tensor];
  int64_t element = evidence->wrong_element;
  for (int i = own->count - 1; i >= 0; i--) {
    int axis = own->parts[i].axis;
    int64_t place = element % tile.count[axis];
    element /= tile.count[axis];
    if (om_cut_axes(c) >> axis & 1) {
      tile.first[axis] += place;
      tile.count[axis] = 1;
    }
  }
  return tile;
}

/* Names each input whose size is out of the ordinary there. */
static void append_sizes(GString *text, const om_inquiry *is) {
  om_tile source = source_of(is->c, is->evidence);
  if (!om_tile_is_small(is->c, &source, is->c->summed))
    return;
  for (int i = 0; i < is->c->tensor_count; i++) {
    om_tensor tensor = om_tile_tensor(is->c, &source, i);
    if (!(tensor.access & OM_READ) || om_holds_indices(is->c->rules[i]) ||
        om_is_grid(is->c->rules[i]))
      continue;
    g_autofree double *values = om_oracle_input(is->oracle, &source, i);
    double peak = 0;
    for (int64_t e = 0, count = om_element_count(&tensor); e < count; e++)
      peak = isfinite(values[e]) && fabs(values[e]) > fabs(peak) ? values[e] : peak;
    if (fabs(peak) > 8 || (peak != 0 && fabs(peak) < 0.02))
      g_string_append_printf(text, "%s%s %s %.3g", text->len ? " and " : "there ", tensor.name,
                             om_element_count(&tensor) == 1 ? "is" : "reaches", peak);
  }
}

static void append_clause(GString *text, const char *clause) {
  if (clause)
    g_string_append_printf(text, "%s%s", text->len ? "; " : "", clause);
}

char *om_diagnose(const om_inquiry *inquiry, double poison) {
  const om_evidence *evidence = inquiry->evidence;
  const om_case *c = inquiry->c;
  if (om_holds_indices(c->rules[evidence->wrong_tensor]))
    return NULL;
  g_autoptr(om_pattern) pattern = om_pattern_new(c, evidence->wrong_tensor, poison);
  study s = {inquiry, evidence->wrong_tensor, evidence->broken_standard, pattern};
  om_tile all = om_tile_whole(c);
  bool whole = c->work.flops <= MOST_FLOPS && om_tile_elements(c, &all) <= MOST_FLOPS / 64;
  om_for_small_tiles(c, whole ? &all : &evidence->wrong_tile, om_axes_to_cut_for(c, s.index),
                     survey, &s);
  g_autofree char *place = whole ? om_pattern_place(pattern) : NULL;
  g_autofree char *look = suspect_narrowing(&s, &evidence->wrong_tile);
  if (!look)
    look = om_pattern_look(pattern);
  GString *text = g_string_new(NULL);
  if (inquiry->probe->not_for & OM_LIMITED_RANGE) /* it is about the size of the inputs */
    append_sizes(text, inquiry);
  append_clause(text, place);
  append_clause(text, look);
  return g_string_free(text, !text->len);
}
