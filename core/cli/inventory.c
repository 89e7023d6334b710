/* The commands that say what there is: `backends` and `ops`. */
#include "core/base/text.h"
#include "core/case/source.h"
#include "core/case/storage.h"
#include "core/case/suite.h"
#include "core/cli/command.h"
#include "core/cli/console.h"
#include "core/ops/catalogue.h"
#include "core/tensor/types.h"

enum { SECOND_COLUMN = 20, THIRD_COLUMN = 34 };

/* A line of two or three columns. */
static void put_entry(om_page *page, const char *name, const char *middle, const char *text) {
  int last = middle ? THIRD_COLUMN : SECOND_COLUMN;
  om_page_put(page, OM_PLAIN, "  %s ", name);
  om_page_tab(page, SECOND_COLUMN);
  om_page_put(page, OM_PLAIN, "%s", middle ? middle : "");
  om_page_tab(page, last);
  om_page_wrap(page, last, OM_PLAIN, text);
  om_page_end_line(page);
}

static void put_line(om_page *page, om_style style, const char *text) {
  om_page_wrap(page, 2, style, text);
  om_page_end_line(page);
}

static void put_backend(om_page *page, const om_proxy *proxy) {
  const struct {
    const char *name, *text;
  } facts[] = {
      {"what", proxy->summary},
      {"version", proxy->version},
      {"runs on", proxy->list_only ? "nothing here; `explain` can still list its algorithms"
                                   : proxy->hardware},
      {"used", proxy->flags & OM_ONLY_WHEN_NAMED ? "only when -b names it" : ""},
      {"timed", proxy->flags & OM_NEVER_TIMED ? "never" : ""},
      {"path", proxy->path},
  };
  put_line(page, OM_BOLD, proxy->label);
  for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
    if (*facts[i].text)
      put_entry(page, facts[i].name, NULL, facts[i].text);
}

static om_exit backends(const om_options *options, GError **error) {
  g_autoptr(om_roster) roster = om_roster_new(options->backends, NULL, OM_TO_DESCRIBE, NULL, error);
  if (!roster)
    return OM_EXIT_UNUSABLE;
  g_auto(om_page) page = om_console_page();
  for (guint i = 0; i < roster->proxies->len; i++)
    put_backend(&page, roster->proxies->pdata[i]);
  for (guint i = 0; i < roster->absentees->len; i++) {
    const om_absentee *absentee = &g_array_index(roster->absentees, om_absentee, i);
    put_line(&page, OM_BOLD, absentee->label);
    put_entry(&page, "cannot run here", NULL, absentee->reason);
  }
  for (guint i = 0; i < roster->warnings->len; i++)
    om_console_say("%s", (char *)roster->warnings->pdata[i]);
  for (guint i = 0; i < roster->in_python->len; i++) {
    put_line(&page, OM_BOLD, roster->in_python->pdata[i]);
    put_entry(&page, "used", NULL, "only when -b names it, here too; it needs Python");
  }
  return om_console_print(&page, error) ? OM_EXIT_OK : OM_EXIT_UNUSABLE;
}

static void put_key(om_page *page, const om_key_rule *key) {
  g_autofree char *choices = key->choices ? g_strjoinv(", ", (char **)key->choices) : NULL;
  g_autofree char *help = g_strjoin(": ", key->help, choices, NULL);
  put_entry(page, key->name, key->fallback ? key->fallback : "(required)", help);
}

static void put_tensor(om_page *page, const om_tensor_rule *tensor) {
  g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
  if (tensor->help)
    g_strv_builder_add(builder, tensor->help);
  if (tensor->shaped_by)
    g_strv_builder_take(builder, g_strdup_printf("shaped by %s=", tensor->shaped_by));
  if (tensor->only_with && om_same(tensor->only_with, tensor->shaped_by))
    g_strv_builder_add(builder, "only when that is given");
  else if (tensor->only_with)
    g_strv_builder_take(builder, g_strdup_printf("only when %s is not 0", tensor->only_with));
  if (tensor->read_with)
    g_strv_builder_take(builder,
                        g_strdup_printf("an input too when %s is not 0", tensor->read_with));
  if (tensor->dtype)
    g_strv_builder_add(builder, om_format_of(tensor->dtype)->name);
  g_autoptr(GString) others = g_string_new(NULL);
  OM_FOR_EACH_TYPE (dtype)
    if (tensor->other_types >> dtype & 1 && dtype != tensor->dtype)
      g_string_append_printf(others, "%s%s", others->len ? ", " : "may be ",
                             om_format_of(dtype)->name);
  if (others->len)
    g_strv_builder_add(builder, others->str);
  if (tensor->type == OM_WIDE_TYPE)
    g_strv_builder_add(builder, "f32 when dtype is f16 or bf16");
  if (om_holds_indices(tensor))
    g_strv_builder_add(builder, tensor->type == OM_INDEX_TYPE ? "i64" : "i32");
  if (tensor->ignores_layout)
    g_strv_builder_add(builder, "layout= has no effect");
  g_auto(GStrv) remarks = g_strv_builder_end(builder);
  g_autofree char *text = g_strjoinv("; ", remarks);
  static const char *const uses[] = {
      [OM_READ] = "input", [OM_WRITE] = "output", [OM_READ | OM_WRITE] = "updated"};
  put_entry(page, tensor->name, uses[tensor->access], text);
}

static void put_op(om_page *page, const om_op *op) {
  om_page_put(page, OM_BOLD, "%s: ", op->name);
  put_line(page, OM_PLAIN, op->summary);
  put_line(page, OM_BOLD, "Keys and their defaults");
  for (int i = 0; op->keys[i]; i++)
    put_key(page, op->keys[i]);
  put_line(page, OM_BOLD, "Tensors");
  for (const om_tensor_rule *tensor = op->tensors; tensor->name; tensor++)
    put_tensor(page, tensor);
  if (op->definition) {
    put_line(page, OM_BOLD, "Definition");
    g_auto(GStrv) lines = g_strsplit(om_op_text(op), "; ", -1);
    for (char **line = lines; *line; line++)
      om_page_line(page, g_str_has_prefix(*line, "op ") || om_same(*line, "end") ? 2 : 4, OM_PLAIN,
                   "%s", *line);
  }
  om_page_put(page, OM_BOLD, "Example: ");
  put_line(page, OM_PLAIN, op->example);
  om_page_end_line(page);
}

static void put_functions(om_page *page) {
  put_line(page, OM_BOLD, "Functions that a definition may call");
  for (const char *const *help = om_function_help(); *help; help += 2) {
    om_page_line(page, 2, OM_PLAIN, "%s", help[0]);
    om_page_line(page, 6, OM_FAINT, "%s", help[1]);
  }
}

static void put_list(om_page *page, const char *title, const om_op *const *ops) {
  put_line(page, OM_BOLD, title);
  for (; *ops; ops++)
    put_entry(page, (*ops)->name, NULL, (*ops)->summary);
  om_page_end_line(page);
}

/* Those that are named, or else all that the inputs among the words define. */
static bool put_ops(om_page *page, char **words, GError **error) {
  g_autoptr(om_definitions) definitions = om_definitions_new();
  g_autoptr(GPtrArray) names = g_ptr_array_new();
  for (char **word = words; *word; word++) {
    bool is_input = om_names_an_input(*word);
    g_autoptr(GPtrArray) entries =
        is_input ? om_suite_load_into(definitions, (char *[]){*word, NULL}, NULL, error) : NULL;
    if (is_input && !entries)
      return false;
    if (!is_input)
      g_ptr_array_add(names, *word);
  }
  g_autoptr(GPtrArray) defined = om_defined_ops(definitions);
  for (guint i = 0; i < (names->len ? names : defined)->len; i++) {
    const om_op *op =
        names->len ? om_find_op(definitions, names->pdata[i], error) : defined->pdata[i];
    if (!op)
      return false;
    put_op(page, op);
  }
  return names->len || defined->len || om_fail(error, "%s defines no op", *words);
}

static om_exit ops(const om_options *options, GError **error) {
  g_auto(om_page) page = om_console_page();
  if (options->arguments && om_same(*options->arguments, "functions")) {
    put_functions(&page);
    return om_console_print(&page, error) ? OM_EXIT_OK : OM_EXIT_UNUSABLE;
  }
  if (!options->arguments) {
    put_list(&page, "Ops (`opmatch ops NAME` gives one's keys and tensors)", om_ops);
    put_list(&page,
             "Defined ops, each with a NAME.bwd (`opmatch ops functions` has what yours may call)",
             om_library_ops());
  } else if (!put_ops(&page, options->arguments, error)) {
    return OM_EXIT_UNUSABLE;
  }
  put_line(&page, OM_BOLD, "Keys of every op, where T is any of its tensors");
  for (const om_key_rule *key = om_storage_keys; key->name; key++)
    put_key(&page, key);
  put_entry(&page, "name", "", "a label for people, in quotes if need be");
  put_entry(&page, "count", "1", "how often a model runs the case");
  return om_console_print(&page, error) ? OM_EXIT_OK : OM_EXIT_UNUSABLE;
}

const om_command om_backends_command = {
    .name = "backends",
    .arguments = "",
    .summary = "list the backends, and why any cannot run here",
    .details =
        "It looks in the folders on OPMATCH_PLUGIN_PATH, and then among the shipped plugins.",
    .example = "-b onednn,env.ONEDNN_MAX_CPU_ISA=SSE41",
    .takes = OM_TAKES_BACKENDS,
    .run = backends,
};

const om_command om_ops_command = {
    .name = "ops",
    .arguments = "[OP...] [INPUT...]",
    .summary = "list the ops, or the keys and tensors of some",
    .details = "A case is an op's name and then key=value pairs. An INPUT adds the ops that it "
               "defines, and `ops functions` lists what a definition may call.",
    .example = "conv.fwd",
    .takes = 0,
    .run = ops,
};
