/* The graph of a tile: the case's own, with fewer places along the axes that are cut. */
#include "core/base/text.h"
#include "core/definition/analysis.h"
#include "core/graph/graph.h"

static int cut_axis_of(const om_expansion *x, int index, int dimension) {
  int axis = x->facts[index].axes[dimension];
  return axis >= 0 && x->cut >> axis & 1 ? axis : -1;
}

static om_node node_of_tile(const om_expansion *x, const om_tensor *tensors, int index) {
  om_node node = *node_in(x, index);
  for (int dimension = 0; dimension < node.rank; dimension++) {
    int axis = cut_axis_of(x, index, dimension);
    if (axis >= 0)
      node.dims[dimension] =
          (int64_t)((__int128)node.dims[dimension] *
                    tensors[x->gauges[axis].tensor].dims[x->gauges[axis].dimension] /
                    x->gauges[axis].size);
  }
  return node;
}

om_graph_load om_expansion_load(const om_expansion *x, const om_tensor *tensors) {
  enum { ELEMENTS_TO_A_RUNNING_SUM = 5 };
  g_autofree double *freed = g_new0(double, node_count(x)); /* after each node */
  om_graph_load load = {0};
  double held = 0;
  for (int i = 0; i < node_count(x); held -= freed[i++]) {
    if (!x->facts[i].computed)
      continue;
    om_node node = node_of_tile(x, tensors, i);
    double elements = (double)om_node_element_count(&node);
    load.flops += OM_FLOPS_TO_AN_ELEMENT * elements;
    if (om_node_contracts(&node)) {
      om_node first = node_of_tile(x, tensors, node.operands[0]),
              second = node_of_tile(x, tensors, MAX(node.operands[1], 0));
      load.flops += elements * om_node_terms(&node, &first, &second) *
                    (node.operands[1] < 0 ? OM_FLOPS_TO_AN_ELEMENT : 2);
    }
    freed[x->facts[i].last_use] += elements;
    held += elements * (x->facts[i].goes_on ? 1 + ELEMENTS_TO_A_RUNNING_SUM : 1);
    load.elements = fmax(load.elements, held);
  }
  return load;
}

uint32_t om_problem_append(GByteArray *problem, const void *bytes, size_t size) {
  static const guint8 padding[8];
  uint32_t at = problem->len;
  g_byte_array_append(problem, bytes, size);
  g_byte_array_append(problem, padding, -size % sizeof padding);
  return at;
}

static om_key key_from(GByteArray *problem, const char *name, item value, bool is_real) {
  om_key key;
  if (value.kind == WORD)
    key = (om_key){"", OM_KEY_WORD, 1,
                   om_problem_append(problem, value.word, strlen(value.word) + 1)};
  else if (is_real)
    key = (om_key){"", OM_KEY_REAL, 1, om_problem_append(problem, &value.number, sizeof(double))};
  else if (value.kind == NUMBER)
    key = (om_key){"", OM_KEY_INTEGERS, 1,
                   om_problem_append(problem, &(int64_t){(int64_t)value.number}, sizeof(int64_t))};
  else
    key = (om_key){"", OM_KEY_INTEGERS, value.count,
                   om_problem_append(problem, value.list, value.count * sizeof(int64_t)), true};
  g_strlcpy(key.name, name, sizeof key.name);
  return key;
}

static void append_keys(const om_expansion *x, int index, om_node *node, GByteArray *problem) {
  const draft_node *draft = draft_at(&x->b, index);
  const item *arguments = (const item *)x->b.arguments->data + draft->arguments_at;
  om_key keys[OM_MOST_PARAMETERS];
  for (int i = 0; draft->function && i < draft->function->parameter_count; i++) {
    const parameter *p = &draft->function->parameters[i];
    if (is_key(p) && arguments[i].kind != NOTHING)
      keys[node->key_count++] = key_from(problem, p->name, arguments[i], p->kind == NUMBER_KEY);
  }
  if (om_node_is(node, "constant")) {
    keys[node->key_count++] = key_from(problem, "value", *arguments, true);
    keys[node->key_count++] =
        key_from(problem, "roundings", (item){NUMBER, .number = arguments->roundings}, true);
  }
  if (om_node_is(node, "iota") && node->dims[0] < draft->node.dims[0]) {
    int axis = cut_axis_of(x, index, 0);
    keys[node->key_count++] =
        key_from(problem, "tensor", whole_number(x->gauges[axis].tensor), false);
    keys[node->key_count++] =
        key_from(problem, "dimension", whole_number(x->gauges[axis].dimension), false);
  }
  node->keys_at = om_problem_append(problem, keys, node->key_count * sizeof *keys);
}

uint32_t om_expansion_append(const om_expansion *x, const om_tensor *tensors, GByteArray *problem) {
  om_graph graph = {node_count(x), sizeof(om_node)};
  g_autofree om_node *nodes = g_new(om_node, graph.node_count);
  for (int i = 0; i < node_count(x); i++) {
    nodes[i] = node_of_tile(x, tensors, i);
    append_keys(x, i, &nodes[i], problem);
  }
  graph.nodes_at = om_problem_append(problem, nodes, graph.node_count * sizeof *nodes);
  graph.text_at = om_problem_append(problem, x->text, strlen(x->text) + 1);
  return om_problem_append(problem, &graph, sizeof graph);
}

static void clear_running_node(void *node) {
  g_free(((om_running_node *)node)->sums);
}

GArray *om_expansion_running_nodes(const om_expansion *x) {
  GArray *nodes = g_array_new(FALSE, FALSE, sizeof(om_running_node));
  g_array_set_clear_func(nodes, clear_running_node);
  for (int i = 0; i < node_count(x); i++)
    g_array_append_vals(nodes, &(om_running_node){x->facts[i].goes_on}, 1);
  return nodes;
}
