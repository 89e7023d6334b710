/* Which operation runs each op, as one algorithm. */
#include <inttypes.h>
#include <opmatch/graph.h>

#include "plugins/cpu_ref/kernels/kernels.h"

typedef struct {
  const char *op, *name;
  operation *perform;
} entry;

static const entry entries[] = {
    {"act.fwd", "map", activate},
    {"act.bwd", "map", activate},
    {"binary", "map", combine},
    {"copy", "map", convert_tensor},
    {"quantize", "map", quantize},
    {"dequantize", "map", dequantize},
    {"gemm", "codes", multiply_codes},
    {"reduce", "map", reduce},
    {"sgd", "map", update_parameters},
    {"rmsprop", "map", update_parameters},
    {"adam", "map", update_parameters},
    {"bce", "map", binary_cross_entropy},
    {"batchnorm.fwd", "two_pass", normalize_batch},
    {"batchnorm.infer", "two_pass", normalize_batch},
    {"batchnorm.bwd", "two_pass", normalize_batch},
    {"layernorm.fwd", "two_pass", normalize_lines},
    {"layernorm.bwd", "two_pass", normalize_lines},
    {"rmsnorm.fwd", "two_pass", normalize_lines},
    {"rmsnorm.bwd", "two_pass", normalize_lines},
    {"softmax.fwd", "three_pass", softmax},
    {"softmax.bwd", "three_pass", softmax},
    {"cross_entropy", "three_pass", cross_entropy},
    {"topk", "threshold", top_k},
    {"ctc", "log_space", ctc},
    {"maxpool.fwd", "channels", pool},
    {"avgpool.fwd", "channels", pool},
    {"avgpool.bwd", "channels", pool},
    {"gather", "indexed", gather},
    {"maxunpool.bwd", "indexed", gather},
    {"scatter_add", "indexed", scatter},
    {"maxunpool.fwd", "indexed", scatter},
    {"maxpool.bwd", "indexed", scatter},
};

static const entry *entry_for(const om_problem *problem) {
  static const entry fused = {"", "fused", run_definition};
  for (const entry *e = entries; !om_graph_of(problem) && e < (&entries)[1]; e++)
    if (om_is_op(problem, e->op))
      return e;
  return om_graph_of(problem) ? &fused : NULL;
}

static bool suits(const om_problem *problem, offer *o) {
  const entry *e = entry_for(problem);
  job rehearsal = {problem, .threads = o->threads};
  if (!e || !fits_floats(problem) || !e->perform(&rehearsal))
    return false;
  o->name = e->name;
  o->workspace = rehearsal.workspace.taken;
  if (rehearsal.longest_sum > OM_LONGEST_CHAIN)
    snprintf(o->declares, sizeof o->declares, "long_sums=%" PRId64, rehearsal.longest_sum);
  return true;
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  job j = {call->problem, call->data, o->threads, {call->workspace}};
  return entry_for(call->problem)->perform(&j) ? OM_OK : om_say(why, OM_FAILED, "out of memory");
}

const algorithm on_loops = {"", 1, suits, run, .any_type = true};
