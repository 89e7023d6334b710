/* An attention problem as its kernels see it: where each row lies, and which keys it sees.
 *
 * The heads that share a key head are packed together: row r of a key head is query r / sharing of
 * its head r % sharing. So one tile of rows reads its keys once for all of those heads. */
#pragma once

#include "plugins/cuda_native/functions.cuh"

/* `outer` is an item of the batch, or a page. */
struct Row {
  int outer, head, row;
};

struct Heads {
  Data data;
  int64_t outer_stride, head_stride, row_stride, element_stride;

  __device__ int64_t at(Row r, int element = 0) const {
    return r.outer * outer_stride + r.head * head_stride + r.row * row_stride +
           element * element_stride;
  }
  __device__ float load(Row r, int element = 0) const {
    return data.load(at(r, element));
  }
  __device__ void store(Row r, int element, float value) const {
    data.store(at(r, element), value);
  }
};

struct alignas(8) Span {
  int first, end;

  __device__ bool holds(int index) const {
    return index >= first && index < end;
  }
};

/* Neighbouring items that have the same lengths. */
struct Run {
  int first_item, first_query, first_key; /* with pages, the last counts in their list */
  int queries, keys;
  int tiles, splits;                            /* of each key head, and of each tile's keys */
  int first_block, first_merged, first_partial; /* the last two count rows that are split */
};

/* One key head of one item, and a place among the things that it is divided into. */
struct Seat {
  int item, key_head, first_query, first_key;
  int queries, rows, keys;
  int tiles, splits, first_partial;
  int place;
};

/* What the backward pass needs of a row. A row with no key has an lse of +Inf, so weights of 0. */
struct alignas(8) Statistics {
  float lse, delta; /* the second is the sum of dy * y */
};

struct Attention {
  /* The lengths reach the device as arguments, for this many runs to a launch. */
  static constexpr int MOST_RUNS = 80;

  Heads q, k, v, y, lse, mask, sinks, pages, dy, dq, dk, dv;
  int depth, width; /* of k and of v */
  int key_heads, sharing, capacity, page_size, window;
  Divider by_sharing, by_page_size;
  bool packed, causal, aligns_end;

  /* A product of q and k becomes tanh(product * before_cap) if `caps`, and then itself times
   * `before_mask` plus the mask if `masks`. That is its score, in units of `unit`, which is
   * positive. So with neither, scaling costs nothing. */
  bool caps, masks;
  float scale, before_cap, before_mask, unit;

  Statistics *statistics; /* by item, key head and row */
  float *partial_sums;    /* by row, split and element */
  PartitionOp::Sum *partial_totals;

  int run_count;
  Run runs[MOST_RUNS + 1]; /* the one after the last has only its firsts */

  __host__ __device__ int key_entries(int keys) const {
    return !packed ? 0 : page_size ? (keys + page_size - 1) / page_size : keys;
  }

  __device__ const Run &run_with(int Run::*first, int index) const {
    int low = 0;
    for (int high = run_count; high - low > 1;)
      (runs[(low + high) / 2].*first <= index ? low : high) = (low + high) / 2;
    return runs[low];
  }

  __device__ Seat seat_in(const Run &run, int index, int places) const {
    int pair = index / places, item = pair / key_heads, rows = run.queries * sharing;
    return {run.first_item + item,
            pair % key_heads,
            packed ? run.first_query + item * run.queries : 0,
            run.first_key + item * key_entries(run.keys),
            run.queries,
            rows,
            run.keys,
            run.tiles,
            run.splits,
            run.splits > 1 ? run.first_partial + pair * rows * run.splits : 0,
            index % places};
  }

  /* Its places are each split of each tile. */
  __device__ Seat seat_of_block(int block) const {
    const Run &run = run_with(&Run::first_block, block);
    return seat_in(run, block - run.first_block, run.tiles * run.splits);
  }

  __device__ Row query_row(const Seat &seat, int row) const {
    int query = (int)by_sharing(row);
    return {seat.item, seat.key_head * sharing + row - query * sharing, seat.first_query + query};
  }

  __device__ Row unpaged_row(const Seat &seat, int key) const {
    return {seat.item, seat.key_head, seat.first_key + key};
  }

  /* A key past the length has no page, and gets the last key's row. */
  __device__ Row paged_row(const Seat &seat, int key) const {
    key = within(key, seat.keys - 1);
    int page = (int)by_page_size(key);
    return {pages.data.as<int>((seat.first_key + page) * pages.row_stride), seat.key_head,
            key - page * page_size};
  }

  __device__ Row key_row(const Seat &seat, int key) const {
    return page_size ? paged_row(seat, key) : unpaged_row(seat, key);
  }

  __device__ Statistics *statistics_of(const Seat &seat) const {
    return statistics + ((int64_t)seat.item * key_heads + seat.key_head) * seat.rows;
  }

  /* Neither end of these two ever falls from one row, or key, to the next. */
  __device__ Span keys_seen_by(const Seat &seat, int row) const {
    int end = (int)by_sharing(row) + 1 + (aligns_end ? seat.keys - seat.queries : 0);
    return causal ? Span{within(end - window, seat.keys), within(end, seat.keys)}
                  : Span{0, seat.keys};
  }

  __device__ Span rows_that_see(const Seat &seat, int key) const {
    int first = key - (aligns_end ? seat.keys - seat.queries : 0);
    return causal ? Span{within(first, seat.queries) * sharing,
                         within(first + window, seat.queries) * sharing}
                  : Span{0, seat.rows};
  }

  __device__ static int within(int index, int count) {
    return index < 0 ? 0 : index < count ? index : count;
  }

  __device__ float capped(float product) const {
    return tanhf(product * before_cap);
  }

  /* Calls `visit` with a function that masks a score, given where its row of the mask lies and its
   * key. With the mask's type known, no branch keeps one load from overlapping the next. */
  template <class Visit> __device__ void with_mask(Visit visit) const {
    auto reading = [&](auto read) {
      visit([&](float score, int64_t row_at, int key) {
        return fmaf(score, before_mask, read(row_at + key * mask.element_stride));
      });
    };
    if (!masks)
      return;
    if (mask.data.dtype == OM_F32)
      reading([&](int64_t at) { return mask.data.as<float>(at); });
    else if (mask.data.dtype)
      reading([&](int64_t at) {
        return half_to_float(mask.data.dtype, mask.data.as<unsigned short>(at));
      });
    else
      reading([](int64_t) { return 0.0F; });
  }

  /* Takes a row's peak score and its total of weights, and stores its lse if `stores`. Returns what
   * its weighted sums are to be multiplied by. */
  __device__ float finish_row(Row row, PartitionOp::Sum sum, bool stores) const {
    sum.peak = sum.total == 0 ? -FLT_MAX : sum.peak * unit;
    PartitionOp::Sum all = sinks.data.dtype ? PartitionOp::merge(sum, {sinks.load(row), 1}) : sum;
    if (stores)
      lse.store(row, 0, all.peak + logf(all.total));
    return sum.total == 0 ? 0 : fast_exp(sum.peak - all.peak) / all.total;
  }
};

/* How a kernel's blocks divide each key head. */
struct AttentionTiling {
  int tile;             /* rows to a block, or else keys */
  bool of_keys = false; /* those past the length too */
  int resident = 0;     /* blocks that fill a multiprocessor, if the kernel can split its keys */
};

/* Refuses a problem that is too large to count in ints. */
Attention attention_of(Job &job);

/* Takes `a` to the next runs of items, and returns whether there are any. */
bool next_runs(const Job &job, Attention &a);

/* Divides those runs among blocks, and returns the number of blocks. */
int64_t divide_runs(Job &job, Attention &a, AttentionTiling tiling);

/* Steps of several algorithms: filling `statistics`, and merging the answers of the splits. */
void launch_statistics(Job &job, Attention &a);
void launch_merge(Job &job, const Attention &a);

void attention_online(Job &job), attention_plain_backward(Job &job);
void attention_mma_prefill(Job &job), attention_mma_decode(Job &job),
    attention_mma_backward(Job &job);
