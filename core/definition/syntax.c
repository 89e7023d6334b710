/* Parsing a definition's head and its statements. */
#include "core/base/text.h"
#include "core/definition/parser.h"
#include "core/tensor/types.h"

enum { MOST_CHOICES = 16, MOST_CALLEES = 64 };

static int new_slot(parser *p, const char *name) {
  g_hash_table_insert(p->slots, (void *)name, GINT_TO_POINTER(p->function->slot_count + 1));
  return p->function->slot_count++;
}

/* 0 if the word names none. */
static int32_t type_called(const char *word) {
  int32_t named = om_type_named(word);
  return om_same(word, "dtype")                                        ? OM_THE_CASES_TYPE
         : om_same(word, "index")                                      ? OM_I64
         : om_is_float(named) || om_is_small(named) || named == OM_I64 ? named
                                                                       : 0;
}

static double parse_number(parser *p) {
  double sign = take_if(p, "-") ? -1 : 1;
  if (p->tokens.next.kind != TOKEN_NUMBER)
    parser_expected(p, "a number");
  double value = sign * g_ascii_strtod(take(p), NULL);
  if (!(fabs(value) <= 1e30) || (value != 0 && fabs(value) < 1e-37))
    parser_fail(p, "%g does not fit a float", value);
  return value;
}

static om_range parse_pair(parser *p) {
  expect(p, "(");
  om_range pair = {parse_number(p)};
  expect(p, ",");
  pair.most = parse_number(p);
  expect(p, ")");
  return pair;
}

static void parse_property(parser *p, parameter *out) {
  static const char *const words[] = {"f32",      "f16",         "bf16",    "f64",    "index",
                                      "positive", "nonnegative", "between", "normal", "probability",
                                      "int",      "nograd",      NULL};
  const char *word = take_name(p, "a type or a domain");
  if (type_called(word) == OM_I64) {
    out->kind = INDEX_PARAMETER;
    out->limit = next_is(p, "(") ? parse_expression(p) : NULL;
  } else if (type_called(word)) {
    out->dtype = type_called(word);
  } else if (om_same(word, "int")) {
    out->kind = INTEGER_KEY;
  } else if (om_same(word, "nograd")) {
    out->has_no_gradient = true;
  } else if (om_same(word, "positive") || om_same(word, "nonnegative")) {
    out->domain = *word == 'p' ? OM_POSITIVE : OM_NOT_NEGATIVE;
    out->usual = (om_draw)OM_UNIFORM(*word == 'p' ? 0.25 : 0, 2);
  } else if (om_same(word, "between") || om_same(word, "probability")) {
    om_range ends = *word == 'b' ? parse_pair(p) : (om_range){0, 1};
    out->domain = OM_INTERVAL;
    out->usual = (om_draw)OM_UNIFORM(ends.least, ends.most);
  } else if (om_same(word, "normal")) {
    om_range moments = parse_pair(p);
    out->domain = OM_ANY_SIGN;
    out->usual = (om_draw)OM_NORMAL(moments.least, moments.most);
  } else {
    g_autofree char *hint = om_suggest(word, words);
    parser_fail(p, "'%s' is no type or domain; %s", word, hint);
  }
  if (out->usual.distribution && !(out->usual.scale > 0))
    parser_fail(p, "%s of %s leaves no room for its values", word, out->name);
}

static void parse_default(parser *p, parameter *out) {
  expression *fallback = new_expression(p, NONE_LITERAL, 0);
  out->fallback = fallback;
  if (p->function->built_in && take_if(p, "none"))
    return;
  if (out->kind == INDEX_PARAMETER || out->dtype || out->usual.distribution || out->has_no_gradient)
    parser_fail(p, "%s is an input, and only a key has a default", out->name);
  if (next_is(p, "none") || next_is(p, "("))
    parser_fail(p, "a key's default is a number, or words such as relu|gelu");
  if (p->tokens.next.kind == TOKEN_NAME && !next_is(p, "true") && !next_is(p, "false")) {
    out->kind = WORD_KEY;
    out->choices = parser_memory(p, (MOST_CHOICES + 1) * sizeof(char *));
    for (int i = 0; i < MOST_CHOICES && (!i || take_if(p, "|")); i++)
      out->choices[i] = take_name(p, "a word");
    fallback->kind = WORD_LITERAL;
    fallback->word = out->choices[0];
    return;
  }
  out->kind = out->kind == INTEGER_KEY ? INTEGER_KEY : NUMBER_KEY;
  fallback->kind = NUMBER_LITERAL;
  fallback->number = take_if(p, "true") ? 1 : take_if(p, "false") ? 0 : parse_number(p);
  fallback->whole = p->last.kind == TOKEN_NAME || !strpbrk(p->last.text, ".e");
  if (out->kind == INTEGER_KEY && !(fallback->whole && fabs(fallback->number) <= INT32_MAX))
    parser_fail(p, "the default of %s is no whole number of 32 bits", out->name);
}

static void parse_parameter(parser *p) {
  om_function *f = p->function;
  parameter out = {take_name(p, "the name of an input or a key")};
  if (slot_named(p, out.name) >= 0)
    parser_fail(p, "%s comes twice; letter case does not count", out.name);
  if (take_if(p, ":"))
    do
      parse_property(p, &out);
    while (p->tokens.next.kind == TOKEN_NAME && p->tokens.next.line == p->last.line);
  if (take_if(p, "="))
    parse_default(p, &out);
  if (f->parameter_count == OM_MOST_PARAMETERS)
    parser_fail(p, "an op may have at most %d inputs and keys", OM_MOST_PARAMETERS);
  if (!p->error) {
    new_slot(p, out.name);
    f->parameters[f->parameter_count++] = out;
  }
}

static int parse_variables(parser *p, const char *what, variable *variables) {
  int count = 0;
  do {
    variable v = {take_name(p, what)};
    if (take_if(p, ":") && !(v.dtype = type_called(take_name(p, "a type"))))
      parser_fail(p,
                  "'%s' is no type; the types are f32, f16, bf16, f64, index, "
                  "e4m3, e5m2, e2m1, e8m0, i8, u8, i4 and u4",
                  p->last.text);
    for (int i = 0; i < count; i++)
      if (om_same(variables[i].name, v.name))
        parser_fail(p, "%s comes twice; letter case does not count", v.name);
    if (count == OM_MOST_OUTPUTS)
      parser_fail(p, "there may be at most %d outputs", OM_MOST_OUTPUTS);
    else
      variables[count++] = v;
  } while (take_if(p, ","));
  return count;
}

static void end_line(parser *p) {
  if (p->tokens.next.kind > TOKEN_BREAK)
    parser_expected(p, "the end of the line");
  while (take_if(p, ";"))
    ;
}

static void parse_head(parser *p) {
  om_function *f = p->function;
  expect(p, "op");
  f->name = take_name(p, "the op's name, as in op f(x, w) -> y");
  if (next_is(p, "."))
    parser_fail(p, "an op's name has no dot; %s.bwd is derived from %s", f->name, f->name);
  expect(p, "(");
  do
    parse_parameter(p);
  while (take_if(p, ",") && !next_is(p, ")"));
  expect(p, ")");
  expect(p, "->");
  bool bracket = take_if(p, "(");
  f->output_count = parse_variables(p, "the name of an output", f->outputs);
  if (bracket)
    expect(p, ")");
  for (int i = 0; i < f->output_count; i++)
    if (slot_named(p, f->outputs[i].name) >= 0)
      parser_fail(p, "%s is an input, so the output needs another name", f->outputs[i].name);
  if (f->built_in) {
    f->gradient_slot = new_slot(p, "dy");
    f->result_slot = new_slot(p, "y");
  }
  end_line(p);
}

static variable *output_named(const parser *p, const char *name) {
  for (int i = 0; i < p->function->output_count; i++)
    if (om_same(p->function->outputs[i].name, name))
      return &p->function->outputs[i];
  return NULL;
}

static void assign(parser *p, statement *s) {
  const om_function *called = s->value->kind == CALL ? s->value->function : NULL;
  int given = called ? called->output_count : 1;
  if (s->target_count > given)
    parser_fail(p, "the line has %d names, but gives %d value%s", s->target_count, given,
                om_plural(given));
  for (int i = 0; i < s->target_count && !p->error; i++) {
    variable *target = &s->targets[i], *output = output_named(p, target->name);
    if (!target->dtype && output)
      target->dtype = output->dtype;
    if (!target->dtype && called && called->outputs[i].dtype == OM_I64)
      target->dtype = OM_I64;
    target->slot = new_slot(p, target->name);
    if (output)
      *output = *target;
  }
}

static void fail_for_end(parser *p) {
  parser_fail(p, "op %s has no `end`", p->function->name);
}

static void parse_statement(parser *p) {
  om_function *f = p->function;
  size_t start = p->text->len + 1;
  statement s = {p->tokens.next.line};
  bool assigns = second_is(p, "=") || second_is(p, ",") || second_is(p, ":");
  if (p->tokens.next.kind == TOKEN_END || next_is(p, "op"))
    fail_for_end(p);
  else if (!assigns)
    parser_fail(p, "expected NAME = VALUE, or the `end` of op %s", f->name);
  s.target_count = parse_variables(p, "a name", s.targets);
  expect(p, "=");
  s.value = parse_expression(p);
  int operand = f->built_in && *s.targets->name == 'd' ? slot_named(p, s.targets->name + 1) : -1;
  if (operand >= 0 && operand < MIN(f->parameter_count, OM_MAX_OPERANDS)) {
    f->gradients[operand] = s.value;
  } else if (!p->error) {
    s.text = parser_copy(p, p->text->str + start);
    assign(p, &s);
    g_array_append_val(f->statements, s);
  }
  if (f->callees->len > MOST_CALLEES)
    parser_fail(p, "an op may use at most %d other definitions", MOST_CALLEES);
  end_line(p);
}

static void parse_function(parser *p) {
  om_function *f = p->function;
  om_next_token(&p->tokens);
  parse_head(p);
  while (!p->error && !next_is(p, "end"))
    parse_statement(p);
  for (int i = 0; i < f->output_count; i++)
    if (!f->outputs[i].slot && !f->built_in)
      parser_fail(p, "op %s ends, and no line has given its output %s", f->name,
                  f->outputs[i].name);
  take(p);
  if (p->tokens.next.kind > TOKEN_BREAK)
    parser_expected(p, "the end of the line");
  f->text = parser_copy(p, p->text->str);
}

om_function *om_function_parse(om_text_place *place, bool built_in, om_function_finder *find,
                               void *data, GError **error) {
  om_function *f = g_atomic_rc_box_new0(om_function);
  *f = (om_function){.name = "",
                     .file = g_strdup(place->file),
                     .line = place->line,
                     .built_in = built_in,
                     .statements = g_array_new(FALSE, FALSE, sizeof(statement)),
                     .callees = g_ptr_array_new_with_free_func((GDestroyNotify)om_function_unref),
                     .memory = g_ptr_array_new_with_free_func(g_free)};
  g_ptr_array_add(f->memory, (void *)f->file);
  g_autoptr(GHashTable) slots = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GString) text = g_string_new(NULL);
  parser p = {{place->at, place->line}, f, find, data, slots, text, .glued = true};
  parse_function(&p);
  if (p.error) {
    g_propagate_error(error, p.error);
    om_function_unref(f);
    return NULL;
  }
  place->at = p.tokens.at;
  place->line = place->line ? p.tokens.line : 0;
  return f;
}

const om_function *om_function_ref(const om_function *function) {
  return g_atomic_rc_box_acquire((void *)function);
}

static void clear_function(void *pointer) {
  om_function *f = pointer;
  g_array_unref(f->statements);
  g_ptr_array_unref(f->callees);
  g_ptr_array_unref(f->memory);
}

void om_function_unref(const om_function *function) {
  g_atomic_rc_box_release_full((void *)function, clear_function);
}

char *om_function_place(const om_function *function, int line) {
  return function->line ? g_strdup_printf("%s:%d", function->file, line) : g_strdup(function->file);
}
