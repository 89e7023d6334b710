/* The third rung: a block computes a tile of the product from tiles of both factors, which a
 * pipeline of cp.async stages brings into shared memory several steps ahead. The block decodes each
 * row, column and term once, into tables there. The sums leave through shared memory too, in whole
 * packs.
 *
 * The arithmetic is a Math, in fma.cu or mma.cu, which holds a thread's sums and has:
 *
 *   ROWS, COLUMNS, DEPTH, STAGES, Element
 *   KEEPS_ORDER                    whether a tile may lie along its terms, as it does in memory
 *   TILE_SIZE<LINES>, place<LINES, ALONG_TERMS>(line, term)
 *   accumulate(a_tile, b_tile, a_along_terms, b_along_terms)
 *   for_each_sum(visit)            with its row, column and value */
#pragma once

#include "plugins/cuda_native/compact.cuh"
#include "plugins/cuda_native/team.cuh"

constexpr int TILE_THREADS = 128;

/* How threads go over a tile, so that neighbours in a warp touch neighbours in memory. */
struct Order {
  bool transposed; /* for a factor, along its terms; for c, along its columns */
  bool packed;
};

struct Tiled : Compact {
  Order a_order, b_order, c_order;
  int row_tiles, column_tiles;
};

/* Copies a factor's tile, WIDTH elements at a time. */
template <class Math, int LINES, bool ALONG_TERMS, int WIDTH>
__device__ void copy_tile(typename Math::Element *tile, const Factor &from, const Half *lines,
                          const Half *terms) {
  using Element = Math::Element;
  constexpr int RUN = (ALONG_TERMS ? Math::DEPTH : LINES) / WIDTH, STEP = TILE_THREADS / RUN;
  constexpr int COPIES = (ALONG_TERMS ? LINES : Math::DEPTH) / STEP, BATCH = (int)least(COPIES, 8);
  int inner = (int)threadIdx.x % RUN * WIDTH, outer = (int)threadIdx.x / RUN;
  const Half fixed = (ALONG_TERMS ? terms : lines)[inner],
             *varying = (ALONG_TERMS ? lines : terms) + outer;
  auto slot = [&](int copy) {
    int across = outer + copy * STEP;
    return tile + Math::template place<LINES, ALONG_TERMS>(ALONG_TERMS ? across : inner,
                                                           ALONG_TERMS ? inner : across);
  };

  /* A batch's entries are all read first: no load may pass a cp.async, and each would wait in turn.
   */
#pragma unroll 1
  for (int first = 0; first < COPIES; first += BATCH) {
    Half others[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      others[i] = varying[(first + i) * STEP];
    if (WIDTH > 1 || (sizeof(Element) == 4 && from.data.dtype == OM_F32)) {
#pragma unroll
      for (int i = 0; i < BATCH; i++) {
        bool real = from.has(fixed, others[i]);
        copy_async<(WIDTH > 1 ? 16 : 4)>(
            slot(first + i), &from.data.as<Element>(real ? fixed.offset + others[i].offset : 0),
            real);
      }
    } else { /* cp.async neither converts nor moves a lone half */
      unsigned short held[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; i++)
        held[i] = from.has(fixed, others[i])
                      ? from.data.as<unsigned short>(fixed.offset + others[i].offset)
                      : 0;
#pragma unroll
      for (int i = 0; i < BATCH; i++)
        *slot(first + i) = sizeof(Element) == 2 ? (Element)held[i]
                                                : (Element)half_to_float(from.data.dtype, held[i]);
    }
  }
}

template <class Math, int LINES>
__device__ void copy_tile(typename Math::Element *tile, const Factor &from, Order order,
                          const Half *lines, const Half *terms) {
  constexpr int PACK = 16 / sizeof(*tile);
  if (Math::KEEPS_ORDER && order.transposed && order.packed)
    copy_tile<Math, LINES, true, PACK>(tile, from, lines, terms);
  else if (order.transposed)
    copy_tile<Math, LINES, true, 1>(tile, from, lines, terms);
  else if (order.packed)
    copy_tile<Math, LINES, false, PACK>(tile, from, lines, terms);
  else
    copy_tile<Math, LINES, false, 1>(tile, from, lines, terms);
}

/* A finished tile in shared memory: runs along its rows or columns, with a pack of padding each. */
struct Finished {
  float *sums;
  const int64_t *rows; /* their offsets in c */
  int run, runs, first_row, first_column;
};

template <int WIDTH>
__device__ void write_tile(const Tiled &job, const Finished &tile, const Offsets<4> &corner) {
  const Output &out = job.output;
  int packs = tile.run / WIDTH, inner = ((int)threadIdx.x & (packs - 1)) * WIDTH;
  bool along_columns = job.c_order.transposed;
#pragma unroll 1
  for (int outer = (int)threadIdx.x / packs, step = TILE_THREADS / packs; outer < tile.runs;
       outer += step) {
    int row = along_columns ? outer : inner,
        column = tile.first_column + (along_columns ? inner : outer);
    if (tile.first_row + row >= job.rows.count || column >= job.columns)
      return;
    int64_t at = corner[C] + tile.rows[row] + column * job.column_strides[C];
    int64_t bias_at = corner[BIAS] + column * job.column_strides[BIAS],
            bias_step = along_columns ? job.column_strides[BIAS] : 0;
    const float *sums = tile.sums + outer * (tile.run + 4) + inner;
    if constexpr (WIDTH == 1) {
      out.deliver(*sums, at, bias_at);
    } else {
      alignas(16) float values[WIDTH];
#pragma unroll
      for (int i = 0; i < WIDTH; i += 4)
        *(float4 *)(values + i) = *(const float4 *)(sums + i);
      out.deliver_pack(values, at, bias_at, bias_step);
    }
  }
}

template <class Math>
constexpr int STAGE_SIZE =
    Math::template TILE_SIZE<Math::ROWS> + Math::template TILE_SIZE<Math::COLUMNS>;

/* Runs the pipeline over one split's terms. */
template <class Math>
__device__ void sum_tile(Math &math, const Tiled &job, const Offsets<4> &corner, int split,
                         const Half *rows, const Half *columns, typename Math::Element *stages) {
  /* The tables hold two batches of terms, so that one is decoded while the other is used. */
  SHARED(Half, a_terms, 2 * TILE_THREADS);
  SHARED(Half, b_terms, 2 * TILE_THREADS);
  constexpr int AHEAD = Math::STAGES - 1, B_AT = Math::template TILE_SIZE<Math::ROWS>;
  const Factor a = job.a.advanced(corner[A]), b = job.b.advanced(corner[B]);
  int first = job.first_term(split), end = job.first_term(split + 1),
      steps = (int)divide_up(end - first, Math::DEPTH);
  auto decode = [&](int from) {
    int slot = from % (2 * TILE_THREADS) + (int)threadIdx.x;
    job.term(first + from + (int)threadIdx.x, end, a_terms[slot], b_terms[slot]);
  };
  decode(0);

#pragma unroll 1
  for (int step = 0; step < steps + AHEAD; step++) {
    await_copies<AHEAD - 1>();
    __syncthreads();
    if (step < steps) {
      int term = step * Math::DEPTH, slot = term % (2 * TILE_THREADS);
      auto *stage = stages + step % Math::STAGES * STAGE_SIZE<Math>;
      copy_tile<Math, Math::ROWS>(stage, a, job.a_order, rows, a_terms + slot);
      copy_tile<Math, Math::COLUMNS>(stage + B_AT, b, job.b_order, columns, b_terms + slot);
      if (term % TILE_THREADS == 0 && term + TILE_THREADS < end - first)
        decode(term + TILE_THREADS);
    }
    commit_copies();
    if (step >= AHEAD) {
      const auto *stage = stages + (step - AHEAD) % Math::STAGES * STAGE_SIZE<Math>;
      math.accumulate(stage, stage + B_AT, job.a_order.transposed, job.b_order.transposed);
    }
  }
}

template <class Math>
__global__ void __launch_bounds__(TILE_THREADS) tiled_kernel(const __grid_constant__ Tiled job) {
  SHARED(Half, rows, Math::ROWS);
  SHARED(Half, columns, Math::COLUMNS);
  SHARED(int64_t, c_rows, Math::ROWS);
  SHARED_DYNAMIC(buffer);
  unsigned block = blockIdx.x;
  int first_column = next_digit(block, job.column_tiles) * Math::COLUMNS,
      first_row = next_digit(block, job.row_tiles) * Math::ROWS;
  int split = next_digit(block, job.output.splits), t = (int)threadIdx.x;
  Offsets<4> corner = job.groups(block);
  corner[C] += split * job.output.split_stride;
  if (t < Math::ROWS) {
    rows[t] = job.row(first_row + t);
    c_rows[t] = job.rows(first_row + t)[C];
  }
  if (t < Math::COLUMNS)
    columns[t] = job.column(first_column + t);

  Math math;
  sum_tile(math, job, corner, split, rows, columns, (typename Math::Element *)buffer);

  bool along_columns = job.c_order.transposed;
  Finished tile = {(float *)buffer,
                   c_rows,
                   along_columns ? Math::COLUMNS : Math::ROWS,
                   along_columns ? Math::ROWS : Math::COLUMNS,
                   first_row,
                   first_column};
  __syncthreads();
  if (along_columns)
    math.for_each_sum([&](int row, int column, float sum) {
      tile.sums[row * (Math::COLUMNS + 4) + column] = sum;
    });
  else
    math.for_each_sum(
        [&](int row, int column, float sum) { tile.sums[column * (Math::ROWS + 4) + row] = sum; });
  __syncthreads();
  if (!job.c_order.packed)
    write_tile<1>(job, tile, corner);
  else if (job.output.c.dtype == OM_F32)
    write_tile<4>(job, tile, corner);
  else
    write_tile<8>(job, tile, corner);
}

/* The order for tensor `t` of the product, over these two sides; `second` is the transposed way. */
inline Order order_for(const Product &p, const Compact &c, int t, const Walk<4> &first,
                       const Walk<4> &second, int64_t origin) {
  /* About how much memory a warp's accesses spread over. */
  auto spread = [&](const Walk<4> &side) {
    int64_t stride = side.rank ? llabs(side.axes[0].strides[t]) : 0;
    return stride ? (double)stride / (double)least(most(side.axes[0].size, 1), WARP) : INFINITY;
  };
  bool transposed = spread(second) < spread(first);
  const Walk<4> &along = transposed ? second : first, &across = transposed ? first : second;
  int width = p.tensors[t].pack_width();
  /* A pack of `a` is padding or not as a whole. */
  bool whole = t != A || along.axes[0].strides[Compact::WORD] == 0;
  return {transposed, whole && p.tensors[t].offset % width == 0 && origin % width == 0 &&
                          along.runs_in_packs(t, width) && across.steps_in_packs(t, width) &&
                          c.groups.steps_in_packs(t, width)};
}

/* A short sum needs fewer stages, which leaves room for more blocks. */
template <class Math> constexpr size_t buffer_bytes(int64_t terms) {
  int64_t stages = least(Math::STAGES, divide_up(terms, Math::DEPTH));
  return most(sizeof(typename Math::Element) * stages * STAGE_SIZE<Math>,
              sizeof(float) * (Math::ROWS * Math::COLUMNS + 4 * most(Math::ROWS, Math::COLUMNS)));
}

template <class Math> Division divide_into_tiles(Job &job, const Product &p) {
  constexpr size_t TABLES = sizeof(Half) * (4 * TILE_THREADS + 2 * Math::ROWS + Math::COLUMNS);
  int64_t resident = job.gpu.shared_bytes / (TABLES + buffer_bytes<Math>(p.terms.count));
  job.require(resident > 0);
  job.require(p.columns.count > 1 || p.groups.count == 1); /* a depthwise layer is direct.cu's */
  compact(job, p, {});
  int64_t blocks = p.groups.count * divide_up(p.rows.count, Math::ROWS) *
                   divide_up(p.columns.count, Math::COLUMNS);
  return {blocks, (int)least(resident, 3), Math::DEPTH, 512 / sizeof(typename Math::Element)};
}

template <class Math> void launch_tiles(Job &job, const Product &p, const Output &output) {
  Compact c = compact(job, p, output);
  Walk<4> columns;
  columns.add(c.columns, c.column_strides);
  Tiled tiled = {c,
                 order_for(p, c, A, c.rows, c.terms, p.a_origin),
                 order_for(p, c, B, columns, c.terms, 0),
                 order_for(p, c, C, c.rows, columns, 0),
                 (int)divide_up(c.rows.count, Math::ROWS),
                 (int)divide_up(c.columns, Math::COLUMNS)};
  /* cp.async cannot widen a half type, and atomics go one at a time. */
  tiled.a_order.packed &= p.tensors[A].element_size() == sizeof(typename Math::Element);
  tiled.b_order.packed &= p.tensors[B].element_size() == sizeof(typename Math::Element);
  tiled.c_order.packed &= !output.atomic;
  job.launch(tiled_kernel<Math>, tiled,
             c.groups.count * tiled.row_tiles * tiled.column_tiles * output.splits, TILE_THREADS,
             buffer_bytes<Math>(output.split_terms));
}
