#include "core/import/onednn_line.h"

#include "core/import/words.h"

enum { TYPE, PROPERTIES, FORMAT, TAG, STRIDES };

const char *om_onednn_detail(const om_onednn_line *logged, const char *key) {
  for (char **word = logged->details; *word; word++)
    if (g_str_has_prefix(*word, key) && (*word)[strlen(key)] == ':')
      return *word + strlen(key) + 1;
  return "";
}

double om_onednn_size(const om_onednn_line *logged, const char *key, double absent) {
  for (const char *at = logged->problem; (at = strstr(at, key)); at++) {
    const char *number = at + strlen(key);
    if ((at == logged->problem || !g_ascii_isalpha(at[-1])) &&
        g_ascii_isdigit(number[*number == '-']))
      return (double)g_ascii_strtoll(number, NULL, 10);
  }
  return absent;
}

/* The rest of a text from one of its parts on, where colons part it. */
static const char *part_of(const char *text, int place) {
  for (; text && place > 0; place--)
    text = strchr(text, ':') ? strchr(text, ':') + 1 : NULL;
  return text ? text : "";
}

static om_numbers shape_at(const char *text) {
  g_autofree char *shape = g_strndup(text, strcspn(text, ": "));
  return *shape ? om_numbers_parse(shape, "x") : OM_UNKNOWN;
}

om_numbers om_onednn_spatial(const om_onednn_line *logged, char letter, double absent) {
  /* Some versions print a height for every problem, so a tag is the better guide to the rank. */
  const char *source = om_onednn_tensor(logged, "src data", 0);
  size_t rank = 2;
  for (const char *axis = "dhw"; *axis; axis++)
    rank += !isnan(om_onednn_size(logged, (char[]){'i', *axis, 0}, NAN));
  if (g_str_has_prefix(part_of(source, FORMAT), "blocked"))
    rank = MIN(strspn(part_of(source, TAG), G_CSET_a_2_z G_CSET_A_2_Z), 5);
  om_numbers sizes = {0};
  for (size_t axis = 5 - rank; axis < 3; axis++)
    om_numbers_push(&sizes, om_onednn_size(logged, (char[]){letter, "dhw"[axis], 0}, absent));
  return sizes;
}

om_numbers om_onednn_shape(const om_onednn_line *logged, int place) {
  return shape_at(part_of(logged->problem, place));
}

const char *om_onednn_tensor(const om_onednn_line *logged, const char *names, int place) {
  while (*names) {
    size_t length = strcspn(names, " ");
    int seen = 0;
    for (char **word = logged->tensors; *word; word++)
      if (strncmp(*word, names, length) == 0 &&
          ((*word)[length] == '_' || (*word)[length] == ':') &&
          !g_str_has_prefix(*word + length + 1, "undef") && seen++ == place)
        return *word + length + 1;
    names += length + (names[length] == ' ');
  }
  return NULL;
}

/* A tag lists the axes from the outermost in, as letters from a. */
static om_numbers strides_of_tag(const char *tag, om_numbers dims) {
  om_numbers ranks = {0};
  for (int axis = 0; axis < dims.count; axis++) {
    const char *letter = strchr(tag, 'a' + axis);
    if (!letter || strlen(tag) != (size_t)dims.count)
      return OM_UNKNOWN;
    om_numbers_push(&ranks, (double)(tag - letter));
  }
  return om_packed_strides(dims, ranks);
}

const char *om_onednn_type(const char *theirs) {
  static const om_synonym types[] = {{"f64", "f64"},    {"f32", "f32"},      {"f16", "f16"},
                                     {"bf16", "bf16"},  {"s8", "s8"},        {"u8", "u8"},
                                     {"s32", "i32"},    {"s4", "s4"},        {"u4", "u4"},
                                     {"f4_e2m1", "f4"}, {"f8_e4m3", "e4m3"}, {"f8_e5m2", "e5m2"},
                                     {"e8m0", "e8m0"}};
  return OM_OUR_WORD(theirs, types, "like its own");
}

om_operand om_onednn_operand(om_layer *layer, const char *tensor, om_numbers dims) {
  g_auto(GStrv) parts = g_strsplit(tensor ? tensor : "", ":", STRIDES + 2);
  if (g_strv_length(parts) <= TAG) {
    om_layer_refuse(layer, "one of its tensors is missing, or cannot be read");
    return (om_operand){NULL, dims};
  }
  om_operand operand = {om_onednn_type(parts[TYPE]), dims};
  if (om_same(parts[FORMAT], "sparse"))
    om_layer_refuse(layer, "opmatch has no sparse tensors");
  if (strpbrk(parts[PROPERTIES], "o0"))
    om_layer_change(layer, "a tensor's offset is not in the log");
  if (om_same(parts[FORMAT], "any")) /* the library has yet to choose */
    return operand;
  if (!om_same(parts[FORMAT], "blocked") || strpbrk(parts[TAG], G_CSET_DIGITS))
    om_layer_drop(layer, "blocked layout");
  else if (dims.count && parts[STRIDES] && g_ascii_isdigit(*parts[STRIDES]))
    operand.strides = shape_at(parts[STRIDES]);
  else
    operand.strides = strides_of_tag(parts[TAG], dims);
  /* The flags, such as f0, stand where later versions have the strides. */
  if (operand.strides.count && (!parts[STRIDES] || *parts[STRIDES] == 'f'))
    om_layer_change(layer, "its strides are not in the log, and are taken as dense");
  return operand;
}
