#include "core/runner/diagnose.h"

#include "core/judge/pattern.h"

/* Up to about a second of the reference's time is spent on looking at all of an output. */
#define MOST_FLOPS 0x1p30

typedef struct {
  const om_inquiry *is;
  int index;
  om_standard standard;
  om_pattern *pattern;
  om_outcome trouble; /* the reference's */
} study;

/* Returns how many of the tile's elements are wrong, or -1 if the reference fails. They go into the
 * pattern unless the inputs are to be narrowed. */
static int64_t count_wrong(study *s, const om_tile *tile, const om_narrowing *narrowing) {
  const om_case *c = s->is->c;
  om_answer answer;
  if (!om_oracle_ask_narrowed(s->is->oracle, tile, s->is->declared, narrowing, &answer,
                              &s->trouble))
    return -1;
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

static bool survey(study *s, const om_tile *tile) {
  if (om_oracle_takes(s->is->c, tile))
    return count_wrong(s, tile, NULL) >= 0;
  om_tile halves[2];
  om_tile_halve(s->is->c, tile, s->is->c->free, halves);
  return survey(s, &halves[0]) && survey(s, &halves[1]);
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

char *om_diagnose(const om_inquiry *inquiry, double poison) {
  const om_evidence *evidence = inquiry->evidence;
  const om_case *c = inquiry->c;
  if (om_holds_indices(c->rules[evidence->wrong_tensor]))
    return NULL;
  g_autoptr(om_pattern) pattern = om_pattern_new(c, evidence->wrong_tensor, poison);
  study s = {inquiry, evidence->wrong_tensor, evidence->broken_standard, pattern};
  om_tile all = om_tile_whole(c);
  bool whole = c->work.flops <= MOST_FLOPS && om_tile_elements(c, &all) <= MOST_FLOPS / 64;
  bool seen = survey(&s, whole ? &all : &evidence->wrong_tile);
  g_autofree char *place = seen && whole ? om_pattern_place(pattern) : NULL;
  g_autofree char *look = seen ? suspect_narrowing(&s, &evidence->wrong_tile) : NULL;
  if (seen && !look)
    look = om_pattern_look(pattern);
  om_outcome_clear(&s.trouble);
  return place && look ? g_strconcat(place, "; ", look, NULL) : g_strdup(place ? place : look);
}
