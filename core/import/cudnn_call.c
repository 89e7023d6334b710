#include "core/import/cudnn_call.h"

#include <jansson.h>

#include "core/import/words.h"

enum { MOST_BYTES = 16 << 20, INDENT = 4 };

static const om_logged END = {-1};

om_cudnn_call om_cudnn_call_new(void) {
  return (om_cudnn_call){g_array_new(FALSE, FALSE, sizeof(om_logged)), g_string_chunk_new(4096)};
}

void om_cudnn_call_clear(om_cudnn_call *call) {
  g_array_unref(call->fields);
  g_string_chunk_free(call->texts);
}

static char *keep(om_cudnn_call *call, const char *text, size_t length) {
  call->size += length;
  return g_string_chunk_insert_len(call->texts, text, (gssize)length);
}

static void add(om_cudnn_call *call, om_logged field) {
  call->size += sizeof field;
  g_array_insert_val(call->fields, call->fields->len - 1, field);
}

void om_cudnn_call_start(om_cudnn_call *call, const char *function) {
  g_string_chunk_clear(call->texts);
  g_array_append_val(g_array_set_size(call->fields, 0), END);
  call->size = 0;
  call->in_descriptor = false;
  add(call, (om_logged){0, "", keep(call, function, strlen(function))});
}

static const char *plain_name(om_cudnn_call *call, const char *text, size_t length) {
  char *name = keep(call, text, length);
  if (g_str_has_suffix(name, "Desc"))
    name[length - strlen("Desc")] = '\0';
  for (char *at = name; *at; at++)
    *at = g_ascii_tolower(*at);
  return name;
}

static const char *word_after(om_cudnn_call *call, const char *line, const char *mark) {
  const char *at = strstr(line, mark);
  return at ? keep(call, at + strlen(mark), strcspn(at + strlen(mark), " ;:")) : NULL;
}

/* In a legacy call, a descriptor's members run up to the next pointer, factor or descriptor. */
static bool is_member(om_cudnn_call *call, const char *field, const char *type) {
  bool opens = type && !strchr(field, ';');
  bool is_argument = opens || !type || g_str_has_prefix(type, "CUDNN_DATA_") ||
                     g_str_has_prefix(field, "algo") || g_str_has_prefix(field, "workSpace");
  bool member = call->in_descriptor && !is_argument;
  call->in_descriptor = opens || member;
  return member;
}

void om_cudnn_call_add(om_cudnn_call *call, const char *line) {
  if (call->size > MOST_BYTES)
    return;
  size_t depth = strspn(line, " ");
  const char *type = word_after(call, line, " type="), *value = word_after(call, line, " val=");
  if (call->fields->len == 2) /* so this is its first */
    call->flat = depth < INDENT;
  int level = call->flat ? is_member(call, line + depth, type) : (int)depth;
  add(call, (om_logged){level + 1, plain_name(call, line + depth, strcspn(line + depth, ":")),
                        type ? type : "", value ? value : word_after(call, line, " addr=")});
}

static void add_value(om_cudnn_call *call, int depth, const char *key, const json_t *value) {
  if (call->size > MOST_BYTES)
    return;
  char *dumped = json_is_string(value) ? NULL : json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
  const char *text = dumped ? dumped : json_string_value(value);
  add(call, (om_logged){depth, plain_name(call, key, strlen(key)), "",
                        text ? keep(call, text, strlen(text)) : NULL});
  free(dumped);
}

/* A node names its tensors, where a record spells each out. */
static void add_node(om_cudnn_call *call, json_t *node, const json_t *tensors) {
  const char *kind = json_string_value(json_object_get(node, "operation")), *key, *inner_key;
  add(call, (om_logged){1, "operation", kind ? keep(call, kind, strlen(kind)) : ""});
  json_t *value, *inner;
  json_object_foreach (node, key, value) {
    json_t *tensor =
        json_is_string(value) ? json_object_get(tensors, json_string_value(value)) : NULL;
    add_value(call, 2, key, value);
    json_object_foreach (call->size > MOST_BYTES ? NULL : tensor, inner_key, inner)
      add_value(call, 3, inner_key, inner);
  }
}

bool om_cudnn_call_add_json(om_cudnn_call *call, const char *text) {
  json_auto_t *whole = json_loads(text, JSON_DISABLE_EOF_CHECK, NULL), *tensors = json_object();
  json_t *graph = json_object_get(whole, "operationGraph"), *item;
  size_t i;
  json_array_foreach (json_object_get(graph, "tensors"), i, item)
    json_object_set(tensors, json_string_value(json_object_get(item, "name")), item);
  json_array_foreach (json_object_get(graph, "nodes"), i, item)
    add_node(call, item, tensors);
  return json_is_array(json_object_get(graph, "nodes"));
}

const om_logged *om_cudnn_call_root(const om_cudnn_call *call) {
  return call->size > MOST_BYTES ? NULL : (const om_logged *)call->fields->data;
}

const om_logged *om_logged_next(const om_logged *parent, const om_logged *after) {
  const om_logged *field = (after ? after : parent) + 1;
  while (after && field->depth > after->depth)
    field++;
  return field->depth > parent->depth ? field : NULL;
}

const om_logged *om_logged_member(const om_logged *parent, const char *names) {
  for (const om_logged *field = NULL; parent && (field = om_logged_next(parent, field));)
    if (om_among(field->name, names))
      return field;
  return NULL;
}

const char *om_logged_word(const om_logged *parent, const char *names) {
  const om_logged *field = om_logged_member(parent, names);
  return field && !om_same(field->value, "NULL_PTR") ? field->value : NULL;
}

double om_logged_real(const om_logged *parent, const char *names, double absent) {
  const char *text = om_logged_word(parent, names);
  char *end = NULL;
  double value = text ? g_ascii_strtod(text, &end) : absent;
  return end && (*end || end == text) ? NAN : value;
}

om_numbers om_logged_list(const om_logged *parent, const char *names) {
  return om_numbers_parse(om_logged_word(parent, names), "[],/");
}

bool om_logged_has_tensor(const om_logged *parent, const char *names) {
  const char *dims = om_logged_word(om_logged_member(parent, names), "dima dim");
  return dims && !om_same(dims, "[]");
}

om_operand om_logged_operand(om_layer *layer, const om_logged *parent, const char *names) {
  static const om_synonym types[] = {{"CUDNN_DATA_DOUBLE", "f64"},
                                     {"CUDNN_DATA_FLOAT", "f32"},
                                     {"CUDNN_DATA_HALF", "f16"},
                                     {"CUDNN_DATA_BFLOAT16", "bf16"}};
  const om_logged *tensor = om_logged_member(parent, names);
  const char *type = om_logged_word(tensor, "datatype type");
  const char *format = om_logged_word(tensor, "format");
  om_operand operand = {OM_OUR_WORD(type, types, type), om_logged_list(tensor, "dima dim")};
  if (!type || !operand.dims.count || !om_numbers_known(operand.dims))
    om_layer_refuse(layer, "one of its tensors is missing, or cannot be read");
  if (om_same(om_logged_word(tensor, "isragged"), "true"))
    om_layer_drop(layer, "ragged layout");
  if (om_same(om_logged_word(tensor, "isvirtual"), "true"))
    operand.type = NULL;
  else if (!format)
    operand.strides = om_logged_list(tensor, "stridea stride");
  else if (om_same(format, "CUDNN_TENSOR_NCHW"))
    operand.strides = om_dense_strides(operand.dims);
  else if (om_same(format, "CUDNN_TENSOR_NHWC"))
    operand.strides = om_channels_last_strides(operand.dims);
  else
    om_layer_drop(layer, "blocked layout");
  return operand;
}
