#include "core/import/onnx.h"

#include "core/case/value.h"
#include "core/import/onnx_codes.h"
#include "core/import/onnx_geometry.h"
#include "core/import/onnx_ops.h"
#include "core/import/onnx_shapes.h"
#include "core/import/words.h"

enum { MOST_NAMES = 1000000, MOST_ATTRIBUTES = 64 };

/* The format has no mark. A model starts with field 1, its small version, and then another field.
 */
bool om_onnx_recognises(const char *bytes, size_t size) {
  return size > 2 && bytes[0] == 1 << 3 && bytes[1] > 0 && bytes[1] < 64 && bytes[2] &&
         strchr("\x12\x1a\x22\x28\x32\x3a\x42", bytes[2]);
}

typedef struct {
  om_imported *imported;
  int64_t opset;
  GHashTable *data, *declared; /* each om_datum and Onnx__Declaration by its name */
  GHashTable *functions;       /* the names of those that the model defines */
  GPtrArray *all;              /* owns the data */
  GStringChunk *texts;
  om_symbols *given;
  GHashTable
      *sizes; /* for each symbol, an Onnx__Size that has it and whose value has been inferred */
  GHashTable *needed; /* the names of values that are read other than as factors of products */
} reader;

static bool is_shape(om_numbers dims) {
  for (int axis = 0; axis < dims.count; axis++)
    if (!(dims.at[axis] >= 0 && dims.at[axis] <= OM_MOST_ELEMENTS) ||
        dims.at[axis] != floor(dims.at[axis]))
      return false;
  return true;
}

static double declared_size(reader *r, const Onnx__Size *size) {
  const Onnx__Size *twin = size->value < 0 ? g_hash_table_lookup(r->sizes, size->symbol) : size;
  return twin ? (double)twin->value : om_symbols_given(r->given, size->symbol);
}

static om_datum as_declared(reader *r, const Onnx__Declaration *declaration) {
  const Onnx__Shape *shape = declaration ? om_declared_shape(declaration) : NULL;
  if (!shape || shape->n_sizes > OM_NUMBERS_ROOM)
    return om_datum_new(0, OM_UNKNOWN);
  om_datum datum = om_datum_new(declaration->kind->tensor->type, (om_numbers){0});
  for (size_t axis = 0; axis < shape->n_sizes; axis++)
    om_numbers_push(&datum.dims, declared_size(r, shape->sizes[axis]));
  return datum;
}

/* A symbol means one size throughout a model, so an inferred shape tells it for declared ones. */
static void learn_symbols(reader *r, const Onnx__Declaration *declaration, om_numbers dims) {
  const Onnx__Shape *shape = declaration ? om_declared_shape(declaration) : NULL;
  for (int axis = 0; shape && shape->n_sizes == (size_t)dims.count && axis < dims.count; axis++) {
    Onnx__Size *size = shape->sizes[axis];
    if (size->value < 0 && *size->symbol && !om_same(size->symbol, "?") &&
        !g_hash_table_contains(r->sizes, size->symbol)) {
      size->value = (int64_t)dims.at[axis];
      g_hash_table_insert(r->sizes, size->symbol, size);
    }
  }
}

/* --with may name the output, the node, or the op for all of its nodes. */
static om_numbers with_given_length(reader *r, const om_node *node, om_numbers dims) {
  const char *names[] = {node->proto->outputs[node->output], node->proto->name, node->op};
  for (int axis = 0; axis < dims.count; axis++)
    for (size_t i = 0; i < G_N_ELEMENTS(names) && isnan(dims.at[axis]); i++)
      dims.at[axis] = om_symbols_given(r->given, names[i]);
  return dims;
}

static const om_datum *define(reader *r, char *name, om_datum datum, const char *origin) {
  datum.lost_at = is_shape(datum.dims) ? NULL : origin;
  datum.dims = datum.lost_at ? OM_UNKNOWN : datum.dims;
  if (datum.contents.count != om_numbers_product(datum.dims) || !om_numbers_known(datum.contents))
    datum.contents = OM_UNKNOWN;
  om_datum *kept = g_memdup2(&datum, sizeof datum);
  g_ptr_array_add(r->all, kept);
  g_hash_table_insert(r->data, name, kept);
  return kept;
}

static bool is_standard(const char *domain) {
  return !domain || !*domain || om_same(domain, "ai.onnx");
}

static void rely_on(reader *r, const om_datum *datum) {
  if (datum->declared_for)
    om_imported_remark(r->imported, OM_CHANGED, datum->declared_for,
                       "its output's shape is taken as the model declares it, which may be stale");
}

static void translate(reader *r, const om_node *node, const char *lost_at) {
  om_translator *translator = om_translator_for(node->op);
  const char *output = om_node_has_output(node, 0) ? node->proto->outputs[0] : NULL;
  om_layer layer =
      om_layer_begin(r->imported, node->op, *node->proto->name ? node->proto->name : output);
  if (om_among(node->op, "If Loop Scan"))
    om_layer_refuse(&layer, "subgraphs are not read");
  else if (!translator && g_hash_table_contains(r->functions, node->proto->op))
    om_layer_refuse(&layer, "a model's own functions are not read; run onnx.inliner on it first");
  else if (translator && lost_at)
    om_layer_refuse(&layer, "shapes are unknown after %.120s", lost_at);
  else if (translator && om_window_fault(node))
    om_layer_refuse(&layer, "%s", om_window_fault(node));
  else if (translator && om_node_output(node, 0)->lost_at)
    om_layer_refuse(&layer, "its output's shape does not follow from its inputs'");
  else if (translator)
    translator(&layer, node);
  if (om_node_attribute(node, "activation") ||
      (om_same(node->op, "Conv") && om_node_has_input(node, 3)))
    om_layer_drop(&layer, "fused sum or activation");
  if (translator && !layer.refusal)
    rely_on(r, om_node_output(node, 0));
  om_layer_end(&layer);
}

/* NULL unless the node is a DequantizeLinear that a case of a product can include. */
static const om_coding *keep_coding(reader *r, const om_node *node) {
  om_coding coding;
  if (!om_same(node->op, "DequantizeLinear") || !om_node_coding(node, &coding))
    return NULL;
  om_coding *kept = g_memdup2(&coding, sizeof coding);
  g_ptr_array_add(r->all, kept);
  return kept;
}

/* Where no rule gives a shape, the model may declare it. */
static void define_outputs(reader *r, om_node node, bool constant, const char *lost_at) {
  for (; node.output < node.proto->n_outputs; node.output++) {
    char *name = node.proto->outputs[node.output];
    const Onnx__Declaration *declaration = g_hash_table_lookup(r->declared, name);
    om_shape_rule *rule = lost_at && !om_keeps_first_shape(&node) ? NULL : om_shape_rule_for(&node);
    om_datum datum = rule ? rule(&node) : om_datum_new(0, OM_UNKNOWN);
    bool is_open = rule && om_has_open_length(&node);
    if (is_open)
      datum.dims = with_given_length(r, &node, datum.dims);
    bool inferred = is_shape(datum.dims);
    if (inferred)
      learn_symbols(r, declaration, datum.dims);
    else
      datum = as_declared(r, declaration);
    datum.declared_for = !inferred && is_shape(datum.dims) ? node.op : NULL;
    datum.constant = constant;
    datum.all_zero = false;
    datum.coding = keep_coding(r, &node);
    g_autofree char *hint =
        is_open ? g_strdup_printf(
                      "%1$s, whose length depends on the data; give it with --with %1$s=N", node.op)
                : NULL;
    const char *origin = hint ? g_string_chunk_insert_const(r->texts, hint) : node.op;
    node.outputs[node.output] = define(r, name, datum, lost_at ? lost_at : origin);
  }
}

static bool moves_no_data(const om_node *node) {
  if (om_same(node->op, "Dropout")) /* whose third input says that it trains */
    return !om_node_has_input(node, 2) || om_number_at(om_node_input(node, 2)->contents, 0) == 0;
  if (om_among(node->op, "Cast CastLike"))
    return !om_node_input(node, 0)->lost_at &&
           om_node_input(node, 0)->type == om_node_output(node, 0)->type;
  return om_among(node->op, "Flatten Identity Reshape Squeeze Unsqueeze");
}

/* ONNX Runtime's optimiser leaves ops of its own that are standard ones, or those and a little
 * more. */
static char *op_of(const Onnx__Node *proto) {
  static const om_synonym standard[] = {{"FusedConv", "Conv"},
                                        {"FusedGemm", "Gemm"},
                                        {"FusedMatMul", "MatMul"},
                                        {"Gelu", "Gelu"},
                                        {"QuantizeLinear", "QuantizeLinear"},
                                        {"DequantizeLinear", "DequantizeLinear"}};
  om_node node = {proto};
  bool moves_batch =
      om_node_number(&node, "transBatchA", 0) + om_node_number(&node, "transBatchB", 0) != 0;
  if (is_standard(proto->domain))
    return g_strdup_printf("%.60s", proto->op);
  if (om_same(proto->domain, "com.microsoft") && OM_ROW_FOR(proto->op, standard) && !moves_batch)
    return g_strdup(OM_OUR_WORD(proto->op, standard, NULL));
  return g_strdup_printf("%.40s.%.40s", proto->domain, proto->op);
}

static void read_node(reader *r, const Onnx__Node *proto) {
  g_autofree char *op = op_of(proto);
  g_autofree const om_datum **ends =
      g_new0(const om_datum *, proto->n_inputs + proto->n_outputs + 1);
  om_node node = {proto, g_string_chunk_insert_const(r->texts, op), r->opset, ends,
                  ends + proto->n_inputs};
  const char *lost_at = NULL;
  bool constant = om_shape_rule_for(&node) && !g_str_has_prefix(op, "Random");
  for (size_t i = 0; i < proto->n_inputs; i++)
    if (om_node_has_input(&node, i)) {
      node.inputs[i] = g_hash_table_lookup(r->data, proto->inputs[i]);
      lost_at = lost_at ? lost_at : om_node_input(&node, i)->lost_at;
      rely_on(r, om_node_input(&node, i));
      constant &= om_node_input(&node, i)->constant;
    }
  constant |= om_among(op, "Shape Size");
  define_outputs(r, node, constant, lost_at);
  if (constant)
    om_imported_remark(r->imported, OM_IDLE, "node", "it computes only a constant or a shape");
  else if (moves_no_data(&node))
    om_imported_remark(r->imported, OM_IDLE, op, "it moves no data");
  else if (om_node_output(&node, 0)->coding && !g_hash_table_contains(r->needed, proto->outputs[0]))
    om_imported_remark(r->imported, OM_IDLE, op, "it is part of the products that read it");
  else
    translate(r, &node, lost_at);
}

static void find_needed(reader *r, const Onnx__Graph *graph) {
  for (size_t i = 0; i < graph->n_outputs; i++)
    g_hash_table_add(r->needed, graph->outputs[i]->name);
  for (size_t i = 0; i < graph->n_nodes; i++) {
    g_autofree char *op = op_of(graph->nodes[i]);
    for (size_t place = om_among(op, "Conv Gemm MatMul") ? 2 : 0; place < graph->nodes[i]->n_inputs;
         place++)
      g_hash_table_add(r->needed, graph->nodes[i]->inputs[place]);
  }
}

static bool check_limits(const Onnx__Graph *graph, GError **error) {
  size_t names = graph->n_weights + graph->n_inputs;
  for (size_t i = 0; i < graph->n_nodes; i++) {
    names += MAX(graph->nodes[i]->n_inputs + graph->nodes[i]->n_outputs, 1);
    if (graph->nodes[i]->n_attributes > MOST_ATTRIBUTES)
      return om_fail(error, "a node may have at most %d attributes", MOST_ATTRIBUTES);
  }
  return names <= MOST_NAMES ||
         om_fail(error,
                 "the nodes have more than a million inputs and outputs, which is the limit");
}

static bool read_graph(reader *r, Onnx__Graph *graph, GError **error) {
  for (size_t i = 0; i < graph->n_weights; i++)
    define(r, graph->weights[i]->name, om_datum_of_tensor(graph->weights[i]),
           graph->weights[i]->name);
  if (!om_symbols_apply(r->given, graph, r->data, r->imported, error))
    return false;
  for (size_t i = 0; i < graph->n_inputs; i++)
    if (!g_hash_table_contains(r->data, graph->inputs[i]->name))
      define(r, graph->inputs[i]->name, as_declared(r, graph->inputs[i]), graph->inputs[i]->name);
  for (size_t i = 0; i < graph->n_outputs + graph->n_others; i++) {
    Onnx__Declaration *d =
        i < graph->n_outputs ? graph->outputs[i] : graph->others[i - graph->n_outputs];
    g_hash_table_replace(r->declared, d->name, d);
  }
  find_needed(r, graph);
  for (size_t i = 0; i < graph->n_nodes; i++)
    read_node(r, graph->nodes[i]);
  return true;
}

/* Two bytes of a file can unpack to hundreds, and a field that comes again is copied again. What is
 * freed is not given back, so that this bounds the time as well. */
static void *allocate(void *allowance, size_t size) {
  return (*(double *)allowance -= (double)size) < 0 ? NULL : g_try_malloc(MAX(size, 1));
}

static void release(G_GNUC_UNUSED void *allowance, void *memory) {
  g_free(memory);
}

static bool read_model(om_imported *imported, Onnx__Model *model, om_symbols *symbols,
                       GError **error) {
  g_autoptr(GHashTable) data = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GHashTable) declared = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GHashTable) functions = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GStringChunk) texts = g_string_chunk_new(256);
  g_autoptr(GHashTable) sizes = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GHashTable) needed = g_hash_table_new(g_str_hash, g_str_equal);
  reader r = {imported, 1, data, declared, functions, all, texts, symbols, sizes, needed};
  for (size_t i = 0; i < model->n_functions; i++)
    g_hash_table_add(functions, model->functions[i]->name);
  for (size_t i = 0; i < model->n_opsets; i++)
    r.opset = is_standard(model->opsets[i]->domain) ? model->opsets[i]->version : r.opset;
  return check_limits(model->graph, error) && read_graph(&r, model->graph, error);
}

bool om_onnx_read(om_imported *imported, const char *bytes, size_t size, om_symbols *symbols,
                  GError **error) {
  double allowance = 0x1p28 + 5 * (double)size;
  ProtobufCAllocator allocator = {allocate, release, &allowance};
  Onnx__Model *model = onnx__model__unpack(&allocator, size, (const uint8_t *)bytes);
  bool ok =
      model && model->graph && model->n_opsets
          ? read_model(imported, model, symbols, error)
          : om_fail(error, allowance < 0
                               ? "the model unpacks to more than 256 MiB and five times its size"
                               : "this starts as an ONNX model does, but is cut off or damaged");
  onnx__model__free_unpacked(model, &allocator);
  return ok;
}
