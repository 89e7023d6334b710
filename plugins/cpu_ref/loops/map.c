#include "plugins/cpu_ref/loops/map.h"

#include <math.h>

static int first_summed(const operands *o) {
  for (int i = 0; i < o->count; i++)
    if (o->tensors[i].access == SUMMED)
      return i;
  return -1;
}

typedef struct {
  int threads, axis;
  int copies;    /* of the sums: one that the threads share out, or else one each */
  int64_t sums;  /* in one copy of one operand */
  int64_t bytes; /* for each thread */
} division;

static division divide(map *m, int most_threads) {
  int summed = first_summed(&m->o);
  division d = {threads_for(om_element_count(m->o.tensors), most_threads), .copies = 1,
                .sums = summed < 0 ? 0 : om_element_count(&m->o.tensors[summed]),
                .bytes = (m->scratch + 15) / 16 * 64};
  line_up(&m->o);
  const om_tensor *shape = m->o.tensors;
  d.axis = axis_to_share(&m->o, summed < 0 ? 0 : summed, d.threads);
  /* A few sums are quickly copied, and parts of short rows are slow to read. */
  if (summed >= 0 && (d.axis < 0 || (d.sums <= TILE_SIZE && (d.axis == shape->rank - 1 ||
                                                             shape->dims[d.axis] < 4 * d.threads)))) {
    d.copies = d.threads;
    d.axis = axis_to_share(&m->o, 0, d.threads);
  }
  d.threads = d.axis < 0 ? 1 : d.threads;
  d.copies = (int)smaller(d.copies, d.threads);
  return d;
}

static inline double joined(double so_far, double value, int extreme) {
  return !extreme ? so_far + value : value > so_far || isnan(value) ? value : so_far;
}

/* Several rows that go to the same sums are first joined as floats. */
VECTORIZED static void join_columns(const tile *to, const float *values, int extreme) {
  float own[TILE_SIZE], sign = extreme ? (float)extreme : 1;
  int64_t together = to->row_step ? 1 : to->rows, count = to->columns, step = to->step;
  for (int64_t row = 0; row < to->rows; row += together) {
    const float *in = values + row * count;
    for (int64_t i = 0; i < count; i++)
      own[i] = sign * in[i];
    for (in += count; in < values + (row + together) * count; in += count)
      if (extreme)
        for (int64_t i = 0; i < count; i++)
          own[i] = sign * in[i] > own[i] || isnan(in[i]) ? sign * in[i] : own[i];
      else
        for (int64_t i = 0; i < count; i++)
          own[i] += in[i];
    double *sums = (double *)to->data + to->start + row * to->row_step;
    for (int64_t i = 0; i < count; i++)
      sums[i * step] = joined(sums[i * step], own[i], extreme);
  }
}

static void join_tile(const tile *to, const float *values, int extreme) {
  if (to->step) {
    join_columns(to, values, extreme);
    return;
  }
  for (int64_t row = 0; row < to->rows; row++, values += to->columns) {
    double *sum = (double *)to->data + to->start + row * to->row_step;
    *sum = joined(*sum,
                  extreme ? vectors->largest(values, (float)extreme, to->columns)
                          : vectors->sum(values, to->columns),
                  extreme);
  }
}

static float *floats_of(const tile *t) {
  return (float *)t->data + t->start;
}

static void copy_tile(const tile *to, const tile *from, float *buffer) {
  bool to_rows = to->dtype == OM_F32 && to->step == 1,
       from_rows = from->dtype == OM_F32 && from->step == 1;
  if (to_rows) {
    vectors->load(floats_of(to), to->row_step, from);
  } else if (from_rows) {
    vectors->store(to, floats_of(from), from->row_step);
  } else {
    vectors->load(buffer, from->columns, from);
    vectors->store(to, buffer, to->columns);
  }
}

/* `sums_at` is where this thread's copy of the sums starts. */
static void run_part(const map *m, cursor *c, float *scratch, int64_t sums_at) {
  _Alignas(64) float buffers[MOST_TENSORS][TILE_SIZE + 16];
  tile tiles[MOST_TENSORS];
  const operands *o = &m->o;
  turn t = {.constants = m->constants, .scratch = scratch, .is_first = true};
  if (!m->kernel && o->tensors->access == OM_WRITE) {
    while (next_tile(c))
      copy_tile((tile[]){tile_of(c, 0)}, (tile[]){tile_of(c, 1)}, buffers[0]);
    return;
  }
  for (; next_tile(c); t.is_first = false) {
    t.count = c->rows * c->columns;
    for (int i = 0; i < o->count; i++) {
      int access = o->tensors[i].access;
      tile next = tile_of(c, i);
      bool is_held = !t.is_first && access == OM_READ && next.start == tiles[i].start &&
                     next.rows == tiles[i].rows && next.columns == tiles[i].columns;
      tiles[i] = next;
      t.at[i] = !access ? NULL : is_dense_floats(&next) ? floats_of(&next) : buffers[i];
      if (access & OM_READ && t.at[i] == buffers[i] && !is_held)
        vectors->load(buffers[i], next.columns, &next);
    }
    if (m->kernel)
      m->kernel(&t);
    for (int i = 0; i < o->count; i++)
      if (o->tensors[i].access == SUMMED) {
        tiles[i].start += sums_at;
        join_tile(&tiles[i], t.at[m->kernel ? i : 0], m->extreme);
      } else if (o->tensors[i].access & OM_WRITE && t.at[i] == buffers[i]) {
        vectors->store(&tiles[i], buffers[i], tiles[i].columns);
      }
  }
}

static bool needs_no_buffer(const map *m) {
  for (const om_tensor *t = m->o.tensors; t < m->o.tensors + m->o.count; t++)
    if (t->access && (t->dtype != OM_F32 || t->strides[t->rank - 1] != 1))
      return false;
  return !m->scratch;
}

void run_map(job *j, map *m) {
  division d = divide(m, j->threads);
  char *scratch = take_piece(&j->workspace, d.threads, d.bytes);
  int64_t spacing = (d.sums + 7) / 8 * 8;
  for (int i = 0; i < m->o.count; i++)
    if (m->o.tensors[i].access == SUMMED) {
      double *sums = m->o.data[i] = take_piece(&j->workspace, d.copies * spacing, sizeof *sums);
      for (int64_t at = 0; sums && at < d.copies * spacing; at++)
        sums[at] = m->extreme ? -INFINITY : 0;
    }
  if (is_rehearsal(j))
    return;
#pragma omp parallel for num_threads(j->threads) if (d.threads > 1)
  for (int part = 0; part < d.threads; part++) {
    cursor c = cursor_over(&m->o, d.axis, part, d.threads);
    if (c.most_rows == 1 && needs_no_buffer(m))
      c.most_columns = INT64_MAX;
    run_part(m, &c, scratch ? (float *)(scratch + part * d.bytes) : NULL, d.copies > 1 ? part * spacing : 0);
  }
  for (int i = 0; i < m->o.count; i++)
    for (int copy = 1; m->o.tensors[i].access == SUMMED && copy < d.copies; copy++) {
      double *sums = m->o.data[i];
      for (int64_t at = 0; at < d.sums; at++)
        sums[at] = joined(sums[at], sums[copy * spacing + at], m->extreme);
    }
}

void copy_tensor(job *j, const om_tensor *to, void *to_data, const om_tensor *from,
                 const void *from_data) {
  map m = {0};
  add_operand(&m.o, to, OM_WRITE, to_data);
  add_operand(&m.o, from, OM_READ, (void *)from_data);
  run_map(j, &m);
}

void clear_tensor(job *j, const om_tensor *tensor, void *data) {
  copy_tensor(j, tensor, data, &(om_tensor){.dtype = OM_F32, .rank = 1, .dims = {1}}, &(float){0});
}
