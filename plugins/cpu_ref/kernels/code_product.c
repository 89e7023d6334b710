/* A few rows times weights of eight or four bits, which are read where they lie. Such a product is
 * as fast as its weights can be decoded. */
#include <opmatch/elements.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/blocks.h"

enum { MOST_ROWS = 8, STRIP = 16 };

typedef struct {
  placed b;
  int64_t rows, terms, columns;
  int64_t codes, block;  /* in a lane, and in a vector */
  int64_t groups, group; /* along the terms */
  bool along_terms;      /* the codes are packed that way, and else along the columns */
  int64_t grid_strides[2];
  float *a, *sums, *scales, *zeros;
} product;

static int64_t groups_of(const job *j, const char *name) {
  return tensor_named(j, name) ? tensor_named(j, name)->dims[0] : 1;
}

/* As floats, with one for each group of each column. */
static float *spread_grid(job *j, const product *p, const char *name) {
  if (!tensor_named(j, name))
    return NULL;
  om_tensor all = {.dtype = OM_F32,
                   .rank = 2,
                   .dims = {p->groups, p->columns},
                   .strides = {p->grid_strides[0], p->grid_strides[1]}};
  if (!p->along_terms && tensor_named(j, name)->dtype == OM_F32 &&
      om_is_dense(tensor_named(j, name), OM_NCHW) &&
      om_element_count(tensor_named(j, name)) == om_element_count(&all))
    return data_named(j, name);
  int64_t count =
      p->along_terms ? p->columns * p->grid_strides[1] + vectors->lanes : p->groups * p->columns;
  float *floats = take_piece(&j->workspace, count, sizeof(float));
  if (floats && p->along_terms && p->terms % p->block)
    memset(floats, 0, count * sizeof(float));
  map m = {0};
  add_operand(&m.o, &all, OM_WRITE, floats);
  NAME_OPERANDS(&m.o, j, name);
  cut_into_blocks(&m.o, tensor_named(j, name));
  run_map(j, &m);
  return floats;
}

static code_lines lines_from(const product *p, int64_t term, int64_t column, int64_t count,
                             int64_t length) {
  const om_tensor *b = p->b.shape;
  int bits = om_format_of(b->dtype)->bits;
  return (code_lines){b->dtype,
                      (const uint8_t *)p->b.data +
                          (term * b->strides[0] + column * b->strides[1]) * bits / 8,
                      count, b->strides[p->along_terms] * bits / 8, length};
}

static inline __attribute__((always_inline)) void weave_as(int64_t codes, bool back,
                                                           const product *p, float *restrict to,
                                                           const float *restrict from,
                                                           int64_t count) {
  int64_t lanes = p->block / codes;
  for (int64_t first = 0; first < count; first += p->block)
    for (int64_t lane = 0; lane < lanes; lane++)
#pragma GCC unroll 8
      for (int64_t place = 0; place < codes; place++) {
        int64_t plain = first + lane * codes + place, woven = first + place * lanes + lane;
        to[back ? plain : woven] = from[back ? woven : plain];
      }
}

/* For whole blocks. */
VECTORIZED static void weave(const product *p, bool back, float *to, const float *from,
                             int64_t count) {
  if (p->codes == 8)
    back ? weave_as(8, true, p, to, from, count) : weave_as(8, false, p, to, from, count);
  else
    back ? weave_as(4, true, p, to, from, count) : weave_as(4, false, p, to, from, count);
}

/* Each thread has room for each row woven, and for the sums of its lanes. */
static void dot_columns(const product *p, int64_t first, int64_t end, float *room) {
  int64_t padded = round_up(p->terms, p->block), lanes = vectors->lanes;
  float *lane_sums = room + p->rows * padded;
  for (int64_t row = 0; row < p->rows; row++)
    weave(p, false, room + row * padded, p->a + row * padded, padded);
  for (int64_t block = 0; p->zeros && block < p->rows * padded / p->block; block++)
    vectors->join_rows(lane_sums + block * lanes, room + block * p->block, lanes, p->codes, lanes,
                       0);
  for (int64_t column = first; column < end; column += STRIP) {
    code_lines lines = lines_from(p, 0, column, smaller(STRIP, end - column), p->terms);
    int64_t at = column * p->grid_strides[1];
    code_groups groups = {p->scales ? p->scales + at : NULL, p->zeros ? p->zeros + at : NULL,
                          p->grid_strides[1], p->groups > 1 ? p->group : padded};
    for (int64_t row = 0; row < p->rows; row++)
      vectors->dot_codes(p->sums + row * p->columns + column, &lines, &groups, room + row * padded,
                         lane_sums + row * padded / p->codes);
  }
}

/* Each thread has room for one group's sums, woven and plain. */
VECTORIZED static void add_rows(const product *p, int64_t first, int64_t end, float *room) {
  int64_t count = end - first, padded = round_up(count, p->block);
  float *plain = room + padded;
  for (int64_t row = 0; row < p->rows; row++)
    memset(p->sums + row * p->columns + first, 0, count * sizeof(float));
  for (int64_t group = 0; group < p->groups; group++)
    for (int64_t row = 0; row < p->rows; row++) {
      const float *a = p->a + row * round_up(p->terms, p->block) + group * p->group;
      const float *scales = p->scales ? p->scales + group * p->columns + first : NULL,
                  *zeros = p->zeros ? p->zeros + group * p->columns + first : NULL;
      float *sums = p->sums + row * p->columns + first, of_a = vectors->sum(a, p->group);
      memset(room, 0, padded * sizeof(float));
      vectors->add_codes(
          room, (code_lines[]){lines_from(p, group * p->group, first, p->group, count)}, a);
      weave(p, true, plain, room, padded);
#pragma omp simd
      for (int64_t i = 0; i < count; i++)
        sums[i] += (plain[i] - (zeros ? zeros[i] * of_a : 0)) * (scales ? scales[i] : 1);
    }
}

VECTORIZED static void finish(const turn *t) {
  float *c = t->at[0];
  const float *sums = t->at[1], *bias = t->at[2], alpha = ((const float *)t->constants)[0],
              beta = ((const float *)t->constants)[1];
  EACH (i, t)
    c[i] = alpha * sums[i] + (bias ? bias[i] : 0) + (beta != 0 ? beta * c[i] : 0);
}

static bool plan_product(const job *j, product *p) {
  const om_tensor *a = tensor_named(j, "a"), *b = tensor_named(j, "b");
  if (!om_is_small(b->dtype) || b->rank > 2 || tensor_named(j, "c")->dtype == OM_I32)
    return false;
  *p = (product){placed_named(j, "b"),
                 om_element_count(a) / b->dims[0],
                 b->dims[0],
                 b->dims[1],
                 .codes = 32 / om_format_of(b->dtype)->bits,
                 .groups = larger(groups_of(j, "b_scale"), groups_of(j, "b_zero")),
                 .along_terms = b->strides[0] == 1 && b->dims[0] > 1};
  p->block = p->codes * vectors->lanes, p->group = p->terms / p->groups;
  p->grid_strides[0] = p->along_terms ? 1 : p->columns;
  p->grid_strides[1] =
      p->along_terms ? divide_up(round_up(p->terms, p->block), p->groups > 1 ? p->group : INT32_MAX)
                     : 1;
  bool lanes_fit = p->groups == 1 || p->group % p->block == 0 ||
                   (p->group % p->codes == 0 && p->block % p->group == 0);
  return p->rows <= MOST_ROWS && p->terms <= OM_LONGEST_CHAIN &&
         p->groups % groups_of(j, "b_scale") == 0 && p->groups % groups_of(j, "b_zero") == 0 &&
         (p->along_terms ? lanes_fit : b->strides[1] == 1);
}

/* Dense rows of floats, padded with zeros to whole blocks. */
static bool decode_rows(job *j, product *p) {
  int64_t padded = round_up(p->terms, p->block);
  om_tensor rows = *tensor_named(j, "a");
  rows.dims[rows.rank - 1] = padded;
  rows = dense_like(rows, OM_F32);
  rows.dims[rows.rank - 1] = p->terms;
  p->a = take_piece(&j->workspace, p->rows * padded, sizeof(float));
  for (int64_t row = 0; p->a && row < p->rows; row++)
    memset(p->a + row * padded + p->terms, 0, (padded - p->terms) * sizeof(float));
  return decode_factor(j, (placed){&rows, p->a}, "a");
}

bool multiply_codes(job *j) {
  product p;
  if (!plan_product(j, &p) || !decode_rows(j, &p))
    return false;
  p.scales = spread_grid(j, &p, "b_scale");
  p.zeros = spread_grid(j, &p, "b_zero");
  p.sums = take_piece(&j->workspace, p.rows * p.columns, sizeof(float));
  int threads = threads_for(p.terms * p.columns / 8, j->threads);
  int64_t unit = p.along_terms ? STRIP : p.block, units = divide_up(p.columns, unit);
  int64_t room =
      2 * (p.along_terms ? p.rows * round_up(p.terms, p.block) : divide_up(units, threads) * unit);
  float *rooms = take_piece(&j->workspace, threads * room, sizeof(float));
#pragma omp parallel for num_threads(j->threads) if (threads > 1 && rooms)
  for (int part = 0; part < (rooms ? threads : 0); part++) {
    int64_t first = share(units, part, threads) * unit,
            end = smaller(share(units, part + 1, threads) * unit, p.columns);
    if (first < end)
      (p.along_terms ? dot_columns : add_rows)(&p, first, end, rooms + part * room);
  }
  map m = {.kernel = finish, .constants = (float[]){real_named(j, "alpha"), real_named(j, "beta")}};
  NAME_OPERANDS(&m.o, j, "c");
  add_operand(&m.o, (om_tensor[]){dense_like(*m.o.tensors, OM_F32)}, OM_READ, p.sums);
  NAME_OPERANDS(&m.o, j, "bias");
  run_map(j, &m);
  return true;
}
