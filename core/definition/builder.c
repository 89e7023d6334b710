#include "core/definition/builder.h"

#include "core/base/text.h"

enum { MOST_STEPS = 2000000, DEEPEST = 400, QUOTED = 100 };

item builder_fail(builder *b, const char *format, ...) {
  if (b->error)
    return (item){NOTHING};
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *cause = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  const statement *s = b->statement;
  g_autofree char *place = om_function_place(b->function, s ? s->line : b->function->line);
  if (s)
    om_set_error(&b->error, "%s: in `%.*s%s`, %s", place, QUOTED, s->text,
                 strlen(s->text) > QUOTED ? "..." : "", cause);
  else
    om_set_error(&b->error, "%s: %s", place, cause);
  return (item){NOTHING};
}

om_node blank_node(const char *op, int32_t dtype, int rank, const int64_t *dims) {
  om_node node = {.dtype = dtype, .rank = rank, .same_as = -1, .tensor = -1, .gradient_of = -1};
  g_strlcpy(node.op, op, sizeof node.op);
  for (int axis = 0; axis < rank; axis++)
    node.dims[axis] = dims[axis];
  for (int i = 0; i < OM_MAX_OPERANDS; i++)
    node.operands[i] = -1;
  return node;
}

shape_text spell_shape(const om_node *node) {
  g_autoptr(GString) dims = g_string_new(node->rank ? NULL : "one number");
  om_append_integers(dims, node->dims, node->rank, "x");
  shape_text spelt;
  g_strlcpy(spelt.text, dims->str, sizeof spelt.text);
  return spelt;
}

item add_node(builder *b, om_node node) {
  double elements = 1;
  for (int axis = 0; axis < node.rank; axis++) {
    if (node.dims[axis] < 1)
      return builder_fail(b, "a value of shape %s has no elements", spell_shape(&node).text);
    elements *= (double)node.dims[axis];
  }
  if (elements > OM_MOST_ELEMENTS)
    return builder_fail(b, "the size of %s overflows: a value holds at most 2^48 elements",
                        spell_shape(&node).text);
  if (b->nodes->len == OM_MOST_NODES)
    return builder_fail(b, "the op has more than %d steps, which is the limit", OM_MOST_NODES);
  if (b->error)
    return (item){NOTHING};
  draft_node draft = {node, NULL, (int)b->arguments->len, b->statements, -1};
  g_array_append_val(b->nodes, draft);
  return tensor_item((int)b->nodes->len - 1);
}

item add_call(builder *b, om_node node, const om_function *function, const item *arguments) {
  g_strlcpy(node.op, function->name, sizeof node.op);
  for (int i = 0, operand = 0; i < function->parameter_count; i++)
    if (!is_key(&function->parameters[i]))
      node.operands[operand++] = arguments[i].kind == NOTHING ? -1 : node_of(b, arguments[i]);
  item added = add_node(b, node);
  if (!b->error) {
    draft_at(b, added.node)->function = function;
    g_array_append_vals(b->arguments, arguments, function->parameter_count);
  }
  return added;
}

static const char *const KINDS[] = {[NOTHING] = "none",    [NUMBER] = "a number",
                                    [WORD] = "a word",     [INTEGERS] = "a list",
                                    [TENSOR] = "a tensor", [TENSORS] = "a list of tensors"};

om_node shape_of(builder *b, item a) {
  if (a.kind != TENSOR && a.kind != NUMBER)
    builder_fail(b, "%s stands where a tensor is needed", KINDS[a.kind]);
  const om_node *node = a.kind == TENSOR ? &draft_at(b, a.node)->node : NULL;
  bool whole = node ? node->dtype == OM_I64 : a.whole;
  return blank_node("", whole ? OM_I64 : OM_F32, node ? node->rank : 0, node ? node->dims : NULL);
}

int node_of(builder *b, item a) {
  if (a.kind == TENSOR)
    return a.node;
  item added = add_node(b, blank_node("constant", shape_of(b, a).dtype, 0, NULL));
  g_array_append_val(b->arguments, a);
  return added.node;
}

item argument_of(const builder *b, int node, const char *name) {
  const draft_node *draft = draft_at(b, node);
  for (int i = 0; draft->function && i < draft->function->parameter_count; i++)
    if (om_same(draft->function->parameters[i].name, name))
      return g_array_index(b->arguments, item, draft->arguments_at + i);
  return (item){NOTHING};
}

item stored_in(builder *b, item a, int32_t dtype) {
  om_node node = shape_of(b, a);
  if (dtype == OM_I64 && node.dtype != OM_I64)
    a = CALL_BUILT_IN(b, "trunc", a);
  node.dtype = dtype;
  /* Not a cast, since a backend may pass over those. */
  if (om_is_small(dtype))
    return add_call(b, node, om_built_in("round_to"), (item[]){a, {NOTHING}});
  item cast = add_call(b, node, om_built_in("cast"), (item[]){a, {NOTHING}});
  for (int same = a.kind == TENSOR && !b->error ? a.node : -1; same >= 0;
       same = draft_at(b, same)->node.same_as)
    if (draft_at(b, same)->statement == b->statements)
      draft_at(b, same)->stored_as = cast.node;
  return cast;
}

static item name_value(builder *b, const om_function *f, const variable *target, item value) {
  bool is_real = value.kind == TENSOR && shape_of(b, value).dtype != OM_I64;
  if (f->built_in || !(target->dtype || is_real))
    return value;
  return stored_in(b, value, target->dtype ? target->dtype : OM_THE_CASES_TYPE);
}

static bool is_integer(item a) {
  return a.kind == NUMBER && a.number == rint(a.number) && fabs(a.number) <= OM_MOST_ELEMENTS;
}

static void check_argument(builder *b, const om_function *f, const parameter *p, item *a) {
  const char *name = b->calling ? b->calling : f->name;
  bool absent = a->kind == NOTHING && (!p->fallback || p->fallback->kind == NONE_LITERAL);
  if (p->kind == INTEGER_KEY && is_integer(*a))
    *a = whole_number((int64_t)a->number);
  else if (p->kind == INTEGER_KEY && a->kind == TENSOR && om_same(p->name, "axis"))
    builder_fail(b, "%s takes an axis, not a second tensor%s", name,
                 om_same(name, "max") || om_same(name, "min") ? "; see maximum and minimum" : "");
  else if (p->kind == INTEGER_KEY && a->kind != INTEGERS && !absent)
    builder_fail(b, "%s needs whole numbers for its %s", name, p->name);
  else if (p->kind == NUMBER_KEY && a->kind != NUMBER)
    builder_fail(b, "%s needs a number for its %s, not %s", name, p->name, KINDS[a->kind]);
  else if (p->kind == WORD_KEY && (a->kind != WORD || !g_strv_contains(p->choices, a->word)))
    builder_fail(b, "%s is no choice for the %s of %s", a->word ? a->word : KINDS[a->kind], p->name,
                 name);
}

static void call(builder *b, const om_function *f, item *arguments, item *outputs) {
  const char *calling = b->calling;
  b->calling = calling || !f->built_in ? calling : f->name;
  for (int i = 0; i < f->parameter_count; i++)
    check_argument(b, f, &f->parameters[i], &arguments[i]);
  guint before = b->nodes->len;
  if (!b->error && f->outputs->slot)
    run_function(b, f, arguments, outputs, NULL);
  else if (!b->error && !run_list_function(b, f->name, arguments, outputs))
    outputs[0] = run_primitive(b, f, arguments);
  /* A backend may have a kernel for the whole function. */
  bool is_whole = f->built_in && f->outputs->slot && f->output_count == 1 && *f->name != '_';
  for (int i = 0; is_whole && i < f->parameter_count; i++)
    is_whole = arguments[i].kind != TENSORS;
  if (is_whole && outputs->kind == TENSOR && outputs->node >= (int)before) {
    om_node node = shape_of(b, outputs[0]);
    node.same_as = outputs->node;
    outputs[0] = add_call(b, node, f, arguments);
  }
  b->calling = calling;
}

item call_built_in(builder *b, const char *name, const item *arguments, int count) {
  const om_function *f = om_built_in(name);
  g_autofree item *all = g_new(item, f->parameter_count);
  for (int i = 0; i < f->parameter_count; i++)
    all[i] = i < count ? arguments[i] : evaluate(b, f->parameters[i].fallback, arguments);
  item result = {NOTHING};
  call(b, f, all, &result);
  return result;
}

/* The caller frees the outputs. */
static item *evaluate_call(builder *b, const expression *e, const item *slots) {
  const om_function *f = e->function;
  item *outputs = g_new0(item, f->output_count);
  g_autofree item *arguments = g_new(item, f->parameter_count);
  for (int i = 0; i < f->parameter_count; i++)
    arguments[i] = evaluate(b, e->parts[i] ? e->parts[i] : f->parameters[i].fallback, slots);
  call(b, f, arguments, outputs);
  return outputs;
}

/* A list within it is spread out. */
static item evaluate_list(builder *b, const expression *e, const item *slots) {
  item all = {NOTHING};
  for (int i = 0; i < e->count; i++) {
    item part = evaluate(b, e->parts[i], slots);
    if (is_integer(part) || part.kind == TENSOR)
      part = (item){part.kind == TENSOR ? TENSORS : INTEGERS, .count = 1,
                    .list = {part.kind == TENSOR ? part.node : (int64_t)part.number}};
    if ((part.kind != INTEGERS && part.kind != TENSORS) || (i && part.kind != all.kind))
      return builder_fail(b, "a list holds whole numbers, or else tensors");
    if (all.count + part.count > OM_MOST_ITEMS)
      return builder_fail(b, "a list may have at most %d items", OM_MOST_ITEMS);
    all.kind = part.kind;
    memcpy(all.list + all.count, part.list, part.count * sizeof *part.list);
    all.count += part.count;
  }
  return all;
}

static item evaluate_parts(builder *b, const expression *e, const item *slots) {
  if (e->kind == LIST)
    return evaluate_list(b, e, slots);
  if (e->kind == SUBSCRIPT)
    return evaluate_subscript(b, e, slots);
  if (e->kind == CALL) {
    g_autofree item *outputs = evaluate_call(b, e, slots);
    return outputs[0];
  }
  item test = evaluate(b, e->parts[1], slots);
  if (test.kind != NUMBER)
    return builder_fail(b, "`if` tests keys and sizes; for a tensor, use where(test, a, b)");
  return evaluate(b, e->parts[test.number != 0 ? 0 : 2], slots);
}

item evaluate(builder *b, const expression *e, const item *slots) {
  if (++b->steps > MOST_STEPS)
    return builder_fail(b, "the op has more than %d steps, which is the limit", OM_MOST_NODES);
  if (b->depth == DEEPEST)
    return builder_fail(b, "operators and calls are nested more than %d deep", DEEPEST);
  if (b->error || e->kind == NONE_LITERAL)
    return (item){NOTHING};
  if (e->kind == NUMBER_LITERAL)
    return (item){NUMBER, e->whole, e->number};
  if (e->kind == WORD_LITERAL)
    return (item){WORD, .word = e->word};
  if (e->kind == VARIABLE)
    return slots[e->slot];
  b->depth++;
  item result = evaluate_parts(b, e, slots);
  b->depth--;
  return b->error ? (item){NOTHING} : result;
}

static void run_statement(builder *b, const om_function *f, const statement *s, item *slots,
                          item *unstored) {
  if (!f->built_in)
    b->function = f, b->statement = s, b->statements++;
  item one = s->target_count > 1 ? (item){NOTHING} : evaluate(b, s->value, slots);
  g_autofree item *several = s->target_count > 1 ? evaluate_call(b, s->value, slots) : NULL;
  for (int i = 0; i < s->target_count; i++) {
    item value = several ? several[i] : one;
    slots[s->targets[i].slot] = name_value(b, f, &s->targets[i], value);
    for (int o = 0; unstored && o < f->output_count; o++)
      if (f->outputs[o].slot == s->targets[i].slot)
        unstored[o] = s->targets[i].dtype == OM_I64 ? slots[s->targets[i].slot] : value;
  }
}

void run_function(builder *b, const om_function *f, const item *arguments, item *outputs,
                  item *unstored) {
  const builder caller = *b;
  g_autofree item *slots = g_new0(item, f->slot_count);
  memcpy(slots, arguments, f->parameter_count * sizeof *slots);
  b->steps += f->slot_count;
  for (guint i = 0; i < f->statements->len && !b->error; i++)
    run_statement(b, f, &g_array_index(f->statements, statement, i), slots, unstored);
  for (int i = 0; i < f->output_count; i++)
    outputs[i] = slots[f->outputs[i].slot];
  b->function = caller.function, b->statement = caller.statement;
}
