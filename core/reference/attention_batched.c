#include "core/reference/attention_batched.h"

key_head key_head_at(const attention *a, int64_t index, int64_t *spoilt) {
  const evaluation *e = a->e;
  const int64_t *dims = dims_named(e, "k");
  int64_t item = origin_of(e, "k", BATCH) + index / dims[HEADS];
  key_head keys = {.k = input_named(e, "k") + index * dims[LENGTH] * a->depth,
                   .v = input_named(e, "v") + index * dims[LENGTH] * a->width,
                   .length = om_integers(e->problem, "key_lengths")[item],
                   .queries = whole_size_of(e, "q", LENGTH),
                   .spoilt = spoilt};
  count_spoilt_keys(a, &keys);
  return keys;
}

query query_at(const attention *a, int64_t row) {
  const evaluation *e = a->e;
  const int64_t *dims = dims_named(e, "q");
  const double *sinks = input_named(e, "sinks");
  int64_t place = row % dims[LENGTH], head = row / dims[LENGTH] % dims[HEADS];
  query q = {input_named(e, "q") + row * a->depth, origin_of(e, "q", LENGTH) + place,
             input_named(e, "mask"), .sink = sinks ? sinks + head : NULL};
  if (q.mask) {
    om_tensor mask = dense_tensor(e, "mask");
    const int64_t at[] = {row / dims[LENGTH] / dims[HEADS], head, place};
    for (int axis = BATCH; axis < DEPTH; axis++)
      q.mask += at[axis] % mask.dims[axis] * mask.strides[axis];
    q.mask_step = mask.dims[DEPTH] > 1;
  }
  return q;
}

void evaluate_attention_fwd(const evaluation *e) {
  const int64_t *q = dims_named(e, "q"), *k = dims_named(e, "k");
  int64_t rows_to_a_key_head = q[HEADS] / k[HEADS] * q[LENGTH], current = -1;
  output y = output_named(e, "y"), lse = output_named(e, "lse");
  g_auto(attention) a = attention_new(e, k[LENGTH]);
  g_autofree int64_t *spoilt = zeroed(k[LENGTH], sizeof *spoilt);
  key_head keys = {0};
  FOR_SHARE (e, row, q[BATCH] * q[HEADS] * q[LENGTH]) {
    if (row / rows_to_a_key_head != current)
      keys = key_head_at(&a, current = row / rows_to_a_key_head, spoilt);
    query each = query_at(&a, row);
    attend(&a, &keys, &each, &y, &lse, row);
  }
}
