/* The second rung, for products with few columns: few channels, or one as in a depthwise layer. A
 * tile would be mostly padding there, so `a` goes straight from the cache to the sums.
 *
 * Threads run along whichever is long: the rows, or in a weight gradient the terms. Where
 * one-column groups are neighbours in memory, as in NHWC, a block takes several and threads run
 * along those. */
#include "plugins/cuda_native/compact.cuh"
#include "plugins/cuda_native/team.cuh"

namespace {

constexpr int THREADS = 128, MOST_COLUMNS = 32;
constexpr int CHUNK = 64; /* terms that a block decodes at a time */

struct Direct : Compact {
  Team team; /* the threads that share a group */
  int row_tiles, column_tiles;
};

/* What a block is to do, and for which of its groups this thread does it. */
template <int COLUMNS> struct Share {
  int first_column, row_tile, first_term, end_term;
  bool real;
  Offsets<4> corner;
  Factor a, b;

  __device__ explicit Share(const Direct &job) {
    unsigned block = blockIdx.x;
    first_column = next_digit(block, job.column_tiles) * COLUMNS;
    row_tile = next_digit(block, job.row_tiles);
    int split = next_digit(block, job.output.splits);
    first_term = job.first_term(split);
    end_term = job.first_term(split + 1);
    int64_t group = (int64_t)block * job.team.stride + job.team.number();
    real = group < job.groups.count;
    corner = job.groups(real ? group : 0);
    corner[C] += split * job.output.split_stride;
    a = job.a.advanced(corner[A]);
    b = job.b.advanced(corner[B]);
  }

  __device__ void deliver(const Direct &job, int row, float (&sums)[COLUMNS]) const {
    const Offsets<4> &steps = job.column_strides;
    if (real && row < job.rows.count)
      job.output.deliver(sums, job.columns - first_column,
                         corner[C] + job.rows(row)[C] + first_column * steps[C], steps[C],
                         corner[BIAS] + first_column * steps[BIAS], steps[BIAS]);
  }
};

/* A thread has ROWS rows. The block keeps a chunk of `b` in shared memory. */
template <class T, int ROWS, int COLUMNS>
__global__ void __launch_bounds__(THREADS, 4)
    along_rows_kernel(const __grid_constant__ Direct job) {
  SHARED(Half, a_terms, CHUNK);
  SHARED(Half, b_terms, CHUNK);
  SHARED(float, weights, CHUNK *(COLUMNS == 1 ? WARP : COLUMNS));
  const Share<COLUMNS> share(job);
  int member = job.team.member(), first_row = share.row_tile * ROWS * job.team.size + member;
  int pitch = COLUMNS == 1 ? job.team.stride : COLUMNS;
  float *own = weights + (COLUMNS == 1 ? job.team.number() : 0), sums[ROWS][COLUMNS] = {};
  Half rows[ROWS];
#pragma unroll
  for (int r = 0; r < ROWS; r++)
    rows[r] = job.row(first_row + r * job.team.size);

  for (int first = share.first_term; first < share.end_term; first += CHUNK) {
    int count = (int)least(CHUNK, share.end_term - first), t = (int)threadIdx.x;
    __syncthreads();
    if (t < count)
      job.term(first + t, share.end_term, a_terms[t], b_terms[t]);
    __syncthreads();
    for (int i = member; i < count * COLUMNS; i += job.team.size)
      own[i / COLUMNS * pitch + i % COLUMNS] = share.b.template load<T>(
          job.column(share.first_column + i % COLUMNS), b_terms[i / COLUMNS]);
    __syncthreads();
#pragma unroll 4
    for (int term = 0; term < count; term++)
#pragma unroll
      for (int r = 0; r < ROWS; r++) {
        float x = share.a.template load<T>(rows[r], a_terms[term]);
#pragma unroll
        for (int c = 0; c < COLUMNS; c++)
          sums[r][c] += x * own[term * pitch + c];
      }
  }
#pragma unroll
  for (int r = 0; r < ROWS; r++)
    share.deliver(job, first_row + r * job.team.size, sums[r]);
}

template <int COUNT> struct Sums {
  float of[COUNT];

  __device__ static Sums add(Sums left, const Sums &right) {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      left.of[i] += right.of[i];
    return left;
  }
};

/* Each thread of a team has a whole small tile, over its own terms. */
template <class T, int ROWS, int COLUMNS>
__global__ void __launch_bounds__(THREADS, 3)
    along_terms_kernel(const __grid_constant__ Direct job) {
  SHARED(Half, rows, ROWS);
  const Share<COLUMNS> share(job);
  if (threadIdx.x < ROWS)
    rows[threadIdx.x] = job.row(share.row_tile * ROWS + (int)threadIdx.x);
  __syncthreads();

  Sums<COLUMNS> sums[ROWS] = {};
#pragma unroll 1
  for (int term = share.first_term + job.team.member(); term < share.end_term;
       term += job.team.size) {
    Half in_a, in_b;
    job.term(term, share.end_term, in_a, in_b);
    float y[COLUMNS];
#pragma unroll
    for (int c = 0; c < COLUMNS; c++)
      y[c] = share.b.template load<T>(job.column(share.first_column + c), in_b);
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      float x = share.a.template load<T>(rows[r], in_a);
#pragma unroll
      for (int c = 0; c < COLUMNS; c++)
        sums[r].of[c] += x * y[c];
    }
  }
  /* Each member then delivers one row. */
  Sums<COLUMNS> own = {};
#pragma unroll
  for (int r = 0; r < ROWS; r++) {
    Sums<COLUMNS> total = combine<THREADS>(
        sums[r], job.team, [](auto left, auto right) { return Sums<COLUMNS>::add(left, right); });
    own = r == job.team.member() ? total : own;
  }
  if (job.team.member() < ROWS)
    share.deliver(job, share.row_tile * ROWS + job.team.member(), own.of);
}

struct Variant {
  void (*wide)(Direct), (*half)(Direct);
  int rows, columns;
};

template <int ROWS, int COLUMNS>
constexpr Variant ALONG_ROWS = {along_rows_kernel<unsigned, ROWS, COLUMNS>,
                                along_rows_kernel<unsigned short, ROWS, COLUMNS>, ROWS, COLUMNS};

template <int ROWS, int COLUMNS>
constexpr Variant ALONG_TERMS = {along_terms_kernel<unsigned, ROWS, COLUMNS>,
                                 along_terms_kernel<unsigned short, ROWS, COLUMNS>, ROWS, COLUMNS};

struct Scheme {
  Variant variant;
  Team team;
  int row_tiles, column_tiles;
  Division division;
};

Scheme scheme_for(const Job &job, const Product &p) {
  bool along_terms = om_is_op(job.problem, "conv.wgrad"), single = p.columns.count == 1;
  Variant variant = along_terms            ? (single ? ALONG_TERMS<9, 1> : ALONG_TERMS<8, 8>)
                    : single               ? ALONG_ROWS<4, 1>
                    : p.columns.count <= 8 ? ALONG_ROWS<2, 8>
                                           : ALONG_ROWS<2, 16>;
  /* Along the terms, a team needs a member for each row. */
  int groups = single && p.groups.axes[0].strides[A] == 1
                   ? power_of_two(p.groups.count, along_terms ? 8 : WARP)
                   : 1;
  Scheme s = {variant, {groups, THREADS / groups}};
  s.row_tiles = (int)divide_up(p.rows.count, variant.rows * (along_terms ? 1 : s.team.size));
  s.column_tiles = (int)divide_up(p.columns.count, variant.columns);
  int64_t blocks = divide_up(p.groups.count, groups) * s.row_tiles * s.column_tiles;
  s.division = along_terms ? Division{blocks, 4, s.team.size, 4 * s.team.size}
                           : Division{blocks, 2, CHUNK, 2 * CHUNK};
  return s;
}

Division divide(Job &job, const Product &product) {
  job.require(product.columns.count <= MOST_COLUMNS &&
              product.tensors[A].element_size() == product.tensors[B].element_size());
  compact(job, product, {});
  return scheme_for(job, product).division;
}

void launch(Job &job, const Product &product, const Output &output) {
  Scheme s = scheme_for(job, product);
  job.launch(product.tensors[A].dtype == OM_F32 ? s.variant.wide : s.variant.half,
             {compact(job, product, output), s.team, s.row_tiles, s.column_tiles},
             s.division.blocks * output.splits, THREADS);
}

} // namespace

const ProductKernel direct_product = {divide, launch};
