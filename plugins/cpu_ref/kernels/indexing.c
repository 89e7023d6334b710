/* Gathering and scattering by index, along an axis or within each plane. */
#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/map.h"

/* The tensor of the indices' shape, those, and the one that they point into. */
enum { VALUES, INDICES, INDEXED };

/* So many indices in a row go to one thread. */
enum { NEIGHBOURS = 16 };

typedef struct {
  operands o;
  int64_t step; /* in the indexed tensor, from one index to the next */
} pointers;

/* False if no one step leads through a plane. */
static bool point_into(pointers *p, const job *j, const char *values, om_tensor indexed,
                       void *data) {
  bool by_plane = !om_integers(j->problem, "axis");
  int first = by_plane ? 2 : (int)om_integer(j->problem, "axis"),
      end = by_plane ? indexed.rank : first + 1;
  bool merges = merge_axes(indexed.dims + first, indexed.strides + first, end - first, &p->step);
  for (int axis = first; axis < end; axis++)
    indexed.dims[axis] = 1;
  p->o.count = 0;
  NAME_OPERANDS(&p->o, j, values, "indices");
  add_operand(&p->o, &indexed, OM_READ, data);
  line_up(&p->o);
  return merges;
}

typedef void row_function(const pointers *p, const tile *row, const int64_t *indices,
                          int64_t index_step, tile indexed);

/* Threads share an axis along which this operand's elements all differ. Where whole rows go by one
 * index, as in an embedding's gradient, they share the indices instead, so as not to cut rows. */
static void for_each_row(const job *j, const pointers *p, int written, row_function *visit) {
  int threads = threads_for(om_element_count(p->o.tensors), j->threads);
  int axis = axis_to_share(&p->o, written, threads), last = p->o.tensors->rank - 1;
  bool by_index = written == INDEXED && axis == last && !p->o.tensors[INDICES].strides[last];
  threads = axis < 0 ? 1 : threads;
#pragma omp parallel for num_threads(j->threads) if (threads > 1)
  for (int part = 0; part < threads; part++)
    for (cursor c = cursor_over(&p->o, by_index ? -1 : axis, part, threads); next_tile(&c);) {
      tile values = tile_of(&c, VALUES), indices = tile_of(&c, INDICES),
           indexed = tile_of(&c, INDEXED);
      values.rows = indexed.rows = 1;
      for (int64_t row = 0; row < c.rows; row++) {
        const int64_t *at = (const int64_t *)indices.data + indices.start + row * indices.row_step;
        if (!by_index || *at / NEIGHBOURS % threads == part)
          visit(p, &values, at, indices.step, indexed);
        values.start += values.row_step, indexed.start += indexed.row_step;
      }
    }
}

static bool is_run_of_floats(const tile *row) {
  return row->dtype == OM_F32 && row->step == 1;
}

#define PICK(type, to)                                                                             \
  for (int64_t i = 0; i < row->columns; i++)                                                       \
  ((type *)(to))[i] =                                                                              \
      ((const type *)from.data)[from.start + i * from.step + indices[i * index_step] * p->step]

VECTORIZED static void gather_row(const pointers *p, const tile *row, const int64_t *indices,
                                  int64_t index_step, tile from) {
  float own[TILE_SIZE], *to = is_run_of_floats(row) ? (float *)row->data + row->start : own;
  uint16_t picked[TILE_SIZE];
  if (index_step == 0) { /* as in an embedding */
    from.start += *indices * p->step;
    vectors->load(to, 0, &from);
  } else if (from.dtype == OM_F32) {
    PICK(float, to);
  } else {
    PICK(uint16_t, picked);
    vectors->load(to, 0, &(tile){from.dtype, picked, 0, 1, row->columns, 0, 1});
  }
  if (to == own)
    vectors->store(row, own, 0);
}

/* Gives a dense copy's shape and memory, which are not filled. */
static void *make_room(job *j, om_tensor *tensor) {
  *tensor = dense_like(*tensor, OM_F32);
  return take_piece(&j->workspace, om_element_count(tensor), sizeof(float));
}

bool gather(job *j) {
  bool is_backward = tensor_named(j, "dy");
  const char *from = is_backward ? "dy" : "x", *to = is_backward ? "dx" : "y";
  om_tensor source = *tensor_named(j, from);
  pointers p;
  if (!point_into(&p, j, to, source, data_named(j, from))) {
    void *copy = make_room(j, &source);
    copy_tensor(j, &source, copy, tensor_named(j, from), data_named(j, from));
    point_into(&p, j, to, source, copy);
  }
  if (!is_rehearsal(j))
    for_each_row(j, &p, VALUES, gather_row);
  return true;
}

VECTORIZED static void scatter_row(const pointers *p, const tile *row, const int64_t *indices,
                                   int64_t index_step, tile to) {
  float own[TILE_SIZE], *sums = (float *)to.data + to.start;
  const float *values = is_run_of_floats(row) ? (float *)row->data + row->start : own;
  int64_t count = row->columns, step = p->step;
  if (values == own)
    vectors->load(own, 0, row);
  if (index_step == 0 && to.step == 1)
    for (int64_t i = 0, start = *indices * step; i < count; i++)
      sums[start + i] += values[i];
  else
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
      sums[i * to.step + indices[i * index_step] * step] += values[i];
}

bool scatter(job *j) {
  bool is_backward = tensor_named(j, "dy");
  const char *from = is_backward ? "dy" : "x", *to = is_backward ? "dx" : "y";
  const om_tensor *result = tensor_named(j, to);
  om_tensor sums = *result;
  void *data = data_named(j, to);
  pointers p;
  bool in_place = sums.dtype == OM_F32 && point_into(&p, j, from, sums, data);
  if (!in_place) {
    data = make_room(j, &sums);
    point_into(&p, j, from, sums, data);
  }
  if (!(result->access & OM_READ))
    clear_tensor(j, &sums, data);
  else if (!in_place)
    copy_tensor(j, &sums, data, result, data_named(j, to));
  if (!is_rehearsal(j))
    for_each_row(j, &p, INDEXED, scatter_row);
  if (!in_place)
    copy_tensor(j, result, data_named(j, to), &sums, data);
  if (result->access & OM_READ)
    j->longest_sum = 1 + tensor_named(j, from)->dims[om_integer(j->problem, "axis")];
  return true;
}
