/* Running a definition on a case's shapes and keys, which leaves the nodes of its graph. Once a
 * builder has failed it only gives `none`, so no caller need check. */
#pragma once

#include "core/definition/syntax.h"

enum { OM_MOST_NODES = 10000 };

/* What an expression stands for. */
typedef struct {
  enum { NOTHING, NUMBER, WORD, INTEGERS, TENSOR, TENSORS } kind;
  bool whole;       /* a number that is exact in any step */
  double number;    /* and otherwise */
  double roundings; /* the error scale that it has come by, in units of a rounding */
  const char *word;
  int node;
  int count;
  int64_t list[OM_MOST_ITEMS]; /* integers, or nodes */
} item;

/* Until the case's types are known, OM_F32 stands for that of the arithmetic. */
typedef struct {
  om_node node;
  const om_function *function; /* NULL for an input, an output or a constant */
  int arguments_at;            /* a constant has one, which is itself */
  int statement;               /* counted as they are run, less those of built-in functions */
  int stored_as;               /* the cast that stores just this, or else -1 */
} draft_node;

typedef struct {
  GArray *nodes, *arguments; /* of draft_node, and of item */
  int statements, steps, depth;
  const om_function *function; /* these two are where the user's text is being run, */
  const statement *statement;
  const char *calling; /* and the built-in function that it has called, if any */
  GError *error;
} builder;

static inline draft_node *draft_at(const builder *b, int index) {
  return &g_array_index(b->nodes, draft_node, index);
}

static inline item whole_number(int64_t value) {
  return (item){NUMBER, true, (double)value};
}

static inline item tensor_item(int node) {
  return (item){TENSOR, .node = node};
}

static inline item integers_item(const int64_t *values, int count) {
  item list = {INTEGERS, .count = count};
  memcpy(list.list, values, count * sizeof *values);
  return list;
}

/* Gives `none`. */
item builder_fail(builder *b, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A node with no operands, and no links to others. */
om_node blank_node(const char *op, int32_t dtype, int rank, const int64_t *dims);
item add_node(builder *b, om_node node);

/* The same for a call, whose arguments give the operands and the keys. */
item add_call(builder *b, om_node node, const om_function *function, const item *arguments);

/* A number has rank 0. Anything else but a tensor fails. */
om_node shape_of(builder *b, item a);

/* The node of a tensor, or a new one for a number. */
int node_of(builder *b, item a);

/* The argument that a node's function was given; `none` if it has no such parameter. */
item argument_of(const builder *b, int node, const char *name);

typedef struct {
  char text[OM_MAX_RANK * 21];
} shape_text;

shape_text spell_shape(const om_node *node);

/* `slots` are those of the function that the expression stands in. */
item evaluate(builder *b, const expression *e, const item *slots);

/* Gives each output. `unstored`, unless it is NULL, gets them as they are before any rounding. */
void run_function(builder *b, const om_function *f, const item *arguments, item *outputs,
                  item *unstored);

/* Calls a built-in function, with the defaults of the arguments that are left out. */
item call_built_in(builder *b, const char *name, const item *arguments, int count);
#define CALL_BUILT_IN(b, name, ...)                                                                \
  call_built_in(b, name, (item[]){__VA_ARGS__}, sizeof((item[]){__VA_ARGS__}) / sizeof(item))

/* The value, which may have been rounded to that type. */
item stored_in(builder *b, item a, int32_t dtype);

/* primitives.c and products.c. They may settle the arguments. */
item run_primitive(builder *b, const om_function *f, item *arguments);
item build_product(builder *b, const om_function *f, item *arguments);
item build_convolution(builder *b, const om_function *f, item *arguments);
item find_left_over(builder *b, const om_function *f, item *arguments);

/* Both fail unless the two shapes broadcast, or the axis is one of the node's. */
om_node broadcast(builder *b, om_node a, om_node other);
int axis_of(builder *b, const om_node *node, item axis);

/* One integer for each of so many, from a list of them or from one for all. */
item for_each_of(builder *b, item values, int count, const char *what);

/* lists.c: the functions that need no node. False if this is none of them. */
bool run_list_function(builder *b, const char *name, item *arguments, item *result);

/* subscripts.c */
item evaluate_subscript(builder *b, const expression *e, const item *slots);

/* gradient.c. `gradients` has an entry for each node so far, which is `none` unless it is an
 * output's. It leaves those of the inputs there. */
void differentiate(builder *b, item *gradients);
