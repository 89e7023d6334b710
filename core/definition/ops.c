#include "core/definition/ops.h"

#include "core/base/text.h"
#include "core/definition/definition.h"
#include "core/definition/expansion.h"
#include "core/graph/graph.h"
#include "core/ops/catalogue.h"

G_STATIC_ASSERT((int)OM_MOST_PARAMETERS <= (int)OM_MAX_KEYS);

G_GNUC_PRINTF(2, 3) static const char *keep(om_definition *d, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  return g_string_chunk_insert(d->strings, text);
}

static om_key_rule key_for(om_definition *d, const parameter *p) {
  if (!is_key(p))
    return (om_key_rule){p->name, OM_SHAPE_KEY, NULL, "its shape"};
  if (p->kind == WORD_KEY)
    return (om_key_rule){p->name, OM_CHOICE_KEY, p->choices[0], "a word", .choices = p->choices};
  g_autoptr(GString) fallback = g_string_new(NULL);
  if (p->fallback && p->kind == INTEGER_KEY)
    g_string_printf(fallback, "%.0f", p->fallback->number);
  else if (p->fallback)
    om_append_real(fallback, p->fallback->number);
  const char *text = p->fallback ? keep(d, "%s", fallback->str) : NULL;
  return p->kind == INTEGER_KEY ? (om_key_rule){p->name,
                                                OM_INTEGER_KEY,
                                                text,
                                                "a whole number",
                                                {INT32_MIN, INT32_MAX}}
                                : (om_key_rule){p->name, OM_REAL_KEY, text, "a number",
                                                .may_be_whole = p->fallback && p->fallback->whole};
}

static om_tensor_rule tensor_for(const char *name, int access, int32_t dtype) {
  return (om_tensor_rule){
      name,
      access,
      .type = dtype == OM_I64   ? OM_INDEX_TYPE
              : dtype == OM_F32 ? OM_WIDE_TYPE
                                : OM_CASE_TYPE,
      .dtype = dtype == OM_F32 || !(om_is_float(dtype) || om_is_small(dtype)) ? 0 : dtype,
      .other_types = om_is_small(dtype) ? 1U << dtype : 0,
      .has_no_gradient = om_is_small(dtype)};
}

/* Gives the cause if it cannot. */
static const char *add_tensor(om_definition *d, om_defined_op *to, om_tensor_rule rule) {
  int count = 0;
  for (; to->tensors[count].name; count++)
    if (om_same(to->tensors[count].name, rule.name))
      return keep(d, "it would have two tensors named %s", rule.name);
  if (count == OM_MAX_TENSORS)
    return keep(d, "it would have more than %d tensors", OM_MAX_TENSORS);
  to->tensors[count] = rule;
  return NULL;
}

static void begin_op(om_definition *d, om_defined_op *to, const char *name) {
  const om_function *f = d->function;
  to->op = (om_op){name,
                   .keys = to->keys,
                   .tensors = to->tensors,
                   .reference = om_graph_reference,
                   .since = om_expansion_revision,
                   .definition = d};
  int count = 0;
  for (int shapes = 1; shapes >= 0; shapes--)
    for (const parameter *p = f->parameters; p < f->parameters + f->parameter_count; p++)
      if (is_key(p) != shapes)
        to->keys[count++] = &d->keys[p - f->parameters];
  for (const parameter *p = f->parameters; p < f->parameters + f->parameter_count; p++) {
    om_tensor_rule rule =
        tensor_for(p->name, OM_READ, p->kind == INDEX_PARAMETER ? OM_I64 : p->dtype);
    rule.shaped_by = p->name, rule.usual = p->usual, rule.domain = p->domain;
    rule.has_no_gradient |= p->has_no_gradient;
    if (!is_key(p))
      add_tensor(d, to, rule);
  }
}

static const char *add_outputs(om_definition *d) {
  const char *cause = NULL;
  for (int i = 0; i < d->function->output_count && !cause; i++) {
    const variable *output = &d->function->outputs[i];
    cause = add_tensor(d, &d->forward, tensor_for(output->name, OM_WRITE, output->dtype));
  }
  return cause;
}

/* It reads the inputs and each output's gradient, and writes each input's. */
static const char *add_gradients(om_definition *d) {
  for (int access = OM_WRITE; access >= OM_READ; access--) {
    bool some = false;
    for (const om_tensor_rule *of = d->forward.tensors; of->name; of++) {
      if (of->access != access || om_holds_indices(of) || of->has_no_gradient)
        continue;
      const char *cause =
          add_tensor(d, &d->backward,
                     (om_tensor_rule){keep(d, "d%s", of->name), OM_READ + OM_WRITE - access,
                                      .type = of->type, .dtype = of->dtype});
      if (cause)
        return cause;
      some = true;
    }
    if (!some)
      return access == OM_WRITE ? "its outputs are all indices or codes"
                                : "its inputs are all indices, codes or nograd";
  }
  return NULL;
}

static const char *fault_in_names(om_definition *d) {
  static const char *const words[] = {"let", "include", "cross", "all", "functions", NULL};
  static const char *const keys[] = {"dtype", "layout", "constant", "name",
                                     "count", "algo",   "backend",  NULL};
  const om_function *f = d->function;
  if (om_op_named(f->name, NULL) || g_strv_contains(words, f->name))
    return keep(d, "opmatch has its own '%s'; choose another name", f->name);
  for (int i = 0; i < f->parameter_count; i++)
    if (g_strv_contains(keys, f->parameters[i].name))
      return keep(d, "every case has a key '%s'; choose another name", f->parameters[i].name);
  return d->forward.tensors[0].name ? NULL : "it has no input, only keys";
}

static void describe(om_definition *d, const char *summary, const char *example) {
  const om_function *f = d->function;
  g_autoptr(GString) text = g_string_new(NULL);
  for (guint i = 0; i < f->callees->len; i++)
    g_string_append_printf(text, "%s; ", ((const om_function *)f->callees->pdata[i])->text);
  d->text = keep(d, "%s%s", text->str, f->text);
  g_string_assign(text, example ? example + strlen(f->name) : "");
  for (const om_key_rule *const *key = d->forward.keys; !example && *key; key++)
    if (!(*key)->fallback)
      g_string_append_printf(text, " %s=...", (*key)->name);
  d->forward.op.summary = summary ? keep(d, "%s", summary) : "a defined op";
  d->backward.op.summary = keep(d, "the gradients of %s", f->name);
  d->forward.op.example = keep(d, "%s%s", f->name, text->str);
  d->backward.op.example = keep(d, "%s.bwd%s", f->name, text->str);
}

om_definition *om_definition_new(const om_function *function, const char *summary,
                                 const char *example, GError **error) {
  om_definition *d = g_atomic_rc_box_new0(om_definition);
  d->function = om_function_ref(function);
  d->strings = g_string_chunk_new(256);
  for (int i = 0; i < function->parameter_count; i++)
    d->keys[i] = key_for(d, &function->parameters[i]);
  begin_op(d, &d->forward, function->name);
  begin_op(d, &d->backward, keep(d, "%s.bwd", function->name));
  d->backward.op.derived = true;
  const char *fault = fault_in_names(d);
  fault = fault ? fault : add_outputs(d);
  if (fault) {
    g_autofree char *place = om_function_place(function, function->line);
    om_set_error(error, "%s: cannot define %s: %s", place, function->name, fault);
    om_definition_unref(d);
    return NULL;
  }
  d->no_gradient = om_op_named(d->backward.op.name, NULL)
                       ? "opmatch has its own op of that name; give yours another"
                       : add_gradients(d);
  describe(d, summary, example);
  return d;
}

static void clear_definition(void *pointer) {
  om_definition *d = pointer;
  om_function_unref(d->function);
  g_string_chunk_free(d->strings);
}

void om_definition_unref(void *definition) {
  g_atomic_rc_box_release_full(definition, clear_definition);
}

const om_op *om_op_ref(const om_op *op) {
  if (op->definition)
    (void)g_atomic_rc_box_acquire(op->definition);
  return op;
}

void om_op_unref(const om_op *op) {
  if (op->definition)
    om_definition_unref(op->definition);
}

const char *om_op_text(const om_op *op) {
  return op->definition ? op->definition->text : NULL;
}

bool om_has_example(const om_op *op) {
  return !strstr(op->example, "=...");
}

char *om_op_place(const om_op *op) {
  return om_function_place(op->definition->function, op->definition->function->line);
}
