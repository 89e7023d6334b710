#include "core/cli/run.h"

#include "core/analysis/table.h"
#include "core/cli/console.h"

typedef struct {
  om_table table;
  om_page page;
  bool quiet;
  const char *declaring;
} screen;

static void opened(void *data, const om_roster *roster) {
  om_console_introduce(roster);
  ((screen *)data)->table.backend_width = om_widest_label(roster);
}

static void starting(G_GNUC_UNUSED void *data, const om_progress *progress) {
  om_progress_show(progress);
}

static void remark(G_GNUC_UNUSED void *data, const char *sentence) {
  om_progress_hide();
  om_console_say("%s", sentence);
}

static bool judged(void *data, const om_subject *subject, GPtrArray *results, GError **error) {
  screen *s = data;
  om_progress_hide();
  om_table_add(&s->table, &s->page, subject, results);
  return om_console_print(&s->page, error);
}

static bool ended(void *data, const om_summary *summary, GError **error) {
  screen *s = data;
  if (!s->quiet || om_summary_failures(summary))
    om_page_end_line(&s->page);
  om_summary_print(summary, s->declaring, &s->page);
  return om_console_print(&s->page, error);
}

om_exit om_run_command(const om_options *options, om_driver_options how, GError **error) {
  how.program = options->program;
  how.backends = options->backends;
  how.wrapper = options->wrapper;
  how.run = (om_run_options){.seed = options->seed,
                             .full = options->full,
                             .budget = options->budget,
                             .time_limit = options->timeout,
                             .cold = options->cold,
                             .constraints = options->constraints};
  how.seed_given = options->seed_text;
  how.shard_index = options->shard ? options->shard_index : 0;
  how.shard_count = options->shard ? options->shard_count : 0;
  how.output = options->output;
  how.junit = options->junit;
  how.expect = options->expect;
  how.save = options->save;
  how.overwrite = options->overwrite;
  how.resume = options->resume;
  how.require_support = options->require_support;
  how.shrink = options->shrink;
  how.disk = options->disk;
  how.deadline = options->deadline;

  unsigned fine = 1U << OM_PASS | (options->require_support ? 0 : 1U << OM_UNSUPPORTED_CASE);
  screen s = {.table = {.hidden = options->quiet ? fine : 0, .constraints = options->constraints},
              .page = om_console_page(),
              .quiet = options->quiet,
              .declaring = how.invocation ? "--declares=WORD,WORD"
                                          : "it to -b: PLUGIN,declares=\"WORD,WORD\""};
  om_listener listener = {&s,
                          .opened = opened,
                          .starting = starting,
                          .remark = remark,
                          .judged = judged,
                          .ended = ended};
  om_conclusion conclusion = om_drive(&how, &listener, error);
  om_progress_hide();
  om_page_clear(&s.page);
  return conclusion == OM_ALL_WELL         ? OM_EXIT_OK
         : conclusion == OM_FOUND_FAILURES ? OM_EXIT_FINDING
                                           : OM_EXIT_UNUSABLE;
}
