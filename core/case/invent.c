/* The rules between an op's keys are known only to its `check`. So this starts from an
 * example, redraws one thing after another, and keeps each change that leaves a valid case. */
#include "core/case/invent.h"

#include "core/base/random.h"
#include "core/base/text.h"
#include "core/case/draft.h"
#include "core/case/resize.h"
#include "core/tensor/view.h"

enum { TRIES = 12, LONG_PERCENT = 10 };

typedef struct {
  uint64_t seed, drawn;
  om_draft draft;
  om_case *c; /* what the draft resolves to */
  double largest;
} inventor;

static int64_t below(inventor *v, int64_t limit) {
  return om_random_below(v->seed, v->drawn++, limit);
}

static bool chance(inventor *v, int percent) {
  return below(v, 100) < percent;
}

#define ONE_OF(v, type, ...)                                                                       \
  ((type[]){__VA_ARGS__})[below(v, G_N_ELEMENTS(((type[]){__VA_ARGS__})))]

/* A change may leave the case too large only if it was larger still. */
static bool adopt(inventor *v, const om_draft *draft) {
  om_case *c = om_draft_resolve(draft);
  if (c && om_case_size(c) > fmax(v->largest, om_case_size(v->c)))
    g_clear_pointer(&c, om_case_free);
  if (c) {
    om_case_free(v->c);
    v->c = c;
    v->draft = *draft;
  }
  return c != NULL;
}

/* Kernels go wrong at 1, below a vector's width, and on either side of a power of two. */
static int64_t awkward_size(inventor *v) {
  int64_t kind = below(v, 100);
  return kind < 22   ? 1
         : kind < 60 ? 2 + below(v, 7)
         : kind < 72 ? 9 + below(v, 32)
         : kind < 94 ? (8 << below(v, 4)) + ONE_OF(v, int, -1, 0, 0, 1)
                     : (128 << below(v, 6)) + ONE_OF(v, int, -1, 0, 1, 72);
}

/* Sets a number, and lets those that may be tied to it follow: its equals, or others in proportion.
 */
static void change_number(inventor *v, int setting, int place, int64_t new) {
  int64_t old = v->draft.settings[setting].numbers[place];
  for (int try = 0; try < TRIES; try++) {
    om_draft draft = v->draft;
    for (om_draft_setting *s = draft.settings; try && s < draft.settings + draft.count; s++)
      for (int64_t *n = s->numbers; om_is_shape(s) && n < s->numbers + s->count; n++)
        if (*n == old && old > 1 ? chance(v, 70)
                                 : try > 2 && old > 0 && *n * new % old == 0 && chance(v, 25))
          *n = *n * new / old;
    draft.settings[setting].numbers[place] = new;
    if (adopt(v, &draft))
      return;
  }
}

static void redraw_shapes(inventor *v) {
  for (int i = 0; i < v->draft.count; i++) {
    if (!om_is_shape(&v->draft.settings[i]))
      continue;
    int rank = v->draft.settings[i].count;
    bool square = chance(v, 60); /* as most images and kernels are */
    for (int axis = 0; axis < rank; axis++)
      change_number(v, i, axis,
                    square && axis > 2                    ? v->draft.settings[i].numbers[2]
                    : i > 0 && axis >= 2 && chance(v, 60) ? ONE_OF(v, int, 1, 1, 3)
                                                          : awkward_size(v));
  }
}

static void redraw_rank(inventor *v) {
  for (int64_t changes = ONE_OF(v, int, 0, 1, 1, 1, 2); changes > 0; changes--) {
    om_draft draft = v->draft;
    (chance(v, 50) ? om_draft_drop_axis
                   : om_draft_repeat_axis)(&draft, chance(v, 70) ? 0 : (int)below(v, 4));
    v->largest *= 1e6; /* the sizes are redrawn next */
    adopt(v, &draft);
    v->largest /= 1e6;
  }
}

static int64_t small_number(inventor *v, const om_key_rule *rule) {
  return (int64_t)fmax(rule->range.least, 0) +
         (chance(v, 85) ? ONE_OF(v, int, 0, 1, 1, 1, 2, 3) : awkward_size(v));
}

static void redraw_value(inventor *v, om_draft_setting *s) {
  const om_key_rule *rule = s->rule;
  char number[G_ASCII_DTOSTR_BUF_SIZE];
  int rank = om_case_value(v->c, v->c->op->keys[0]->name)->count;
  *s = (om_draft_setting){s->key, NULL, rule, 1, {small_number(v, rule)}};
  if (rule->kind == OM_SWITCH_KEY) {
    s->numbers[0] = 1;
  } else if (rule->kind == OM_CHOICE_KEY) {
    s->word = rule->choices[below(v, g_strv_length((char **)rule->choices))];
  } else if (rule->kind == OM_REAL_KEY) {
    double usual = g_ascii_strtod(rule->fallback, NULL);
    double value = usual > 0 && usual < 0.05 ? usual * ONE_OF(v, double, 0.1, 10, 100)
                                             : ONE_OF(v, double, 0, 1, 1, 0.5, 0.3, 0.9, 2, -1);
    s->word = g_intern_string(g_ascii_formatd(number, sizeof number, "%g", value));
  } else if (rule->kind == OM_AXIS_KEY || rule->kind == OM_AXES_KEY) {
    s->numbers[0] = below(v, rank);
    for (int axis = (int)s->numbers[0] + 1; rule->kind == OM_AXES_KEY && axis < rank; axis++)
      if (chance(v, 40))
        s->numbers[s->count++] = axis;
  } else if (rule->kind == OM_LIST_KEY && rule->range.least == 0 && rule->derive &&
             rule->length(v->c) <= OM_MOST_NUMBERS) { /* lengths, whose default is all there is */
    const om_value *most = om_case_value(v->c, rule->name);
    for (s->count = 0; s->count < most->count; s->count++)
      s->numbers[s->count] = below(v, most->integers[s->count] + 1);
  } else if (rule->kind == OM_LIST_KEY && chance(v, 30) && rule->length(v->c) <= OM_MOST_NUMBERS) {
    while (s->count < rule->length(v->c))
      s->numbers[s->count++] = small_number(v, rule);
  }
}

/* Fast paths want sizes that a window's step divides, and a step would leave a small image none. */
static void scale_space(inventor *v, const om_draft_setting *by) {
  om_draft draft = v->draft;
  om_draft_setting *shape = &draft.settings[0];
  for (int axis = 2; om_is_shape(shape) && axis < shape->count; axis++)
    shape->numbers[axis] *= MAX(1, by->numbers[MIN(axis - 2, by->count - 1)]);
  v->largest *= 4;
  adopt(v, &draft);
  v->largest /= 4;
}

static void redraw_key(inventor *v, const om_key_rule *rule) {
  for (int try = 0; try < 3; try++) {
    om_draft draft = v->draft;
    om_draft_setting *s = om_draft_setting_for(&draft, rule->name);
    redraw_value(v, s);
    if (adopt(v, &draft)) {
      if (rule->kind == OM_LIST_KEY && chance(v, 60))
        scale_space(v, s);
      return;
    }
    /* One such as `groups` asks for sizes that it divides. */
    int64_t wanted = s->numbers[0];
    s->numbers[0] = 1;
    if (rule->kind == OM_INTEGER_KEY && adopt(v, &draft)) {
      change_number(v, (int)(s - draft.settings), 0, wanted);
      return;
    }
  }
}

/* A shape that may be left out mostly has the sizes of the others. */
static void add_shape(inventor *v, const om_key_rule *rule) {
  om_shape start = om_case_shape(v->c, rule->name);
  om_draft draft = v->draft;
  om_draft_setting *s = om_draft_setting_for(&draft, rule->name);
  s->count = MAX(start.rank, (int)rule->range.least);
  for (int axis = 0; axis < s->count; axis++)
    s->numbers[axis] = MAX(start.dims[axis], 1);
  for (int try = 0; adopt(v, &draft), try < 4 * TRIES; try++) {
    draft = v->draft;
    s = om_draft_setting_for(&draft, rule->name);
    const om_draft_setting *other = &draft.settings[below(v, 2)];
    if (s->count && om_is_shape(other))
      s->numbers[below(v, s->count)] =
          chance(v, 10) ? awkward_size(v) : other->numbers[below(v, other->count)];
  }
}

/* Rows with gaps, axes in another order, or an input that repeats along an axis. */
static char *awkward_strides(inventor *v, const om_tensor *tensor) {
  int64_t strides[OM_MAX_RANK], stride = ONE_OF(v, int, 1, 1, 1, 2),
                                turn = chance(v, 40) ? below(v, tensor->rank) : 0;
  for (int64_t i = tensor->rank - 1; i >= 0; i--) {
    int64_t axis = (i + turn) % tensor->rank;
    strides[axis] = tensor->access == OM_READ && chance(v, 8) ? 0 : stride;
    stride = stride * tensor->dims[axis] + ONE_OF(v, int, 0, 0, 1, 8);
  }
  GString *text = g_string_new(NULL);
  om_append_integers(text, strides, tensor->rank, ",");
  return g_string_free(text, FALSE);
}

static void try_word(inventor *v, const char *tensor, const char *key, const char *word) {
  g_autofree char *name = g_strconcat(tensor, *tensor ? "." : "", key, NULL);
  om_draft draft = v->draft;
  om_draft_set_word(&draft, name, word);
  adopt(v, &draft);
}

static void redraw_storage(inventor *v) {
  try_word(v, "", "dtype",
           ONE_OF(v, const char *, "f32", "f32", "f32", "f32", "f32", "f32", "f16", "f16", "bf16",
                  "f64"));
  try_word(v, "", "layout", chance(v, 50) ? "nhwc" : "nchw");
  for (int64_t views = ONE_OF(v, int, 0, 0, 0, 0, 1, 1, 2); views > 0; views--) {
    om_tensor tensor = v->c->tensors[below(v, v->c->tensor_count)];
    g_autofree char *strides = awkward_strides(v, &tensor);
    const char *choices[][2] = {{"strides", strides},
                                {"strides", strides},
                                {"layout", chance(v, 50) ? "nhwc" : "nchw"},
                                {"offset", chance(v, 50) ? "1" : "6"},
                                {"dtype", ONE_OF(v, const char *, "f32", "f16", "bf16")}};
    const char **choice = choices[below(v, G_N_ELEMENTS(choices))];
    try_word(v, tensor.name, choice[0], choice[1]);
  }
}

static const char *any_of_types(inventor *v, uint32_t types) {
  for (;;) {
    int32_t dtype = (int32_t)below(v, 32);
    if (types >> dtype & 1)
      return om_format_of(dtype)->name;
  }
}

/* Cuts a factor into blocks: along each axis one, all, or any number that divides it. */
static void add_grid(inventor *v, const om_tensor_rule *rule) {
  om_shape factor = om_case_shape(v->c, rule->of);
  om_draft draft = v->draft;
  om_draft_setting *s = om_draft_setting_for(&draft, rule->name);
  for (s->count = 0; s->count < factor.rank; s->count++) {
    int64_t size = factor.dims[s->count], blocks = ONE_OF(v, int64_t, 1, size, 1 + below(v, size));
    while (size % blocks)
      blocks--;
    s->numbers[s->count] = blocks;
  }
  adopt(v, &draft);
}

static bool always_has_codes(const om_op *op) {
  for (const om_tensor_rule *rule = op->tensors; rule->name; rule++)
    if (rule->dtype && om_is_small(rule->dtype))
      return true;
  return false;
}

/* Tensors that may hold codes get them, and then their scales and zero points. */
static void redraw_codes(inventor *v) {
  for (const om_tensor_rule *rule = v->c->op->tensors; rule->name; rule++) {
    if (rule->of && chance(v, 60))
      add_grid(v, rule);
    if (rule->other_types && chance(v, rule->of ? 30 : 70))
      try_word(v, rule->name, "dtype", any_of_types(v, rule->other_types));
  }
}

/* A model's weights are the second input of most ops. */
static void redraw_constant(inventor *v) {
  int64_t index = chance(v, 70) ? 1 : below(v, v->c->tensor_count);
  if (chance(v, 25) && index < v->c->tensor_count)
    try_word(v, "", "constant", v->c->tensors[index].name);
}

/* Leaves the example only what its op requires, with one value to a list. */
static void strip(inventor *v) {
  for (int i = v->draft.count - 1; i >= 0; i--) {
    om_draft draft = v->draft;
    const om_key_rule *rule = draft.settings[i].rule;
    if (!rule || rule->fallback)
      om_draft_remove(&draft, i);
    else if (rule->kind == OM_LIST_KEY)
      draft.settings[i] = (om_draft_setting){rule->name, NULL, rule, 1, {1}};
    double largest = v->largest;
    v->largest = INFINITY;
    adopt(v, &draft);
    v->largest = largest;
  }
  v->draft = om_draft_of(v->c);
}

/* Kernels split a long sum, or take another path for it. */
static void lengthen_an_axis(inventor *v) {
  enum { LARGEST = 1000000 };
  for (int try = 0; try < TRIES; try++) {
    g_autoptr(om_case) c = om_case_of(v->c->op, v->c->text);
    int axis = (int)below(v, c->axis_count);
    int64_t extent = (1024 << below(v, 7)) + ONE_OF(v, int64_t, -1, 0, 1, 880, below(v, 1024));
    if (c->free >> axis & 1 && chance(v, 70))
      continue;
    om_case_shorten(&c, ~(1U << axis), ONE_OF(v, int, 1, 2, 3, 9));
    if (!om_case_resize(&c, axis, extent) || om_case_size(c) > LARGEST)
      continue;
    v->largest = 4 * om_case_size(c);
    adopt(v, (om_draft[]){om_draft_of(c)});
    return;
  }
}

om_case *om_invent_case(const om_op *op, const char *example, uint64_t seed) {
  inventor v = {seed, .c = om_case_of(op, example)};
  v.draft = om_draft_of(v.c);
  v.largest = chance(&v, 90) ? 3e4 : 5e5;
  strip(&v);
  redraw_rank(&v);
  for (int pass = 0; pass < 2 || (pass < 20 && om_case_size(v.c) > v.largest); pass++)
    redraw_shapes(&v);
  for (const om_key_rule *const *rule = op->keys; *rule; rule++)
    if ((*rule)->kind != OM_SHAPE_KEY && (!(*rule)->fallback || chance(&v, 35)))
      redraw_key(&v, *rule);
    else if ((*rule)->kind == OM_SHAPE_KEY && (*rule)->fallback && chance(&v, 35))
      add_shape(&v, *rule);
  if (om_random_below(~seed, 0, 100) < LONG_PERCENT)
    lengthen_an_axis(&v);
  redraw_storage(&v);
  redraw_constant(&v);
  if (chance(&v, always_has_codes(op) ? 100 : 20))
    redraw_codes(&v);
  return v.c;
}
