#include "core/case/storage.h"

#include "core/base/text.h"
#include "core/case/value.h"
#include "core/tensor/types.h"
#include "core/tensor/view.h"

const om_key_rule om_storage_keys[] = {
    {"dtype", .fallback = "f32", .help = "f64, f32, f16 or bf16"},
    {"layout", .fallback = "nchw", .help = "nhwc stores axis 1 last, in tensors of rank 3 or more"},
    {"constant", .fallback = "none",
     .help = "inputs that stay the same between calls, as in w,bias"},
    {"T.dtype", .fallback = "dtype", .help = "the type of tensor T alone"},
    {"T.layout", .fallback = "layout", .help = "the layout of T alone"},
    {"T.strides", .fallback = "dense", .help = "T's strides in elements; only inputs may overlap"},
    {"T.offset", .fallback = "0", .help = "where T starts, in elements past a 256-byte boundary"},
    {0},
};

static const char *const layout_names[] = {[OM_NCHW] = "nchw", [OM_NHWC] = "nhwc", NULL};

static bool is_plain_type(int32_t dtype) {
  return om_is_float(dtype) && !om_is_small(dtype);
}

static bool holds_codes(const om_tensor_rule *rule) {
  return (rule->other_types & OM_CODE_TYPES) == OM_CODE_TYPES;
}

static om_dtype dtype_under(const om_tensor_rule *rule, om_dtype case_type) {
  if (om_holds_indices(rule))
    return rule->type == OM_INDEX_TYPE ? OM_I64 : OM_I32;
  if (rule->dtype)
    return rule->dtype;
  return rule->type == OM_WIDE_TYPE && case_type != OM_F64 ? OM_F32 : case_type;
}

static om_tensor laid_out(om_tensor tensor, om_layout layout) {
  om_tensor_lay_out(&tensor, layout);
  return tensor;
}

static om_tensor transposed(om_tensor tensor) {
  om_tensor_lay_out(&tensor, OM_NCHW);
  tensor.strides[tensor.rank - 1] = tensor.dims[tensor.rank - 2];
  tensor.strides[tensor.rank - 2] = 1;
  return tensor;
}

/* Axes of size 1 count too: libraries guess the layout from their strides, and can guess wrong. */
static bool same_strides(const om_tensor *a, om_tensor b) {
  return memcmp(a->strides, b.strides, a->rank * sizeof *b.strides) == 0;
}

/* Tensor `index` as it is stored if no key names it. */
static om_tensor stored_under(const om_case *c, int index, om_layout layout) {
  const om_tensor_rule *rule = c->rules[index];
  if (rule->transposed_by && om_case_integer(c, rule->transposed_by))
    return transposed(c->tensors[index]);
  return laid_out(c->tensors[index], rule->ignores_layout ? OM_NCHW : layout);
}

static const char *key_for(char key[static 2 * OM_NAME_SIZE], const om_tensor *tensor,
                           const char *suffix) {
  g_snprintf(key, 2UL * OM_NAME_SIZE, "%s.%s", tensor->name, suffix);
  return key;
}

/* Leaves `choice` alone if the line lacks the key. */
static bool take_choice(om_line *line, const char *key, const char *const *names, int *choice,
                        GError **error) {
  const char *text = om_line_take(line, key);
  return !text || om_choice_parse(text, names, choice, error) ||
         om_fail_at(error, "%s=%s: ", key, text);
}

static bool take_dtype(om_line *line, const char *key, unsigned others, int32_t *dtype,
                       GError **error) {
  const char *text = om_line_take(line, key);
  if (!text)
    return true;
  *dtype = om_type_named(text);
  if (is_plain_type(*dtype) || others >> *dtype & 1)
    return true;
  g_autoptr(GString) names = g_string_new(NULL);
  OM_FOR_EACH_TYPE (each)
    if (is_plain_type(each) || others >> each & 1)
      g_string_append_printf(names, "%s%s", names->len ? ", " : "", om_format_of(each)->name);
  return om_fail(error, "%s=%s: the choices are %s", key, text, names->str);
}

/* Elements of four bits must pair off in whole bytes. */
static bool check_packing(const om_tensor *tensor, GError **error) {
  const char *name = tensor->name, *type = om_format_of(tensor->dtype)->name;
  int packed = tensor->rank - 1;
  for (int axis = 0; axis < tensor->rank; axis++)
    packed = tensor->strides[axis] == 1 && tensor->dims[axis] > 1 ? axis : packed;
  if (tensor->dims[packed] % 2)
    return om_fail(
        error,
        "%s.dtype=%s packs two elements in a byte along axis %d, whose size %" G_GINT64_FORMAT
        " is odd",
        name, type, packed, tensor->dims[packed]);
  for (int axis = 0; axis < tensor->rank; axis++)
    if (axis == packed ? tensor->strides[axis] != 1
                       : tensor->dims[axis] > 1 && tensor->strides[axis] % 2)
      return om_fail(error,
                     "%s.strides must be 1 along one axis and even along the others, since %s "
                     "packs two elements in a byte",
                     name, type);
  return tensor->offset % 2 == 0 ||
         om_fail(error, "%s.offset must be even, since %s packs two elements in a byte", name,
                 type);
}

static bool take_sizes(om_line *line, const char *key, int count, int64_t *sizes, GError **error) {
  const char *text = om_line_take(line, key);
  if (!text)
    return true;
  g_auto(GStrv) parts = g_strsplit(text, ",", -1);
  if ((int)g_strv_length(parts) != count)
    return om_fail(error, "%s=%s: expected %d value%s", key, text, count, om_plural(count));
  for (int i = 0; i < count; i++)
    if (!g_ascii_string_to_signed(parts[i], 10, 0, (int64_t)OM_MOST_ELEMENTS, &sizes[i], NULL))
      return om_fail(error, "%s=%s: expected whole numbers from 0 to 2^48", key, text);
  return true;
}

static bool resolve_tensor(om_case *c, int index, om_layout layout, int32_t codes, om_line *line,
                           GError **error) {
  om_tensor *tensor = &c->tensors[index];
  char key[2 * OM_NAME_SIZE];
  int own_layout = -1;
  *tensor = stored_under(c, index, layout);
  tensor->dtype = dtype_under(c->rules[index], c->dtype);
  unsigned others = c->rules[index]->other_types;
  if (holds_codes(c->rules[index]) && others >> codes & 1)
    tensor->dtype = codes;
  bool floating = !om_holds_indices(c->rules[index]);
  if ((floating &&
       !take_dtype(line, key_for(key, tensor, "dtype"), others, &tensor->dtype, error)) ||
      !take_choice(line, key_for(key, tensor, "layout"), layout_names, &own_layout, error))
    return false;
  if (own_layout >= 0)
    om_tensor_lay_out(tensor, own_layout);
  if (!take_sizes(line, key_for(key, tensor, "offset"), 1, &tensor->offset, error) ||
      !take_sizes(line, key_for(key, tensor, "strides"), tensor->rank, tensor->strides, error))
    return false;
  if (om_tensor_span(tensor) > OM_MOST_ELEMENTS)
    return om_fail(error, "%s: the size overflows: a tensor spans at most 2^48 elements", key);
  if (tensor->access & OM_WRITE && om_tensor_overlaps(tensor))
    return om_fail(error, "%s makes elements of %s overlap, and only an input may", key,
                   tensor->name);
  return !om_is_packed(tensor->dtype) || !om_element_count(tensor) || check_packing(tensor, error);
}

static bool resolve_in_place(om_case *c, int index, GError **error) {
  const char *key = c->rules[index]->in_place_with;
  om_tensor *output = &c->tensors[index], *input = &c->tensors[0];
  if (!key || !om_case_integer(c, key))
    return true;
  output->in_place_of = 1;
  return (output->rank == input->rank &&
          memcmp(output->dims, input->dims, sizeof input->dims) == 0 &&
          same_strides(output, *input) && output->offset == input->offset &&
          output->dtype == input->dtype) ||
         om_fail(error, "%s=1 needs %s and %s to have the same shape, type, strides and offset",
                 key, input->name, output->name);
}

static bool resolve_constant(om_case *c, om_line *line, GError **error) {
  const char *text = om_line_take(line, "constant");
  if (!text || om_same(text, "none"))
    return true;
  const char *inputs[OM_MAX_TENSORS + 1] = {NULL};
  unsigned overwritten = 0;
  for (int i = 0; i < c->tensor_count; i++)
    overwritten |= c->tensors[i].in_place_of ? 1U << (c->tensors[i].in_place_of - 1) : 0;
  for (int i = 0, count = 0; i < c->tensor_count; i++)
    if (c->tensors[i].access == OM_READ && !(overwritten >> i & 1))
      inputs[count++] = c->tensors[i].name;
  if (!*inputs)
    return om_fail(error, "constant=%s: this case overwrites all of its inputs", text);
  g_auto(GStrv) names = g_strsplit(*text ? text : ",", ",", -1);
  for (char **name = names; *name; name++) {
    int choice;
    if (!om_choice_parse(*name, inputs, &choice, error))
      return om_fail_at(error, "constant=%s: '%s' is no input that %s only reads; ", text, *name,
                        c->op->name);
    c->constant |= 1U << om_case_tensor(c, inputs[choice]);
  }
  return true;
}

static int type_exceptions(const om_case *c, om_dtype dtype) {
  int count = 0;
  for (int i = 0; i < c->tensor_count; i++)
    count += c->tensors[i].dtype != (int32_t)dtype_under(c->rules[i], dtype);
  return count;
}

bool om_storage_resolve(om_case *c, om_line *line, GError **error) {
  int32_t dtype = OM_F32;
  int layout = OM_NCHW;
  unsigned others = 0;
  for (int i = 0; i < c->tensor_count; i++)
    others |= holds_codes(c->rules[i]) ? c->rules[i]->other_types : 0;
  if (!take_dtype(line, "dtype", others, &dtype, error) ||
      !take_choice(line, "layout", layout_names, &layout, error))
    return false;
  /* A type of eight or four bits is only that of the tensors that hold codes. */
  int32_t codes = om_is_small(dtype) ? dtype : 0;
  c->dtype = codes ? OM_F32 : dtype;
  for (int i = 0; i < c->tensor_count; i++)
    if (!resolve_tensor(c, i, layout, codes, line, error) || !resolve_in_place(c, i, error))
      return false;
  return resolve_constant(c, line, error);
}

void om_storage_settle(om_case *c) {
  bool follows = false; /* where no tensor has the case's type, only named values do */
  for (int i = c->tensor_count - 1; i >= 0; i--)
    if (c->rules[i]->type == OM_CASE_TYPE && !c->rules[i]->dtype) {
      c->dtype = is_plain_type(c->tensors[i].dtype) ? (om_dtype)c->tensors[i].dtype
                 : follows                          ? c->dtype
                                                    : OM_F32;
      follows = true;
    }
  for (int i = 0; i < c->tensor_count; i++) {
    const om_tensor *tensor = &c->tensors[i];
    if (follows && is_plain_type(tensor->dtype) &&
        type_exceptions(c, tensor->dtype) < type_exceptions(c, c->dtype))
      c->dtype = tensor->dtype;
    if (c->rules[i]->transposed_by)
      om_case_value(c, c->rules[i]->transposed_by)->integers[0] =
          same_strides(tensor, transposed(*tensor)) &&
          !same_strides(tensor, laid_out(*tensor, OM_NCHW));
  }
}

static om_layout commoner_layout(const om_case *c) {
  int lead = 0, first = 0;
  for (int i = 0; i < c->tensor_count; i++) {
    lead += same_strides(&c->tensors[i], stored_under(c, i, OM_NHWC)) -
            same_strides(&c->tensors[i], stored_under(c, i, OM_NCHW));
    first = first ? first : lead;
  }
  return (lead ? lead : first) > 0 ? OM_NHWC : OM_NCHW;
}

static void append_strides(GString *out, const om_tensor *tensor) {
  for (int layout = 0; layout_names[layout]; layout++)
    if (same_strides(tensor, laid_out(*tensor, layout))) {
      g_string_append_printf(out, " %s.layout=%s", tensor->name, layout_names[layout]);
      return;
    }
  g_string_append_printf(out, " %s.strides=", tensor->name);
  om_append_integers(out, tensor->strides, tensor->rank, ",");
}

void om_storage_append(GString *out, const om_case *c) {
  om_layout layout = commoner_layout(c);
  if (c->dtype != OM_F32)
    g_string_append_printf(out, " dtype=%s", om_format_of(c->dtype)->name);
  if (layout != OM_NCHW)
    g_string_append_printf(out, " layout=%s", layout_names[layout]);
  for (int i = 0; i < c->tensor_count; i++) {
    const om_tensor *tensor = &c->tensors[i];
    if (tensor->dtype != (int32_t)dtype_under(c->rules[i], c->dtype))
      g_string_append_printf(out, " %s.dtype=%s", tensor->name, om_format_of(tensor->dtype)->name);
    if (!same_strides(tensor, stored_under(c, i, layout)))
      append_strides(out, tensor);
    if (tensor->offset)
      g_string_append_printf(out, " %s.offset=%" G_GINT64_FORMAT, tensor->name, tensor->offset);
  }
  for (int i = 0, count = 0; i < c->tensor_count; i++)
    if (c->constant >> i & 1)
      g_string_append_printf(out, "%s%s", count++ ? "," : " constant=", c->tensors[i].name);
}
