/* `fuzz`: verdicts on random cases. */
#include "core/base/random.h"
#include "core/case/invent.h"
#include "core/case/source.h"
#include "core/case/suite.h"
#include "core/cli/run.h"
#include "core/ops/catalogue.h"

static void add_example(GPtrArray *examples, const om_op *op, const char *text) {
  g_ptr_array_add(examples,
                  g_memdup2(&(om_entry){g_strdup(text), .op = om_op_ref(op)}, sizeof(om_entry)));
}

/* The cases to start from: an op's own example, or else its cases in the inputs. Where no op is
 * named, the inputs' cases name them. */
static bool choose_examples(char **arguments, GPtrArray *examples, GError **error) {
  g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
  g_autoptr(GPtrArray) names = g_ptr_array_new();
  for (char **word = arguments; word && *word; word++)
    om_names_an_input(*word) ? g_strv_builder_add(builder, *word) : g_ptr_array_add(names, *word);
  g_auto(GStrv) inputs = g_strv_builder_end(builder);
  g_autoptr(om_definitions) definitions = om_definitions_new();
  g_autoptr(GPtrArray) entries = om_suite_load_into(definitions, inputs, NULL, error);
  for (int i = 0; !arguments && om_ops[i]; i++)
    g_ptr_array_add(names, (void *)om_ops[i]->name);
  for (guint i = 0; entries && i < MAX(names->len, 1); i++) {
    const om_op *op = names->len ? om_find_op(definitions, names->pdata[i], error) : NULL;
    guint before = examples->len;
    if (names->len && !op)
      return false;
    for (guint e = 0; e < entries->len; e++) {
      const om_entry *entry = entries->pdata[e];
      if (!op || (op->definition && entry->op->definition == op->definition) || entry->op == op) {
        g_autofree char *text =
            op ? g_strconcat(op->name, entry->text + strlen(entry->op->name), NULL) : NULL;
        g_autoptr(om_case) c = op ? om_case_of(op, text) : om_entry_case(entry);
        if (c)
          add_example(examples, c->op, c->text);
      }
    }
    if (examples->len == before && op && om_has_example(op))
      add_example(examples, op, op->example);
    if (examples->len == before)
      return om_fail(error, "fuzz needs a case of %s to start from",
                     op ? op->name : "a defined op");
  }
  return entries != NULL;
}

/* No two are alike, and more cases start with the same ones as fewer. */
static GPtrArray *invent_entries(GPtrArray *examples, int64_t count, uint64_t seed) {
  GPtrArray *entries = g_ptr_array_new_with_free_func(om_entry_free);
  g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
  for (int64_t i = 0; entries->len < count && i < 10 * count; i++) {
    const om_entry *example = examples->pdata[i % examples->len];
    g_autoptr(om_case) c = om_invent_case(example->op, example->text, om_random(seed, i));
    if (g_hash_table_contains(seen, c->text))
      continue;
    om_entry entry = {g_strdup(c->text), NULL, 1, g_strdup_printf("\"%s\"", c->text),
                      om_op_ref(c->op)};
    g_hash_table_add(seen, entry.text);
    g_ptr_array_add(entries, g_memdup2(&entry, sizeof entry));
  }
  return entries;
}

static GPtrArray *draw_cases(const void *source, uint64_t seed, GError **error) {
  const om_options *options = source;
  g_autoptr(GPtrArray) examples = g_ptr_array_new_with_free_func(om_entry_free);
  return choose_examples(options->arguments, examples, error)
             ? invent_entries(examples, options->cases, seed)
             : NULL;
}

static om_exit fuzz(const om_options *given, GError **error) {
  om_options options = *given;
  options.quiet = TRUE;
  return om_run_command(
      &options,
      (om_driver_options){.command = om_fuzz_command.name, .cases = draw_cases, .source = &options},
      error);
}

const om_command om_fuzz_command = {
    .name = "fuzz",
    .arguments = "[OP...] [INPUT...]",
    .summary = "check random, awkward cases, and shrink those that fail",
    .details = "With no OP it takes them all in turn. The cases of an INPUT are others to start "
               "from, which an op that it defines needs. It prints only the failures.",
    .example = "conv.wgrad -b onednn --seed 2 --cases 5000",
    .takes =
        OM_TAKES_BACKENDS | OM_TAKES_VERDICTS | OM_TAKES_PROBES | OM_TAKES_CASES | OM_TAKES_SHARD,
    .run = fuzz,
};
