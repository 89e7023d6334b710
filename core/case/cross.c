#include "core/case/cross.h"

#include "core/base/text.h"
#include "core/case/draft.h"
#include "core/case/resize.h"
#include "core/tensor/types.h"

typedef struct {
  const om_case *c;
  GStrvBuilder *lines;
} crossing;

static om_case *copy_of(const om_case *c) {
  return om_case_of(c->op, c->text);
}

static void add_case(const crossing *x, const om_case *c, const char *kind) {
  if (c)
    g_strv_builder_take(x->lines, g_strdup_printf("%s name=%s", c->text, kind));
}

/* Adds nothing if the draft is no case. */
static void add_draft(const crossing *x, const om_draft *draft, const char *kind) {
  g_autoptr(om_case) c = om_draft_resolve(draft);
  add_case(x, c, kind);
}

static void add_with(const crossing *x, om_draft draft, const om_tensor *tensor, const char *key,
                     const char *word, const char *kind) {
  g_autofree char *name = tensor ? g_strconcat(tensor->name, ".", key, NULL) : g_strdup(key);
  om_draft_set_word(&draft, name, word);
  add_draft(x, &draft, kind);
}

static void add_strides(const crossing *x, om_draft draft, const om_tensor *tensor,
                        const char *kind) {
  g_autoptr(GString) strides = g_string_new(NULL);
  om_append_integers(strides, tensor->strides, tensor->rank, ",");
  add_with(x, draft, tensor, "strides", strides->str, kind);
}

static om_tensor dense(om_tensor tensor) {
  om_tensor_lay_out(&tensor, OM_NCHW);
  return tensor;
}

/* Stored with this axis and the next in each other's place. */
static om_tensor transposed(om_tensor tensor, int axis) {
  tensor = dense(tensor);
  tensor.strides[axis] = tensor.strides[axis + 1];
  tensor.strides[axis + 1] *= tensor.dims[axis];
  return tensor;
}

/* With the strides of the axes before `end` doubled. */
static om_tensor spread(om_tensor tensor, int end) {
  tensor = dense(tensor);
  for (int axis = 0; axis < end; axis++)
    tensor.strides[axis] *= 2;
  return tensor;
}

/* Its last slice starts past 2^31 elements. With three slices or more, no stride is that large. */
static om_tensor far_apart(om_tensor tensor) {
  tensor = dense(tensor);
  int axis = 0;
  while (axis < tensor.rank - 1 && tensor.dims[axis] == 1)
    axis++;
  int64_t far = ((1LL << 31) / MAX(tensor.dims[axis] - 1, 1) / 1024 + 1) * 1024;
  tensor.strides[axis] = MAX(tensor.strides[axis], far);
  return tensor;
}

static void cross_tensor(const crossing *x, om_tensor tensor) {
  om_draft draft = om_draft_of(x->c), half = draft;
  om_draft_set_word(&half, "dtype", "f16");
  if (om_element_count(&tensor) < 2)
    return;
  add_strides(x, draft, (om_tensor[]){spread(tensor, tensor.rank)}, "last_stride_2");
  add_with(x, draft, &tensor, "offset", "1", "misaligned");
  if (tensor.rank < 2)
    return;
  add_strides(x, draft, (om_tensor[]){spread(tensor, tensor.rank - 1)}, "gaps_between_rows");
  add_strides(x, draft, (om_tensor[]){transposed(tensor, tensor.rank - 2)}, "transposed_rows");
  add_strides(x, half, (om_tensor[]){transposed(tensor, MAX(tensor.rank - 3, 0))},
              "one_transposed_in_f16");
  add_strides(x, draft, (om_tensor[]){far_apart(tensor)}, "offsets_past_31_bits");
}

static void cross_types(const crossing *x) {
  OM_FOR_EACH_TYPE (dtype)
    if (om_is_float(dtype) && !om_is_small(dtype))
      add_with(x, om_draft_of(x->c), NULL, "dtype", om_format_of(dtype)->name, "each_type");
}

/* Each list alone, with its first value or its last raised, and then all together. */
static void cross_lists(const crossing *x) {
  om_draft all = om_draft_of(x->c);
  for (const om_key_rule *const *rule = x->c->op->keys; *rule; rule++) {
    const om_value *value = om_case_value(x->c, (*rule)->name);
    if ((*rule)->kind != OM_LIST_KEY || value->count < 2 || value->count > OM_MOST_NUMBERS)
      continue;
    om_draft_setting raised = {g_intern_string((*rule)->name), NULL, *rule, value->count};
    for (int end = 1; end >= 0; end--) {
      om_draft alone = om_draft_of(x->c);
      memcpy(raised.numbers, value->integers, value->count * sizeof *raised.numbers);
      /* Padding may be as large as it can be already. */
      raised.numbers[end * (value->count - 1)] +=
          (*rule)->range.least == 0 && *raised.numbers ? -1 : 1;
      *om_draft_setting_for(&alone, raised.key) = raised;
      add_draft(x, &alone, "keys_differ_by_axis");
    }
    *om_draft_setting_for(&all, raised.key) = raised;
  }
  add_draft(x, &all, "keys_differ_by_axis");
}

/* Where the channels' axis has size 1, strides no longer tell the layouts apart. */
static void cross_unit_axes(const crossing *x) {
  for (int axis = 0; axis < x->c->axis_count; axis++) {
    g_autoptr(om_case) c = copy_of(x->c);
    if (c->axes[axis].extent == 1 || !om_case_resize(&c, axis, 1))
      continue;
    add_case(x, c, "axis_of_size_1");
    for (int i = 0; i < c->tensor_count; i++)
      if (c->tensors[i].rank > 2 && c->tensors[i].dims[1] < x->c->tensors[i].dims[1] &&
          !c->rules[i]->ignores_layout)
        add_with(x, om_draft_of(c), &c->tensors[i], "layout", "nhwc", "one_channel_mixed_layouts");
  }
}

/* Those that are no matrix's last, so that a long case still has rows of some length. */
static om_axis_set outer_axes(const om_case *c) {
  om_axis_set axes = ~0U;
  for (int i = 0; i < c->tensor_count; i++)
    for (int part = 0; part < c->axes_of[i].count; part++) {
      int axis = c->axes_of[i].parts[part].axis, dimension = c->axes_of[i].parts[part].dimension;
      if (dimension > 0 && dimension == c->tensors[i].rank - 1 &&
          c->axes[axis].rule->kind != OM_SPATIAL_AXES)
        axes &= ~(1U << axis);
    }
  return axes;
}

/* Along the last axis of each name that is not free, or else along the very last. */
static void cross_long(const crossing *x) {
  enum { ONE_ROW = 1904, TWO_ROWS = 5001 };
  int count = x->c->axis_count;
  om_axis_set bound = ~x->c->free & ((1U << count) - 1);
  for (int axis = 0; axis < count; axis++) {
    if (x->c->axes[axis].from_end || (bound && !(bound >> axis & 1)) ||
        (!bound && axis < count - 1))
      continue;
    g_autoptr(om_case) one = copy_of(x->c), two = copy_of(x->c);
    om_case_shorten(&one, outer_axes(x->c) & ~(1U << axis), 1);
    om_case_shorten(&two, outer_axes(x->c) & ~(1U << axis), 2);
    if (om_case_resize(&one, axis, ONE_ROW))
      add_case(x, one, "one_long_row");
    if (om_case_resize(&two, axis, TWO_ROWS))
      add_with(x, om_draft_of(two), NULL, "dtype", "bf16", "long_rows_in_bf16");
  }
}

static void cross_switches(const crossing *x) {
  for (const om_key_rule *const *rule = x->c->op->keys; *rule; rule++)
    if ((*rule)->kind == OM_SWITCH_KEY)
      add_with(x, om_draft_of(x->c), NULL, (*rule)->name,
               om_case_integer(x->c, (*rule)->name) ? "0" : "1", "each_switch");
}

GStrv om_cross(const om_case *c) {
  g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
  crossing x = {c, lines};
  cross_types(&x);
  for (int i = 0; i < c->tensor_count; i++)
    cross_tensor(&x, c->tensors[i]);
  cross_switches(&x);
  cross_lists(&x);
  cross_unit_axes(&x);
  cross_long(&x);
  return g_strv_builder_end(lines);
}
