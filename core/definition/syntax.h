/* A definition as it was written, with every name resolved. docs/defining.md has the language. */
#pragma once

#include <opmatch/graph.h>

#include "core/ops/op.h"

enum {
  OM_MOST_TOKENS = 20000,
  OM_DEEPEST_NESTING = 64,
  OM_MOST_PARAMETERS = 32,
  OM_MOST_OUTPUTS = 8,
  OM_MOST_ITEMS = 16, /* of a list */
};

/* Stands for the case's type, until that is known. */
enum { OM_THE_CASES_TYPE = -1 };

typedef struct om_function om_function;

typedef struct expression {
  enum {
    NUMBER_LITERAL,
    WORD_LITERAL,
    NONE_LITERAL,
    VARIABLE,
    CALL,      /* a part for each parameter, which is NULL where the default stands */
    LIST,      /* (a, b) */
    CHOICE,    /* the first part if the second, and else the third */
    SUBSCRIPT, /* the first part, indexed by the others */
    RANGE,     /* in a subscript: start, stop and step, or NULL for each */
    ELLIPSIS,
  } kind;
  double number;
  bool whole;
  const char *word;
  int slot;
  const om_function *function;
  int count;
  struct expression *parts[];
} expression;

typedef struct {
  const char *name;
  enum { TENSOR_PARAMETER, INDEX_PARAMETER, NUMBER_KEY, INTEGER_KEY, WORD_KEY } kind;
  const expression *fallback; /* NULL if it is required */
  const char **choices;       /* of a word; the first is the default */
  const expression *limit;    /* of indices, if it is stated */
  int32_t dtype;              /* 0 unless it is stated */
  om_domain domain;
  om_draw usual;
  bool has_no_gradient;
} parameter;

static inline bool is_key(const parameter *p) {
  return p->kind >= NUMBER_KEY;
}

typedef struct {
  const char *name;
  int32_t dtype; /* 0 unless it is stated */
  int slot;
} variable;

typedef struct {
  int line;
  const char *text;
  int target_count;
  variable targets[OM_MOST_OUTPUTS];
  const expression *value;
} statement;

/* Its parameters have the first slots. */
struct om_function {
  const char *name, *file;
  int line;
  const char *text; /* on one line */
  bool built_in;    /* its named values are never stored */
  int parameter_count, output_count, slot_count;
  parameter parameters[OM_MOST_PARAMETERS];
  variable outputs[OM_MOST_OUTPUTS];
  GArray *statements;
  /* Of a built-in one: the gradient of each parameter, given these two slots. */
  const expression *gradients[OM_MAX_OPERANDS];
  int gradient_slot, result_slot;
  GPtrArray *callees; /* the definitions that it uses, each before those that use it */
  GPtrArray *memory;  /* all else that it owns */
};

/* Gives the function that a definition means by a name, or NULL and the names that it knows. */
typedef const om_function *om_function_finder(const char *name, void *data, GPtrArray *known);

typedef struct om_text_place {
  const char *at, *file;
  int line; /* 0 if `file` says it all */
} om_text_place;

/* Reads from `op` to `end`, and moves the place past that line or its `;`. */
om_function *om_function_parse(om_text_place *place, bool built_in, om_function_finder *find,
                               void *data, GError **error);

const om_function *om_function_ref(const om_function *function);
void om_function_unref(const om_function *function);

/* FILE:LINE. The caller frees it. */
char *om_function_place(const om_function *function, int line);

/* An operator or a function of the language, by its own name; else NULL. */
const om_function *om_built_in(const char *name);
