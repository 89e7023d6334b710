/* A task is a block of c and a range of terms. It packs b's part of a few hundred terms, which
 * stays in the second cache, and sweeps it with six rows of a at a time, which stay in the first.
 */
#include "plugins/cpu_ref/f32/contraction.h"

#include <math.h>
#include <omp.h>

#include "plugins/cpu_ref/f32/slivers.h"

enum { BLOCK_ROWS = 1200, BLOCK_COLUMNS = 256, BLOCK_TERMS = 384, ROWS_PACKED_AT_ONCE = 48 };

/* The fewest terms in a row, in memory, that repay reading a where it lies. */
enum { SHORTEST_RUN = 48 };

enum { CYCLES_WORTH_A_THREAD = 8000 };

void nest_axis(nest *n, strided_axis axis) {
  if (axis.size != 1)
    n->at[n->count++] = axis;
}

static int64_t places_in(const nest *n) {
  int64_t places = 1;
  for (int i = 0; i < n->count; i++)
    places *= n->at[i].size;
  return places;
}

/* How many places at a time follow each other in the operand's memory. */
static int64_t run_in(const nest *n, operand of) {
  int64_t run = 1;
  for (int i = n->count - 1; i >= 0 && n->at[i].strides[of] == run; i--)
    run *= n->at[i].size;
  return run;
}

VECTORIZED static void list_offsets(const nest *n, operand of, int64_t first, int64_t count,
                                    int64_t *offsets) {
  strided_axis inner = n->count ? n->at[n->count - 1] : (strided_axis){1};
  int64_t at[4] = {0}, start = 0, place = first % inner.size;
  first /= inner.size;
  for (int i = n->count - 2; i >= 0; first /= n->at[i--].size) {
    at[i] = first % n->at[i].size;
    start += at[i] * n->at[i].strides[of];
  }
  for (int64_t done = 0, length; done < count; done += length, place = 0) {
    length = smaller(inner.size - place, count - done);
    for (int64_t j = 0; j < length; j++)
      offsets[done + j] = start + (place + j) * inner.strides[of];
    for (int i = n->count - 2; i >= 0; at[i--] = 0) {
      start += n->at[i].strides[of];
      if (++at[i] < n->at[i].size)
        break;
      start -= at[i] * n->at[i].strides[of];
    }
  }
}

static void swap_strides(strided_axis *axis) {
  int64_t of_a = axis->strides[OF_A];
  axis->strides[OF_A] = axis->strides[OF_B];
  axis->strides[OF_B] = of_a;
}

contraction with_factors_swapped(contraction c) {
  contraction swapped = c;
  swapped.rows = c.columns;
  swapped.columns = c.rows;
  swapped.data[OF_A] = c.data[OF_B];
  swapped.data[OF_B] = c.data[OF_A];
  swapped.constant = c.constant == NO_OPERAND ? NO_OPERAND : c.constant == OF_A ? OF_B : OF_A;
  swap_strides(&swapped.items);
  for (nest **n = (nest *[]){&swapped.rows, &swapped.columns, &swapped.terms, NULL}; *n; n++)
    for (int i = 0; i < (*n)->count; i++)
      swap_strides(&(*n)->at[i]);
  return swapped;
}

bool is_better_swapped(const contraction *c) {
  return run_in(&c->rows, OF_C) > run_in(&c->columns, OF_C);
}

/* How a contraction is cut into tasks. */
typedef struct {
  int64_t rows, columns, terms;
  int64_t down, across, parts; /* blocks of rows and of columns, and ranges of terms */
  int64_t run, steps_in_run;   /* terms are taken in steps, none of which crosses a run's end */
  bool reads_a_in_place;
  int threads;
  int64_t a_size, b_size; /* floats, of each thread's buffers */
} tiling;

static double cycles_of(const contraction *c, const tiling *t) {
  double rows = (double)divide_up(divide_up(t->rows, TILE_ROWS), t->down) * TILE_ROWS,
         columns = (double)divide_up(divide_up(t->columns, TILE_COLUMNS), t->across) * TILE_COLUMNS,
         terms = (double)divide_up(t->terms / t->run * t->steps_in_run, t->parts) * (double)t->run /
                 (double)t->steps_in_run;
  double moves = rows * (t->reads_a_in_place || c->constant == OF_A ? 0.3 : 0.7) +
                 columns * (c->constant == OF_B ? 0.3 : 0.7);
  double turns = (double)divide_up(c->items.size * t->down * t->across * t->parts, t->threads);
  double sums = (double)(c->items.size * t->rows * t->columns * (t->parts + 1)) / t->threads;
  return turns * terms * (rows * columns / 16 + moves) +
         (t->parts > 1 ? sums + CYCLES_WORTH_A_THREAD : 0);
}

static tiling tiling_of(const contraction *c, int threads) {
  tiling t = {places_in(&c->rows), places_in(&c->columns),         places_in(&c->terms),
              .parts = 1,          .run = run_in(&c->terms, OF_A), .threads = 1};
  t.reads_a_in_place = t.run >= smaller(SHORTEST_RUN, t.terms) && c->constant != OF_A;
  t.run = t.reads_a_in_place ? t.run : t.terms;
  t.steps_in_run = divide_up(t.run, BLOCK_TERMS);
  t.down = divide_up(t.rows, BLOCK_ROWS);
  t.across = divide_up(t.columns, BLOCK_COLUMNS);
  int64_t depth = divide_up(t.run, t.steps_in_run);
  t.a_size = t.reads_a_in_place || c->constant == OF_A
                 ? 0
                 : divide_up(smaller(t.rows, ROWS_PACKED_AT_ONCE), TILE_ROWS) *
                       sliver_pitch(TILE_ROWS, depth);
  t.b_size = c->constant == OF_B ? 0
                                 : divide_up(smaller(t.columns, BLOCK_COLUMNS), TILE_COLUMNS) *
                                       sliver_pitch(TILE_COLUMNS, depth);
  t.threads = (int)fmax(1, fmin(threads, cycles_of(c, &t) / CYCLES_WORTH_A_THREAD));
  tiling best = t, tried = t;
  double least = cycles_of(c, &t);
  for (tried.parts = 1; tried.parts <= smaller(t.threads, t.terms / t.run * t.steps_in_run);
       tried.parts++)
    for (int64_t more = 0; (more + 1) * tried.parts <= t.threads; more++) {
      tried.down = smaller(t.down + more, divide_up(t.rows, TILE_ROWS));
      int64_t others = c->items.size * tried.down * tried.parts;
      tried.across = smaller(round_up(others * t.across, t.threads) / others,
                             divide_up(t.columns, TILE_COLUMNS));
      if (cycles_of(c, &tried) < least)
        least = cycles_of(c, &tried), best = tried;
    }
  return best;
}

static int64_t partial_sums(const contraction *c, const tiling *t) {
  return t->parts > 1 ? t->parts * c->items.size * t->rows * t->columns : 0;
}

uint64_t contraction_workspace(const contraction *c, int threads) {
  tiling t = tiling_of(c, threads);
  return (t.threads * (t.a_size + t.b_size) + round_up(partial_sums(c, &t), 16)) * sizeof(float);
}

/* The constant factor is packed whole, and once if all items share it. */
typedef struct {
  const nest *lanes;
  int64_t width, pitch, slivers, copies;
} packing;

static packing packing_of(const contraction *c) {
  packing p = {&c->rows, TILE_ROWS};
  if (c->constant == OF_B)
    p = (packing){&c->columns, TILE_COLUMNS};
  p.pitch = sliver_pitch(p.width, places_in(&c->terms));
  p.slivers = divide_up(places_in(p.lanes), p.width);
  p.copies = c->items.strides[c->constant] ? c->items.size : 1;
  return p;
}

static slivers packed_from(const contraction *c, int64_t item, int64_t lane, int64_t term) {
  packing p = packing_of(c);
  return (slivers){c->packed + (item % p.copies * p.slivers + lane / p.width) * p.pitch +
                       term * p.width,
                   p.width, p.pitch};
}

uint64_t contraction_packed(const contraction *c) {
  if (c->constant == NO_OPERAND)
    return 0;
  packing p = packing_of(c);
  return p.copies * p.slivers * p.pitch * sizeof(float);
}

static float *data_of(const contraction *c, operand of, int64_t item) {
  return c->data[of] ? c->data[of] + item * c->items.strides[of] : NULL;
}

void pack_contraction(const contraction *c, int threads) {
  enum { LANES = 2 * TILE_ROWS * TILE_COLUMNS };
  if (c->constant == NO_OPERAND)
    return;
  packing p = packing_of(c);
  int64_t all_lanes = places_in(p.lanes), all_terms = places_in(&c->terms);
#pragma omp parallel for collapse(2) num_threads(threads)
  for (int64_t item = 0; item < p.copies; item++)
    for (int64_t lane = 0; lane < all_lanes; lane += LANES) {
      int64_t lanes[LANES], terms[MOST_TERMS];
      scattered from = {data_of(c, c->constant, item), lanes, terms,
                        smaller(LANES, all_lanes - lane)};
      list_offsets(p.lanes, c->constant, lane, from.lane_count, lanes);
      for (int64_t term = 0; term < all_terms; term += MOST_TERMS) {
        from.term_count = smaller(MOST_TERMS, all_terms - term);
        list_offsets(&c->terms, c->constant, term, from.term_count, terms);
        pack_slivers(&from, packed_from(c, item, lane, term));
      }
    }
}

/* A block of c, with each operand's offsets for its rows and its columns. */
typedef struct {
  int64_t first_row, first_column, row_count, column_count;
  int64_t rows[OPERANDS][BLOCK_ROWS], columns[OPERANDS][BLOCK_COLUMNS];
  bool is_vector[BLOCK_COLUMNS / EIGHT]; /* those eight columns follow each other in c */
  float *c;
  const float *bias; /* NULL unless it is still to be added */
  float row_bias[BLOCK_ROWS], column_bias[BLOCK_COLUMNS];
  float alpha, beta;
} block;

AVX2 static void store_one_by_one(const block *b, float *row, int64_t column, __m256 values) {
  const int64_t *places = b->columns[OF_C] + column;
  int64_t count = smaller(EIGHT, b->column_count - column);
  float each[EIGHT], beta = b->beta;
  _mm256_storeu_ps(each, values);
  if (beta == 0)
    for (int64_t j = 0; j < count; j++)
      row[places[j]] = each[j];
  else
    for (int64_t j = 0; j < count; j++)
      row[places[j]] = beta * row[places[j]] + each[j];
}

AVX2_INLINE void store_half(const block *b, int64_t row, int64_t column, const __m256 *sums,
                            int rows) {
  __m256 alpha = _mm256_set1_ps(b->alpha), beta = _mm256_set1_ps(b->beta), values[TILE_ROWS];
  UNROLLED for (int r = 0; r < rows; r++) values[r] = sums[2 * r] * alpha;
  if (b->bias)
    UNROLLED for (int r = 0; r < rows; r++) values[r] +=
        _mm256_loadu_ps(b->column_bias + column) + b->row_bias[row + r];
  const int64_t *starts = b->rows[OF_C] + row;
  if (!b->is_vector[column / EIGHT]) {
    UNROLLED for (int r = 0; r < rows; r++)
        store_one_by_one(b, b->c + starts[r], column, values[r]);
    return;
  }
  float *c = b->c + b->columns[OF_C][column];
  if (b->beta != 0)
    UNROLLED for (int r = 0; r < rows; r++) values[r] =
        _mm256_fmadd_ps(beta, _mm256_loadu_ps(c + starts[r]), values[r]);
  UNROLLED for (int r = 0; r < rows; r++) _mm256_storeu_ps(c + starts[r], values[r]);
}

AVX2_INLINE void sweep_rows(const block *b, int64_t row, tile_factors f, int64_t pitch,
                            const float *const *next, int rows) {
  for (int64_t column = 0; column < b->column_count; column += TILE_COLUMNS, f.b += pitch) {
    const float *last =
        b->c + b->columns[OF_C][smaller(column + TILE_COLUMNS, b->column_count) - 1];
    UNROLLED for (int r = 0; r < rows; r++) {
      __builtin_prefetch(b->c + b->columns[OF_C][column] + b->rows[OF_C][row + r]);
      __builtin_prefetch(last + b->rows[OF_C][row + r]);
      if (next && 2 * column < f.depth) {
        __builtin_prefetch(next[r] + 2 * column, 0, 2);
        __builtin_prefetch(next[r] + 2 * column + TILE_COLUMNS, 0, 2);
      }
    }
    __m256 sums[TILE_ROWS][2];
    multiply_tile(&f, rows, sums);
    store_half(b, row, column, &sums[0][0], rows);
    if (column + EIGHT < b->column_count)
      store_half(b, row, column + EIGHT, &sums[0][0] + 1, rows);
  }
}

/* Meanwhile it fetches the `next` rows of a, unless that is NULL. */
AVX2 static void sweep(const block *b, int64_t row, const tile_factors *f, int64_t pitch,
                       const float *const *next) {
  WITH_CONSTANT_ROWS(smaller(TILE_ROWS, b->row_count - row), sweep_rows, b, row, *f, pitch, next);
}

/* Adds the terms from `first` to the block. */
static void take_step(const contraction *c, const tiling *t, const block *b, int64_t item,
                      int64_t first, int64_t depth, float *buffer) {
  int64_t terms[BLOCK_TERMS];
  slivers left = {buffer, TILE_ROWS, sliver_pitch(TILE_ROWS, depth)},
          right = {buffer + t->a_size, TILE_COLUMNS, sliver_pitch(TILE_COLUMNS, depth)};
  if (c->constant == OF_B) {
    right = packed_from(c, item, b->first_column, first);
  } else {
    list_offsets(&c->terms, OF_B, first, depth, terms);
    pack_slivers(
        &(scattered){data_of(c, OF_B, item), b->columns[OF_B], terms, b->column_count, depth},
        right);
  }
  list_offsets(&c->terms, OF_A, first, t->a_size ? depth : 1, terms);
  tile_factors f = {.b = right.data, t->reads_a_in_place ? 1 : TILE_ROWS, TILE_COLUMNS, depth};
  const float *a = data_of(c, OF_A, item);
  for (int64_t top = 0; top < b->row_count; top += ROWS_PACKED_AT_ONCE) {
    int64_t count = smaller(ROWS_PACKED_AT_ONCE, b->row_count - top);
    if (c->constant == OF_A)
      left = packed_from(c, item, b->first_row + top, first);
    else if (t->a_size)
      pack_slivers(&(scattered){a, b->rows[OF_A] + top, terms, count, depth}, left);
    for (int64_t row = 0; row < count; row += TILE_ROWS) {
      for (int64_t r = 0; r < smaller(TILE_ROWS, count - row); r++)
        f.a[r] = t->reads_a_in_place ? a + b->rows[OF_A][top + row + r] + terms[0]
                                     : left.data + row / TILE_ROWS * left.pitch + r;
      const float *next[TILE_ROWS];
      for (int64_t r = 0; !t->a_size && r < TILE_ROWS; r++)
        next[r] =
            t->reads_a_in_place
                ? a + b->rows[OF_A][smaller(top + row + TILE_ROWS + r, b->row_count - 1)] + terms[0]
                : f.a[0] + left.pitch + r * depth;
      sweep(b, top + row, &f, right.pitch, t->a_size ? NULL : next);
    }
  }
}

static void note_vectors(block *b) {
  for (int64_t first = 0; first < b->column_count; first += EIGHT) {
    bool follows = first + EIGHT <= b->column_count;
    for (int64_t j = first + 1; follows && j < first + EIGHT; j++)
      follows = b->columns[OF_C][j] == b->columns[OF_C][j - 1] + 1;
    b->is_vector[first / EIGHT] = follows;
  }
}

/* The bias runs along either the rows or the columns. */
static void note_bias(const contraction *c, block *b) {
  bool along_rows = c->rows.count && c->rows.at[0].strides[OF_BIAS];
  list_offsets(&c->rows, OF_BIAS, b->first_row, b->row_count, b->rows[OF_BIAS]);
  list_offsets(&c->columns, OF_BIAS, b->first_column, b->column_count, b->columns[OF_BIAS]);
  for (int64_t i = 0; i < b->row_count; i++)
    b->row_bias[i] = along_rows ? b->bias[b->rows[OF_BIAS][i]] : 0;
  for (int64_t j = 0; j < round_up(b->column_count, EIGHT); j++)
    b->column_bias[j] = along_rows || j >= b->column_count ? 0 : b->bias[b->columns[OF_BIAS][j]];
}

/* Where block `index` of `blocks` starts, among so many lanes. */
static int64_t border(int64_t lanes, int64_t width, int64_t index, int64_t blocks) {
  return smaller(share(divide_up(lanes, width), index, blocks) * width, lanes);
}

static int64_t first_term(const tiling *t, int64_t step) {
  return step / t->steps_in_run * t->run + share(t->run, step % t->steps_in_run, t->steps_in_run);
}

static void run_task(const contraction *c, const tiling *t, int64_t task, float *buffer,
                     float *partials) {
  int64_t down = task % t->down, across = task / t->down % t->across,
          slab = task / t->down / t->across, item = slab / t->parts, part = slab % t->parts;
  block b;
  b.first_row = border(t->rows, TILE_ROWS, down, t->down);
  b.row_count = border(t->rows, TILE_ROWS, down + 1, t->down) - b.first_row;
  b.first_column = border(t->columns, TILE_COLUMNS, across, t->across);
  b.column_count = border(t->columns, TILE_COLUMNS, across + 1, t->across) - b.first_column;
  list_offsets(&c->rows, OF_A, b.first_row, b.row_count, b.rows[OF_A]);
  list_offsets(&c->columns, OF_B, b.first_column, b.column_count, b.columns[OF_B]);
  const nest dense_rows = {1, {{t->rows, {[OF_C] = t->columns}}}},
             dense_columns = {1, {{t->columns, {[OF_C] = 1}}}};
  bool apart = t->parts > 1;
  list_offsets(apart ? &dense_rows : &c->rows, OF_C, b.first_row, b.row_count, b.rows[OF_C]);
  list_offsets(apart ? &dense_columns : &c->columns, OF_C, b.first_column, b.column_count,
               b.columns[OF_C]);
  note_vectors(&b);
  b.c = apart ? partials + slab * t->rows * t->columns : data_of(c, OF_C, item);
  b.alpha = c->alpha;
  b.beta = apart ? 0 : c->beta;
  b.bias = part == 0 ? data_of(c, OF_BIAS, item) : NULL;
  if (b.bias)
    note_bias(c, &b);
  int64_t steps = t->terms / t->run * t->steps_in_run;
  for (int64_t step = share(steps, part, t->parts); step < share(steps, part + 1, t->parts);
       step++) {
    int64_t first = first_term(t, step);
    take_step(c, t, &b, item, first, first_term(t, step + 1) - first, buffer);
    b.beta = 1;
    b.bias = NULL;
  }
}

/* In a fixed order, so that every run gives the same bits. */
VECTORIZED static void add_up_row(const contraction *c, const tiling *t, const float *partials,
                                  int64_t item, int64_t row) {
  int64_t start = 0, places[BLOCK_COLUMNS];
  list_offsets(&c->rows, OF_C, row, 1, &start);
  float *to = data_of(c, OF_C, item) + start;
  for (int64_t first = 0; first < t->columns; first += BLOCK_COLUMNS) {
    int64_t count = smaller(BLOCK_COLUMNS, t->columns - first);
    float sums[BLOCK_COLUMNS] = {0};
    for (int64_t slab = item * t->parts; slab < (item + 1) * t->parts; slab++)
      for (int64_t j = 0; j < count; j++)
        sums[j] += partials[(slab * t->rows + row) * t->columns + first + j];
    list_offsets(&c->columns, OF_C, first, count, places);
    for (int64_t j = 0; j < count; j++)
      to[places[j]] = c->beta == 0 ? sums[j] : c->beta * to[places[j]] + sums[j];
  }
}

void run_contraction(const contraction *c, float *workspace, int threads) {
  tiling t = tiling_of(c, threads);
  int64_t tasks = c->items.size * t.parts * t.down * t.across, own = t.a_size + t.b_size;
  float *partials = workspace + t.threads * own;
#pragma omp parallel num_threads(t.threads)
  {
#pragma omp for schedule(guided) nowait
    for (int64_t task = 0; task < tasks; task++)
      run_task(c, &t, task, workspace + omp_get_thread_num() * own, partials);
    if (t.parts > 1) {
#pragma omp barrier
#pragma omp for nowait
      for (int64_t row = 0; row < c->items.size * t.rows; row++)
        add_up_row(c, &t, partials, row / t.rows, row % t.rows);
    }
  }
}
