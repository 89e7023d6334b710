/* Attention on OpenBLAS. A thread takes a block of one head's queries, and holds just its scores.
 */
#include <omp.h>

#include "plugins/cpu_ref/f32/matrix.h"
#include "plugins/cpu_ref/f32/softmax.h"

enum { BLOCK = 96 };

static matrix head_shape(const om_tensor *tensor) {
  return (matrix){NULL, tensor->dims[2], tensor->dims[3], tensor->strides[2], tensor->strides[3]};
}

/* `head` counts the query heads of all the batch. */
static matrix head_of(const om_call *call, const char *name, int64_t head) {
  const om_tensor *tensor = om_tensor_named(call->problem, name);
  int64_t heads = om_tensor_named(call->problem, "q")->dims[1];
  matrix m = head_shape(tensor);
  m.data = (float *)om_data(call, name) + head / heads * tensor->strides[0] +
           head % heads / (heads / tensor->dims[1]) * tensor->strides[1];
  return m;
}

static int64_t score_count(const om_problem *problem) {
  return smaller(BLOCK, om_tensor_named(problem, "q")->dims[2]) *
         om_tensor_named(problem, "k")->dims[2];
}

static bool suits(const om_problem *problem, offer *o) {
  o->name = "blocked_sgemm";
  o->workspace = o->threads * score_count(problem) * sizeof(float);
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    if (!suits_blas(head_shape(om_tensor_at(problem, i))))
      return false;
  return true;
}

static void attend(const om_call *call, int64_t head, int64_t first, float *buffer) {
  matrix q = head_of(call, "q", head), k = head_of(call, "k", head);
  int64_t end = smaller(first + BLOCK, q.rows);
  float scale = (float)om_real(call->problem, "scale");
  bool causal = om_integer(call->problem, "causal");
  int64_t keys = causal ? smaller(end, k.rows) : k.rows;
  matrix scores = {buffer, end - first, keys, keys, 1};
  multiply_matrices((scaling){1}, rows_of(q, first, end), transposed(rows_of(k, 0, keys)), scores,
                    1);
  for (int64_t i = first; i < end; i++) {
    float *row = buffer + (i - first) * keys;
    int64_t seen = causal ? smaller(i + 1, keys) : keys;
    for (int64_t j = 0; j < seen; j++) /* not in the product, which BLAS skips at a scale of 0 */
      row[j] *= scale;
    softmax_line(row, row, seen, 1, false);
    memset(row + seen, 0, (keys - seen) * sizeof *row);
  }
  multiply_matrices((scaling){1}, scores, rows_of(head_of(call, "v", head), 0, keys),
                    rows_of(head_of(call, "y", head), first, end), 1);
}

static om_status run(const om_call *call, const offer *o, om_message *why) {
  (void)why;
  const int64_t *dims = om_tensor_at(call->problem, 0)->dims; /* q's */
  int64_t blocks = (dims[2] + BLOCK - 1) / BLOCK;
#pragma omp parallel for num_threads(o->threads) schedule(dynamic)
  for (int64_t task = 0; task < dims[0] * dims[1] * blocks; task++)
    attend(call, task / blocks, task % blocks * BLOCK,
           (float *)call->workspace + omp_get_thread_num() * score_count(call->problem));
  return OM_OK;
}

const algorithm f32_attention = {"attention.fwd", 1, suits, run};
