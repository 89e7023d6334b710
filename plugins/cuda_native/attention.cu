/* Reads the three attention ops as one problem, and divides it among blocks. */
#include "plugins/cuda_native/attention.cuh"

namespace {

/* So that the sum of three lengths is still an int. */
constexpr int LONGEST = 1 << 29;

/* A split has this many keys for each row of its tile, so that it writes far less than it reads. */
constexpr int KEYS_TO_A_ROW = 8;

constexpr int NONE = -1;

struct Axes {
  int outer, head, row, element;
};

Heads heads_of(const Tensor &tensor, Axes axes) {
  auto stride = [&](int axis) {
    return axis == NONE || axis >= tensor.rank ? 0 : tensor.stride_within(tensor.rank, axis);
  };
  return {Data::of(tensor), stride(axes.outer), stride(axes.head), stride(axes.row),
          stride(axes.element)};
}

void describe_tensors(const Job &job, Attention &a) {
  constexpr Axes BATCHED = {0, 1, 2, 3}, PACKED = {NONE, 1, 0, 2}, PAGED = {0, 2, 1, 3};
  Axes of_queries = a.packed ? PACKED : BATCHED, of_keys = a.page_size ? PAGED : of_queries;
  const struct {
    Heads &heads;
    const char *name;
    Axes axes;
  } tensors[] = {{a.q, "q", of_queries},
                 {a.k, "k", of_keys},
                 {a.v, "v", of_keys},
                 {a.y, "y", of_queries},
                 {a.lse, "lse", of_queries},
                 {a.mask, "mask", BATCHED},
                 {a.sinks, "sinks", {NONE, 0, NONE, NONE}},
                 {a.pages, "pages", {NONE, NONE, 0, NONE}},
                 {a.dy, "dy", BATCHED},
                 {a.dq, "dq", BATCHED},
                 {a.dk, "dk", BATCHED},
                 {a.dv, "dv", BATCHED}};
  for (const auto &tensor : tensors)
    tensor.heads = heads_of(job.tensor(tensor.name), tensor.axes);
}

void describe_scores(const Job &job, Attention &a) {
  double scale = om_real(job.problem, "scale"), cap = om_real(job.problem, "softcap");
  a.scale = (float)scale;
  a.caps = cap != 0;
  a.before_cap = a.caps ? (float)(scale / cap) : 0;
  a.before_mask = (float)(a.caps ? cap : scale);
  a.masks = job.tensor("mask") || a.before_mask <= 0;
  a.unit = a.masks ? 1 : a.before_mask;
}

/* The most keys that a tile of so many rows can see. */
int64_t keys_of_tile(const Attention &a, const Run &run, int tile) {
  int64_t reach = least(run.keys, a.window + tile / a.sharing);
  return a.causal && !a.aligns_end ? least(reach, run.queries) : reach;
}

} // namespace

Attention attention_of(Job &job) {
  Tensor q = job.tensor("q"), k = job.tensor("k"), v = job.tensor("v"), pages = job.tensor("pages");
  Attention a = {};
  a.packed = om_is_op(job.problem, "attention.ragged");
  int64_t key_heads = k.dims[pages ? 2 : 1], window = job.integer("window"),
          items = a.packed ? job.integer("batch") : q.dims[0],
          longest = most(q.dims[a.packed ? 0 : 2] * q.dims[1], pages ? pages.count() : 0);
  for (int axis = 0; axis < k.rank; axis++)
    longest = most(longest, most(k.dims[axis], v.dims[axis]));
  for (int64_t item = 0; item < items; item++)
    longest = most(longest, om_integers(job.problem, "key_lengths")[item]);
  if (!job.require(longest < LONGEST, "attention needs fewer than 2^29 keys, and as few queries "
                                      "in all the heads of q"))
    return a;
  a.depth = (int)k.dims[k.rank - 1];
  a.width = (int)v.dims[v.rank - 1];
  a.key_heads = (int)key_heads;
  a.sharing = (int)(q.dims[1] / key_heads);
  a.capacity = a.packed ? 0 : (int)k.dims[2];
  a.page_size = pages ? (int)k.dims[1] : 0;
  a.window = (int)(window ? least(window, 2 * LONGEST) : 2 * LONGEST);
  a.by_sharing = Divider::by(most(a.sharing, 1));
  a.by_page_size = Divider::by(most(a.page_size, 1));
  a.causal = job.integer("causal") || window;
  a.aligns_end = strcmp(om_word(job.problem, "align"), "end") == 0;
  describe_tensors(job, a);
  describe_scores(job, a);
  return a;
}

bool next_runs(const Job &job, Attention &a) {
  const int64_t *keys = om_integers(job.problem, "key_lengths"),
                *queries = om_integers(job.problem, "query_lengths");
  Tensor q = job.tensor("q");
  int64_t items = a.packed ? job.integer("batch") : q.dims[0];
  Run next = a.runs[a.run_count];
  for (a.run_count = 0; next.first_item < items; next.first_item++) {
    next.queries = (int)(a.packed ? queries[next.first_item] : q.dims[2]);
    next.keys = (int)keys[next.first_item];
    const Run *last = a.run_count ? &a.runs[a.run_count - 1] : nullptr;
    if (!last || last->queries != next.queries || last->keys != next.keys) {
      if (a.run_count == Attention::MOST_RUNS)
        break;
      a.runs[a.run_count++] = next;
    }
    next.first_query += a.packed ? next.queries : 0;
    next.first_key += a.key_entries(next.keys);
  }
  a.runs[a.run_count] = next;
  return a.run_count > 0 && job.status == OM_OK;
}

int64_t divide_runs(Job &job, Attention &a, AttentionTiling tiling) {
  auto key_heads_of = [&](const Run *run) {
    return (int64_t)(run[1].first_item - run->first_item) * a.key_heads;
  };
  Run *end = a.runs + a.run_count;
  double work = 0;
  for (Run *run = a.runs; run < end; run++) {
    run->tiles =
        (int)divide_up(tiling.of_keys ? a.capacity : run->queries * a.sharing, tiling.tile);
    work += (double)key_heads_of(run) * run->tiles * (double)keys_of_tile(a, *run, tiling.tile);
  }
  /* Splits are rounded down, so that they all run at once and none waits for a second wave. */
  double share = tiling.resident ? fmax(work / tiling.resident / job.gpu.multiprocessors,
                                        KEYS_TO_A_ROW * tiling.tile)
                                 : INFINITY;
  int64_t blocks = 0, merged = 0, partials = 0;
  for (Run *run = a.runs;; run++) {
    run->first_block = (int)blocks;
    run->first_merged = (int)merged;
    run->first_partial = (int)partials;
    if (run == end)
      break;
    run->splits = (int)fmax((double)keys_of_tile(a, *run, tiling.tile) / share, 1);
    int64_t split_rows = run->splits > 1 ? key_heads_of(run) * run->queries * a.sharing : 0;
    blocks += key_heads_of(run) * run->tiles * run->splits;
    merged += split_rows;
    partials += split_rows * run->splits;
  }
  if (partials) {
    a.partial_sums = job.scratch<float>(partials * a.width);
    a.partial_totals = job.scratch<PartitionOp::Sum>(partials);
  }
  return blocks;
}

const Algorithm attention_algorithms[] = {
    {"attention.fwd attention.ragged", "mma_prefill", attention_mma_prefill},
    {"attention.fwd attention.ragged", "mma_decode", attention_mma_decode},
    {"attention.fwd attention.ragged", "online", attention_online},
    {"attention.bwd", "mma", attention_mma_backward},
    {"attention.bwd", "plain", attention_plain_backward},
    {}};
