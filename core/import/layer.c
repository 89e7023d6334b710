#include "core/import/layer.h"

#include "core/case/value.h"
#include "core/import/words.h"
#include "core/tensor/types.h"

typedef struct {
  const char *names;
  om_operand operand;
} described;

om_layer om_layer_begin(om_imported *imported, const char *what, const char *name) {
  return (om_layer){imported,
                    what,
                    name,
                    om_line_new(NULL),
                    g_array_new(FALSE, FALSE, sizeof(described)),
                    g_ptr_array_new_with_free_func(g_free)};
}

void om_layer_is(om_layer *layer, const om_op *op) {
  layer->line->op = op;
}

void om_layer_refuse(om_layer *layer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  layer->refusal = layer->refusal ? layer->refusal : g_strdup_vprintf(format, arguments);
  va_end(arguments);
}

void om_layer_change(om_layer *layer, const char *format, ...) {
  enum { MOST_CHANGES = 64 };
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  if (layer->changes->len == MOST_CHANGES)
    om_layer_refuse(layer, "it differs from any case in too many ways");
  else if (!g_ptr_array_find_with_equal_func(layer->changes, text, g_str_equal, NULL))
    g_ptr_array_add(layer->changes, g_steal_pointer(&text));
}

void om_layer_drop(om_layer *layer, const char *feature) {
  om_layer_change(layer, "its %s is not carried over", feature);
}

bool om_layer_takes(const om_layer *layer, const char *key) {
  return layer->line->op && om_op_key_index(layer->line->op, key) >= 0;
}

void om_layer_word(om_layer *layer, const char *key, const char *word) {
  om_line_set(layer->line, key, word);
}

static void set_numbers(om_layer *layer, const char *key, om_numbers list, const char *separator) {
  if (!list.count || !om_numbers_known(list))
    om_layer_refuse(layer, "its %s is missing, or cannot be read", key);
  g_autofree char *text = om_numbers_spell(list, separator);
  om_layer_word(layer, key, text);
}

void om_layer_list(om_layer *layer, const char *key, om_numbers list) {
  set_numbers(layer, key, list, ",");
}

void om_layer_integer(om_layer *layer, const char *key, double value) {
  om_layer_list(layer, key, OM_NUMBERS(value));
}

double om_as_typed(double value) {
  for (int digits = 1; digits <= 9; digits++) {
    char text[32];
    g_snprintf(text, sizeof text, "%.*g", digits, value);
    if (strtof(text, NULL) == (float)value)
      return g_ascii_strtod(text, NULL);
  }
  return value;
}

void om_layer_real(om_layer *layer, const char *key, double value) {
  om_layer_list(layer, key, OM_NUMBERS(om_as_typed(value)));
}

void om_layer_tensor(om_layer *layer, const char *names, om_operand operand) {
  g_array_append_vals(layer->tensors, &(described){names, operand}, 1);
}

om_operand om_layer_merge(om_layer *layer, om_operand operand, int first, int end) {
  if (!om_merge_axes(&operand, first, end))
    om_layer_change(layer, "strides that the case cannot express are made dense");
  return operand;
}

const om_operand *om_layer_operand(const om_layer *layer, const char *name) {
  for (guint i = 0; i < layer->tensors->len; i++)
    if (om_among(name, g_array_index(layer->tensors, described, i).names))
      return &g_array_index(layer->tensors, described, i).operand;
  return NULL;
}

void om_layer_constant(om_layer *layer, const char *name) {
  const char *before = om_line_peek(layer->line, "constant");
  g_autofree char *all = before ? g_strjoin(",", before, name, NULL) : g_strdup(name);
  om_layer_word(layer, "constant", all);
}

/* Codes and their sums are types of single tensors, and never a case's. */
static bool holds_codes(int32_t dtype) {
  return om_is_small(dtype) || dtype == OM_I32;
}

/* The tensors that the file leaves open follow the first that it does not. */
static void set_defaults(om_layer *layer) {
  for (guint i = layer->tensors->len; i-- > 0;) {
    const om_operand *t = &g_array_index(layer->tensors, described, i).operand;
    if (t->type && !holds_codes(om_type_named(t->type)))
      om_layer_word(layer, "dtype", t->type);
    if (t->strides.count > 2) {
      bool last = om_numbers_equal(t->strides, om_channels_last_strides(t->dims));
      om_layer_word(layer, "layout", last ? "nhwc" : "nchw");
    }
  }
}

/* Telling whether axes that do not nest overlap can take long, and no library writes such.
 * Sizes out of range are left for the case to refuse. */
static bool interleaves(const om_operand *t) {
  om_tensor tensor = {.rank = MIN(t->dims.count, OM_MAX_RANK)};
  double count = 1;
  for (int axis = 0; axis < tensor.rank; axis++) {
    tensor.dims[axis] = (int64_t)fmin(fmax(t->dims.at[axis], 1), OM_MOST_ELEMENTS);
    tensor.strides[axis] = (int64_t)fmin(fmax(t->strides.at[axis], 0), OM_MOST_ELEMENTS);
    count *= (double)tensor.dims[axis];
  }
  return count <= OM_MOST_ELEMENTS && om_tensor_span(&tensor) <= OM_MOST_ELEMENTS &&
         !om_tensor_nests(&tensor);
}

static void set_tensor(om_layer *layer, const om_tensor_rule *rule, const om_operand *t) {
  enum { BOUNDARY = 256 };
  char key[2 * OM_NAME_SIZE], *suffix = g_stpcpy(key, rule->name);
  if (om_numbers_product(t->dims) == 0)
    om_layer_refuse(layer, "one of its tensors is empty");
  if (rule->shaped_by && !om_line_peek(layer->line, rule->shaped_by))
    set_numbers(layer, rule->shaped_by, t->dims, "x");
  int32_t dtype = t->type ? om_type_named(t->type) : OM_F64;
  if (holds_codes(dtype) && dtype != rule->dtype && !(rule->other_types >> dtype & 1))
    om_layer_refuse(layer, "%s's %s cannot be %s", layer->line->op->name, rule->name,
                    om_format_of(dtype)->name);
  else if (!om_is_float(dtype) && !holds_codes(dtype))
    om_layer_refuse(layer, "opmatch has no type %s", t->type);
  if (t->type) {
    g_stpcpy(suffix, ".dtype");
    om_layer_word(layer, key, t->type);
  }
  if (t->strides.count) {
    g_stpcpy(suffix, ".strides");
    om_layer_list(layer, key, t->strides);
    if (rule->access & OM_WRITE && t->strides.count == t->dims.count && interleaves(t))
      om_layer_refuse(layer, "the axes of its %s overlap or interleave", rule->name);
  }
  if (dtype && t->offset != 0) {
    g_stpcpy(suffix, ".offset");
    om_layer_integer(layer, key, fmod(t->offset, 8.0 * BOUNDARY / om_format_of(dtype)->bits));
  }
}

static void check_shapes(om_layer *layer, const om_case *c) {
  for (int i = 0; i < c->tensor_count; i++) {
    const om_operand *t = om_layer_operand(layer, c->tensors[i].name);
    om_numbers dims = {0};
    for (int axis = 0; axis < c->tensors[i].rank; axis++)
      om_numbers_push(&dims, (double)c->tensors[i].dims[axis]);
    if (t && t->dims.count && !om_numbers_equal(t->dims, dims)) {
      g_autofree char *theirs = om_numbers_spell(t->dims, "x"), *ours = om_numbers_spell(dims, "x");
      om_layer_refuse(layer, "its %s is %s, where the case's would be %s", c->tensors[i].name,
                      theirs, ours);
    }
  }
}

/* NULL if the layer is refused. */
static om_case *resolve(om_layer *layer) {
  if (!layer->line->op)
    om_layer_refuse(layer, OM_NO_SUCH_OP);
  if (layer->refusal || !layer->line->op)
    return NULL;
  set_defaults(layer);
  for (const om_tensor_rule *rule = layer->line->op->tensors; rule->name; rule++) {
    const om_operand *t = om_layer_operand(layer, rule->name);
    if (t)
      set_tensor(layer, rule, t);
  }
  g_autoptr(GError) error = NULL;
  g_autoptr(om_case) c = layer->refusal ? NULL : om_case_resolve(layer->line, &error);
  if (error)
    om_layer_refuse(layer, "%s", error->message);
  if (c)
    check_shapes(layer, c);
  return layer->refusal ? NULL : g_steal_pointer(&c);
}

/* The caller frees it. */
static char *printable_name(om_layer *layer) {
  g_autofree char *start = g_strndup(layer->name, 2UL * OM_LONGEST_NAME);
  char *name = start && *start ? om_printable(start) : NULL;
  if (name && strlen(name) > OM_LONGEST_NAME) {
    *g_utf8_prev_char(name + OM_LONGEST_NAME + 1) = '\0';
    om_layer_change(layer, "its name is cut to %d bytes", OM_LONGEST_NAME);
  }
  return name;
}

void om_layer_end(om_layer *layer) {
  g_autoptr(om_case) c = resolve(layer);
  bool is_new = c && !g_hash_table_contains(layer->imported->suite.by_text, c->text);
  g_autofree char *name = is_new ? printable_name(layer) : NULL;
  if (c)
    om_imported_add(layer->imported, &(om_entry){c->text, name, 1, .op = c->op});
  else
    om_imported_remark(layer->imported, OM_LEFT_OUT, layer->what, layer->refusal);
  for (guint i = 0; c && i < layer->changes->len; i++)
    om_imported_remark(layer->imported, OM_CHANGED, layer->what, layer->changes->pdata[i]);
  om_line_free(layer->line);
  g_array_unref(layer->tensors);
  g_ptr_array_unref(layer->changes);
  g_free(layer->refusal);
}

void om_layer_again(om_layer *layer) {
  om_layer_end(layer);
  *layer = om_layer_begin(layer->imported, layer->what, layer->name);
}
