#include "plugins/cuda_native/catalogue.cuh"

namespace {

const Algorithm *const FAMILIES[] = {
    product_algorithms,   batchnorm_algorithms, layernorm_algorithms,   softmax_algorithms,
    attention_algorithms, pool_algorithms,      elementwise_algorithms, reduce_algorithms,
    indexing_algorithms,  topk_algorithms,      ctc_algorithms,         loss_algorithms,
    optimizer_algorithms};

bool serves(const Algorithm &algorithm, const char *op) {
  size_t length = strlen(op);
  for (const char *at = algorithm.ops; (at = strstr(at, op)); at++)
    if ((at == algorithm.ops || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
      return true;
  return false;
}

template <class Visit> void for_each_algorithm(const om_problem *problem, Visit visit) {
  for (const Algorithm *family : FAMILIES)
    for (const Algorithm *algorithm = family; algorithm->ops; algorithm++)
      if (serves(*algorithm, problem->op))
        visit(*algorithm);
}

Job launch_named(Job job, const char *name) {
  const Algorithm *found = nullptr;
  for_each_algorithm(job.problem, [&](const Algorithm &algorithm) {
    found = strcmp(algorithm.name, name) == 0 ? &algorithm : found;
  });
  if (found)
    found->launch(job);
  else
    job.status = om_say(job.why, OM_FAILED, "there is no algorithm %s", name);
  return job;
}

} // namespace

om_status list_algorithms(Gpu gpu, const om_problem *problem, om_listing *listing,
                          om_message *why) {
  for (uint32_t i = 0; i < problem->tensor_count; i++) {
    const om_tensor *tensor = om_tensor_at(problem, i);
    if (tensor->dtype < OM_F32 || tensor->dtype > OM_I32)
      return om_say(why, OM_UNSUPPORTED, "these kernels need %s in f32, f16 or bf16", tensor->name);
  }
  om_status status = om_say(why, OM_UNSUPPORTED, "there is no kernel for %s", problem->op);
  for_each_algorithm(problem, [&](const Algorithm &algorithm) {
    Job rehearsal = {gpu, problem, nullptr, why};
    algorithm.launch(rehearsal);
    if (rehearsal.status != OM_OK)
      return;
    om_offer(listing, algorithm.name, rehearsal.workspace, rehearsal.declarations(),
             rehearsal.last_resort ? OM_LAST_RESORT : 0);
    status = OM_OK;
  });
  return status;
}

om_status run_algorithm(Gpu gpu, const om_call *call, om_message *why) {
  return launch_named({gpu, call->problem, call, why}, call->algorithm).status;
}

size_t workspace_of(Gpu gpu, const om_problem *problem, const char *algorithm) {
  om_message ignored;
  return launch_named({gpu, problem, nullptr, &ignored}, algorithm).workspace;
}
