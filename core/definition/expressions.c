/* Parsing an expression. Operators become calls of built-in functions. */
#include "core/base/text.h"
#include "core/definition/ops.h"
#include "core/definition/parser.h"

expression *new_expression(parser *p, int kind, int count) {
  expression *e = parser_memory(p, sizeof *e + count * sizeof(expression *));
  e->kind = kind;
  e->count = count;
  return e;
}

static expression *made_of(parser *p, int kind, expression *const *parts, int count) {
  expression *e = new_expression(p, kind, count);
  memcpy(e->parts, parts, count * sizeof(expression *));
  return e;
}

static const om_function *function_named(parser *p, const char *name) {
  if (p->function->built_in && om_same(name, p->function->name))
    return p->function;
  g_autoptr(GPtrArray) known = g_ptr_array_new_null_terminated(1, NULL, TRUE);
  const om_function *found = p->find(name, p->data, known);
  const char *near = found ? NULL : om_nearest(name, (const char *const *)known->pdata);
  if (near)
    parser_fail(p, "there is no function '%s'; did you mean %s?", name, near);
  else if (!found)
    parser_fail(p, "there is no function '%s'; `opmatch ops functions` lists them", name);
  const om_function *shipped = found && !found->built_in ? om_shipped_function(name, known) : NULL;
  /* A definition's text must mean the same beside any others. */
  if (shipped && shipped->built_in) {
    if (!om_same(name, p->function->name))
      parser_fail(p, "%s is both a built-in function and an op of yours; give yours another name",
                  name);
    return shipped;
  }
  GPtrArray *callees = p->function->callees;
  for (guint i = 0; found && !found->built_in && i <= found->callees->len; i++) {
    const om_function *used = i < found->callees->len ? found->callees->pdata[i] : found;
    if (!g_ptr_array_find(callees, used, NULL))
      g_ptr_array_add(callees, (void *)om_function_ref(used));
  }
  return found;
}

static expression *operation(parser *p, const char *name, expression *a, expression *b) {
  expression *call = made_of(p, CALL, (expression *[]){a, b}, b ? 2 : 1);
  call->function = p->function->built_in ? function_named(p, name) : om_built_in(name);
  return call;
}

static const char *const *choices_in(const parser *p, int slot) {
  bool given = slot >= 0 && slot < p->function->parameter_count;
  return given ? p->function->parameters[slot].choices : NULL;
}

/* A bare word, where one of these choices is due. */
static expression *parse_choice_of(parser *p, const char *const *choices) {
  const token *next = &p->tokens.next;
  if (!choices || next->kind != TOKEN_NAME || choices_in(p, slot_named(p, next->text)))
    return NULL;
  g_autofree char *hint = om_suggest(next->text, choices);
  if (!g_strv_contains(choices, next->text))
    parser_fail(p, "'%s' is not a choice here; %s", next->text, hint);
  expression *word = new_expression(p, WORD_LITERAL, 0);
  word->word = take(p);
  return word;
}

static int parameter_named(parser *p, const om_function *f, const char *name) {
  const char *names[OM_MOST_PARAMETERS + 1] = {NULL};
  for (int i = 0; i < f->parameter_count; i++)
    if (om_same(names[i] = f->parameters[i].name, name))
      return i;
  g_autofree char *all = g_strjoinv(", ", (char **)names);
  parser_fail(p, "%s has no argument '%s'; it takes %s", f->name, name, all);
  return 0;
}

/* `receiver` is the x of x.sum(0), or NULL. */
static expression *parse_call(parser *p, const char *name, expression *receiver) {
  const om_function *f = function_named(p, name);
  if (!f)
    return new_expression(p, NONE_LITERAL, 0);
  expression *call = new_expression(p, CALL, f->parameter_count);
  call->function = f;
  call->parts[0] = receiver;
  bool bracket = take_if(p, "(");
  for (int place = receiver != NULL; bracket && !p->error && !next_is(p, ")"); place++) {
    if (p->tokens.next.kind == TOKEN_NAME && second_is(p, "=")) {
      place = parameter_named(p, f, take(p));
      take(p);
    }
    if (place >= call->count)
      parser_fail(p, "%s takes at most %d argument%s%s", name, call->count, om_plural(call->count),
                  call->count == 2 && om_same(f->parameters[1].name, "axis")
                      ? ", and always keeps its axis"
                      : "");
    else if (call->parts[place])
      parser_fail(p, "%s is given its %s twice", name, f->parameters[place].name);
    else if (!(call->parts[place] = parse_choice_of(p, f->parameters[place].choices)))
      call->parts[place] = parse_expression(p);
    if (!take_if(p, ","))
      break;
  }
  for (int i = 0; (!bracket || next_is(p, ")")) && i < call->count; i++)
    if (!call->parts[i] && !f->parameters[i].fallback)
      parser_fail(p, "%s needs its argument %s", name, f->parameters[i].name);
  if (bracket)
    expect(p, ")");
  return call;
}

static expression *parse_unknown_name(parser *p) {
  const char *name = p->tokens.next.text;
  g_autofree const char **known = (const char **)g_hash_table_get_keys_as_array(p->slots, NULL);
  const char *near = strlen(name) > 2 ? om_nearest(name, known) : NULL;
  if (near)
    parser_fail(p, "there is no value '%s'; did you mean %s?", name, near);
  parser_fail(p, "there is no value '%s'; it is no input or key, and no line above gives it", name);
  return new_expression(p, NONE_LITERAL, 0);
}

static expression *number(parser *p, double value, bool whole) {
  expression *e = new_expression(p, NUMBER_LITERAL, 0);
  e->number = value;
  e->whole = whole;
  return e;
}

static expression *parse_name(parser *p) {
  static const struct {
    const char *name;
    double value;
  } constants[] = {{"true", 1}, {"false", 0}, {"inf", INFINITY}, {"pi", M_PI}};
  int slot = slot_named(p, p->tokens.next.text);
  if (second_is(p, "(") || (slot < 0 && second_is(p, "."))) {
    const char *name = take(p), *ending = take_if(p, ".") ? take_name(p, "a name") : "fwd";
    if (!om_same(ending, "fwd") && !om_same(ending, "infer"))
      parser_fail(p, "there is no value '%s'; a function has no prefix, as in %s(x)", name, ending);
    g_autofree char *whole = g_strconcat(name, om_same(ending, "fwd") ? NULL : "_", ending, NULL);
    return parse_call(p, whole, NULL);
  }
  if (slot >= 0 && take(p)) {
    expression *e = new_expression(p, VARIABLE, 0);
    e->slot = slot;
    return e;
  }
  for (size_t i = 0; i < G_N_ELEMENTS(constants); i++)
    if (take_if(p, constants[i].name))
      return number(p, constants[i].value, i < 2);
  return take_if(p, "none") ? new_expression(p, NONE_LITERAL, 0) : parse_unknown_name(p);
}

static expression *parse_brackets(parser *p) {
  const char *closing = om_same(take(p), "(") ? ")" : "]";
  expression *parts[OM_MOST_ITEMS];
  int count = 0;
  bool comma = true;
  for (; comma && !p->error && (!count || !next_is(p, closing)); comma = take_if(p, ","))
    if (count < OM_MOST_ITEMS)
      parts[count++] = parse_expression(p);
    else
      parser_fail(p, "a list may have at most %d items", OM_MOST_ITEMS);
  expect(p, closing);
  return count == 1 && !comma && *closing == ')' ? parts[0] : made_of(p, LIST, parts, count);
}

static expression *parse_index(parser *p) {
  if (take_if(p, "..."))
    return new_expression(p, ELLIPSIS, 0);
  expression *parts[3] = {NULL};
  int colons = 0;
  for (;; colons++) {
    if (!next_is(p, ":") && !(colons && (next_is(p, ",") || next_is(p, "]"))))
      parts[colons] = parse_expression(p);
    if (colons == 2 || !take_if(p, ":"))
      break;
  }
  return colons ? made_of(p, RANGE, parts, 3) : parts[0];
}

static expression *parse_subscript(parser *p, expression *indexed) {
  expression *parts[1 + OM_MOST_ITEMS] = {indexed};
  int count = 1;
  p->subscripts++;
  do
    parts[count++] = parse_index(p);
  while (count <= OM_MOST_ITEMS && take_if(p, ","));
  p->subscripts--;
  expect(p, "]");
  return made_of(p, SUBSCRIPT, parts, count);
}

static expression *parse_primary(parser *p) {
  expression *e;
  if (p->tokens.next.kind == TOKEN_NUMBER) {
    const char *digits = take(p);
    double value = g_ascii_strtod(digits, NULL);
    e = number(p, value, !digits[strspn(digits, G_CSET_DIGITS)] && value <= 0x1p53);
  } else if (next_is(p, "(") || next_is(p, "[")) {
    e = parse_brackets(p);
  } else if (p->tokens.next.kind == TOKEN_NAME && !next_is(p, "end")) {
    e = parse_name(p);
  } else {
    parser_expected(p, "a value");
    return new_expression(p, NONE_LITERAL, 0);
  }
  while (next_is(p, "[") || next_is(p, "."))
    e = om_same(take(p), "[") ? parse_subscript(p, e)
                              : parse_call(p, take_name(p, "a function"), e);
  return e;
}

enum { COMPARING = 1, UNARY = 6 };

/* With Python's precedence. */
static const struct {
  const char *sign, *function;
  int level;
} operators[] = {
    {"<", "lt", COMPARING},  {"<=", "le", COMPARING}, {">", "gt", COMPARING},
    {">=", "ge", COMPARING}, {"==", "eq", COMPARING}, {"!=", "ne", COMPARING},
    {"|", "logical_or", 2},  {"&", "logical_and", 3}, {"+", "add", 4},
    {"-", "sub", 4},         {"*", "mul", 5},         {"/", "div", 5},
    {"//", "floordiv", 5},   {"%", "mod", 5},         {"@", "matmul", 5},
    {"**", "power", 7},
};

/* Takes operators of this level or a tighter one. */
static expression *parse_from(parser *p, int level) {
  if (++p->depth > OM_DEEPEST_NESTING)
    parser_fail(p, "an expression may be nested at most %d deep", OM_DEEPEST_NESTING);
  expression *left = take_if(p, "-")   ? operation(p, "neg", parse_from(p, UNARY), NULL)
                     : take_if(p, "~") ? operation(p, "logical_not", parse_from(p, UNARY), NULL)
                     : take_if(p, "+") ? parse_from(p, UNARY)
                                       : parse_primary(p);
  bool compared = false;
  for (size_t i = 0; i < G_N_ELEMENTS(operators); i++) {
    int own = operators[i].level;
    if (own < level || !next_is(p, operators[i].sign))
      continue;
    if (compared)
      parser_fail(p, "comparisons do not chain; write (a < b) & (b < c)");
    compared = own == COMPARING;
    take(p);
    expression *right =
        compared && left->kind == VARIABLE ? parse_choice_of(p, choices_in(p, left->slot)) : NULL;
    right = right ? right : parse_from(p, MIN(own + 1, UNARY));
    left = operation(p, operators[i].function, left, right);
    i = (size_t)-1;
  }
  p->depth--;
  return left;
}

expression *parse_expression(parser *p) {
  expression *parts[3] = {parse_from(p, COMPARING)};
  if (!take_if(p, "if"))
    return parts[0];
  parts[1] = parse_from(p, COMPARING);
  expect(p, "else");
  p->depth++;
  parts[2] = parse_expression(p);
  p->depth--;
  return made_of(p, CHOICE, parts, 3);
}
