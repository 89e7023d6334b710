#include "core/import/benchdnn.h"

#include "core/import/benchdnn_problem.h"
#include "core/import/onednn_ops.h"
#include "core/import/words.h"

enum { MOST_VARIANTS = 1000, MOST_AXES = 12, LONGEST_WORD = 1000 };

/* Each may have a list of values, and a problem is then run with every combination of them. */
enum {
  DIRECTION,
  TYPES,
  SRC_TAG,
  WEI_TAG,
  DST_TAG,
  STRIDES,
  BIAS_TYPE,
  BIAS_MASK,
  BATCH,
  POST_OPS,
  KNOBS
};

static const struct {
  const char *names, *usual;
} KNOB[KNOBS] = {
    [DIRECTION] = {"--dir", "FWD_B"},
    [TYPES] = {"--dt --cfg", "f32"},
    [SRC_TAG] = {"--stag", "any"},
    [WEI_TAG] = {"--wtag", "any"},
    [DST_TAG] = {"--dtag", "any"},
    [STRIDES] = {"--strides", "::"},
    [BIAS_TYPE] = {"--bia-dt --bia_dt", "undef"},
    [BIAS_MASK] = {"--bia_mask --bia-mask", "2"},
    [BATCH] = {"--mb", "0"},
    [POST_OPS] = {"--attr-post-ops", ""},
};

static const om_synonym DRIVERS[] = {{"--conv", "convolution"},
                                     {"--deconv", "deconvolution"},
                                     {"--ip", "inner_product"},
                                     {"--matmul", "matmul"}};

typedef struct {
  const char *primitive; /* NULL for another driver */
  const char *lists[KNOBS];
  const char *other; /* the last option that bears on the result, and that no case has */
} settings;

/* Of the source, the weights and the destination: f32, u8:s8:f32, or as --cfg has it, bf16bf16f32.
 */
static char *type_at(const char *types, int place) {
  g_autoptr(GRegex) type = g_regex_new("[a-z]+\\d+(?:_e\\dm\\d)?", G_REGEX_RAW, 0, NULL);
  g_autoptr(GMatchInfo) match = NULL;
  char *found = g_strdup("unknown");
  g_regex_match(type, types, 0, &match);
  for (int i = 0; i <= place && g_match_info_matches(match); i++, g_match_info_next(match, NULL)) {
    g_free(found);
    found = g_match_info_fetch(match, 0);
  }
  return found;
}

static void append_tensor(GString *tensors, const char *const *knobs, int place, int rank) {
  static const char *const names[] = {"src", "wei", "dst"};
  g_auto(GStrv) all_strides = g_strsplit(knobs[STRIDES], ":", -1);
  const char *strides = (int)g_strv_length(all_strides) > place ? all_strides[place] : "";
  const char *given = *strides ? "abx" : knobs[SRC_TAG + place];
  g_autofree char *type = type_at(knobs[TYPES], place), *tag = om_benchdnn_tag(given, rank);
  const char *format = om_same(given, "any")           ? "any"
                       : strpbrk(given, G_CSET_DIGITS) ? "opaque"
                                                       : "blocked";
  g_string_append_printf(tensors, "%s:%s::%s:%s:%s:f0 ", names[place], type, format, tag, strides);
}

static void import_variant(om_imported *imported, const settings *s, const char *const *knobs,
                           const char *descriptor, const char *name) {
  static const om_synonym passes[] = {{"FWD_I", "forward_inference"},
                                      {"BWD_D", "backward_data"},
                                      {"BWD_W BWD_WB", "backward_weights"}};
  bool is_matmul = om_same(s->primitive, "matmul");
  int rank = 1;
  for (const char *at = descriptor; is_matmul && *at && *at != ':'; at++)
    rank += *at == 'x';
  g_autofree char *direction = g_ascii_strup(knobs[DIRECTION], -1);
  g_autofree char *problem =
      is_matmul ? g_strdup(descriptor)
                : om_benchdnn_problem(descriptor, om_same(s->primitive, "deconvolution"),
                                      g_ascii_strtod(knobs[BATCH], NULL), &rank);
  if (!problem || rank > MOST_AXES) {
    om_imported_remark(imported, OM_LEFT_OUT, s->primitive, "its descriptor cannot be read");
    return;
  }
  g_autoptr(GString) tensors = g_string_new(NULL);
  append_tensor(tensors, knobs, 0, rank);
  append_tensor(tensors, knobs, 1, rank + (*problem == 'g'));
  append_tensor(tensors, knobs, 2, om_same(s->primitive, "inner_product") ? 2 : rank);
  bool typed = !om_same(knobs[BIAS_TYPE], "undef");
  if (typed || (!is_matmul && om_among(direction, "FWD_B BWD_WB")))
    g_string_append_printf(tensors, "bia:%s::any:any::f0_mask%s", typed ? knobs[BIAS_TYPE] : "f32",
                           knobs[BIAS_MASK]);
  g_autofree char *attributes = g_strdup_printf("attr-post-ops:%s %.*s", knobs[POST_OPS],
                                                (int)strcspn(s->other, "="), s->other);
  char *columns[OM_ONEDNN_COLUMNS] = {
      [OM_ONEDNN_PRIMITIVE] = (char *)s->primitive,
      [OM_ONEDNN_PASS] = (char *)OM_OUR_WORD(direction, passes, "forward_training"),
      [OM_ONEDNN_TENSORS] = tensors->str,
      [OM_ONEDNN_ATTRIBUTES] = attributes,
      [OM_ONEDNN_DETAILS] = "",
      [OM_ONEDNN_PROBLEM] = problem};
  om_onednn_import(imported, columns, name);
}

/* A descriptor may end with a name, after an n. `allowance` counts down the line's variants. */
static void import_problem(om_imported *imported, const settings *s, char *word, int *allowance) {
  char *name = strchr(word, 'n');
  if (name)
    *name++ = '\0';
  word[strcspn(word, "*")] = '\0';
  if (g_str_has_suffix(word, "_"))
    word[strlen(word) - 1] = '\0';
  GStrv lists[KNOBS];
  double variants = 1;
  for (int k = 0; k < KNOBS; k++) {
    lists[k] = g_strsplit(s->lists[k] ? s->lists[k] : "", ",", -1);
    variants *= MAX(g_strv_length(lists[k]), 1);
  }
  if (variants > *allowance)
    om_imported_remark(imported, OM_LEFT_OUT, s->primitive,
                       "a line may stand for at most 1,000 cases");
  int count = variants > *allowance ? 0 : (int)variants;
  *allowance -= count;
  for (int variant = 0; variant < count; variant++) {
    const char *knobs[KNOBS];
    for (int k = KNOBS - 1, rest = variant; k >= 0; k--) {
      int length = (int)g_strv_length(lists[k]);
      knobs[k] = length && *lists[k][rest % length] ? lists[k][rest % length] : KNOB[k].usual;
      rest /= MAX(length, 1);
    }
    import_variant(imported, s, knobs, word, name);
  }
  for (int k = 0; k < KNOBS; k++)
    g_strfreev(lists[k]);
}

static void read_option(om_imported *imported, settings *s, const char *word) {
  g_autofree char *option = g_strndup(word, strcspn(word, "="));
  const char *value = strchr(word, '=') ? strchr(word, '=') + 1 : NULL;
  __auto_type knob = OM_ROW_FOR(option, KNOB);
  if (knob && value)
    s->lists[knob - KNOB] = value;
  else if (om_same(option, "--batch"))
    om_imported_remark(imported, OM_LEFT_OUT, "--batch",
                       "its file is not read; put its problems on the command line");
  else if (value && *value &&
           (g_str_has_prefix(option, "--attr-") || om_among(option, "--encoding --grouped")))
    s->other = om_same(option, "--attr-scratchpad") ? s->other : word + strlen("--");
  else if (!value && g_str_has_prefix(option, "--"))
    *s = (settings){om_same(option, "--reset") ? s->primitive : OM_OUR_WORD(option, DRIVERS, NULL),
                    .other = ""};
}

bool om_benchdnn_read(om_imported *imported, const char *line) {
  const char *start = line + strspn(line, " \t");
  const char *mark = strstr(line, "__REPRO:") ? strstr(line, "__REPRO:") : strstr(line, "benchdnn");
  if (!mark && !g_str_has_prefix(start, "--"))
    return false;
  g_auto(GStrv) words = om_command_words(mark ? mark : start, " \t");
  settings s = {.other = ""};
  bool has_driver = false;
  int allowance = MOST_VARIANTS;
  for (char **word = words + (mark != NULL); *word && strlen(*word) <= LONGEST_WORD; word++) {
    if (**word == '-' && (mark || has_driver || OM_ROW_FOR(*word, DRIVERS)))
      read_option(imported, &s, *word);
    else if (**word != '-' && s.primitive)
      import_problem(imported, &s, *word, &allowance);
    has_driver |= s.primitive != NULL;
  }
  if (!has_driver && mark && words[1] && g_str_has_prefix(words[1], "--"))
    om_imported_remark(imported, OM_LEFT_OUT, "command of benchdnn's",
                       "only --conv, --deconv, --ip and --matmul are read");
  return has_driver || (mark && words[1] && g_str_has_prefix(words[1], "--"));
}
