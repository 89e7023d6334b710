/* `fuzz`: verdicts on random cases. */
#include "core/base/random.h"
#include "core/case/invent.h"
#include "core/case/suite.h"
#include "core/cli/run.h"
#include "core/ops/catalogue.h"

static bool choose_ops(char **names, GPtrArray *ops, GError **error) {
  for (int i = 0; names ? names[i] != NULL : om_ops[i] != NULL; i++) {
    const om_op *op = names ? om_op_named(names[i], error) : om_ops[i];
    if (!op)
      return false;
    g_ptr_array_add(ops, (void *)op);
  }
  return true;
}

/* No two are alike, and more cases start with the same ones as fewer. */
static GPtrArray *invent_entries(GPtrArray *ops, int64_t count, uint64_t seed) {
  GPtrArray *entries = g_ptr_array_new_with_free_func(om_entry_free);
  g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
  for (int64_t i = 0; entries->len < count && i < 10 * count; i++) {
    g_autoptr(om_case) c = om_invent_case(ops->pdata[i % ops->len], om_random(seed, i));
    if (g_hash_table_contains(seen, c->text))
      continue;
    om_entry entry = {g_strdup(c->text), NULL, 1, g_strdup_printf("\"%s\"", c->text)};
    g_hash_table_add(seen, entry.text);
    g_ptr_array_add(entries, g_memdup2(&entry, sizeof entry));
  }
  return entries;
}

static GPtrArray *draw_cases(const void *source, uint64_t seed, GError **error) {
  const om_options *options = source;
  g_autoptr(GPtrArray) ops = g_ptr_array_new();
  return choose_ops(options->arguments, ops, error) ? invent_entries(ops, options->cases, seed)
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
    .arguments = "[OP...]",
    .summary = "check random, awkward cases, and shrink those that fail",
    .details = "With no OP it takes them all in turn. It prints only the failures.",
    .example = "conv.wgrad -b onednn --seed 2 --cases 5000",
    .takes =
        OM_TAKES_BACKENDS | OM_TAKES_VERDICTS | OM_TAKES_PROBES | OM_TAKES_CASES | OM_TAKES_SHARD,
    .run = fuzz,
};
