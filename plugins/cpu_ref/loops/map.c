#include "plugins/cpu_ref/loops/map.h"

#include <math.h>
#include <opmatch/elements.h>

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

/* A tile's rows should go to the same sums, if its columns do not. */
static void stack_terms(operands *o, int summed) {
  const om_tensor *sums = &o->tensors[summed];
  int last = sums->rank - 1, axis = last - 1;
  while (axis >= 0 && (sums->strides[axis] || sums->dims[axis] == 1))
    axis--;
  for (int i = 0; axis >= 0 && sums->strides[last] && i < o->count; i++)
    move_axis(&o->tensors[i], axis, last - 1);
}

/* Whether two threads' parts of an output of four bits could meet within a byte. */
static bool may_share_bytes(const om_tensor *t) {
  int last = t->rank - 1;
  bool odd = t->strides[last] != 1 || t->dims[last] % 2;
  return t->access == OM_WRITE && om_format_of(t->dtype)->bits < 8 && odd;
}

static division divide(map *m, int most_threads) {
  int summed = first_summed(&m->o);
  division d = {threads_for(om_element_count(m->o.tensors), most_threads), .copies = 1,
                .sums = summed < 0 ? 0 : om_element_count(&m->o.tensors[summed]),
                .bytes = (m->scratch + 15) / 16 * 64};
  line_up(&m->o);
  if (summed >= 0)
    stack_terms(&m->o, summed);
  const om_tensor *shape = m->o.tensors;
  d.threads = may_share_bytes(shape) ? 1 : d.threads;
  d.axis = axis_to_share(&m->o, summed < 0 ? 0 : summed, d.threads);
  /* A few sums are quickly copied, and parts of short rows are slow to read. */
  if (summed >= 0 &&
      (d.axis < 0 || (d.sums <= TILE_SIZE &&
                      (d.axis == shape->rank - 1 || shape->dims[d.axis] < 4 * d.threads)))) {
    d.copies = d.threads;
    d.axis = axis_to_share(&m->o, 0, d.threads);
  }
  d.threads = d.axis < 0 ? 1 : d.threads;
  d.copies = (int)smaller(d.copies, d.threads);
  return d;
}

static inline double joined(double so_far, double value, int extreme) {
  return !extreme ? so_far + value : (value > so_far) | isnan(value) ? value : so_far;
}

/* Several rows that go to the same sums are first joined as floats. */
VECTORIZED static void join_columns(const tile *to, const float *values, int64_t pitch,
                                    int extreme) {
  float own[TILE_SIZE];
  int64_t together = to->row_step ? 1 : to->rows, count = to->columns, step = to->step;
  for (int64_t row = 0; row < to->rows; row += together) {
    vectors->join_rows(own, values + row * pitch, pitch, together, count, extreme);
    double *sums = (double *)to->data + to->start + row * to->row_step;
    if (extreme)
      for (int64_t i = 0; i < count; i++)
        sums[i * step] = joined(sums[i * step], own[i], 1);
    else
      for (int64_t i = 0; i < count; i++)
        sums[i * step] += own[i];
  }
}

static void join_tile(const tile *to, const float *values, int64_t pitch, int extreme) {
  if (to->step) {
    join_columns(to, values, pitch, extreme);
    return;
  }
  for (int64_t row = 0; row < to->rows; row++, values += pitch) {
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

static void copy_part(cursor *c) {
  _Alignas(64) float buffer[TILE_SIZE];
  while (next_tile(c))
    copy_tile((tile[]){tile_of(c, 0)}, (tile[]){tile_of(c, 1)}, buffer);
}

/* Rows of floats need no buffer, so their tiles can be tall. */
static void sum_part(const map *m, cursor *c, int64_t sums_at) {
  enum { TALL = 32 };
  const om_tensor *x = m->o.tensors;
  _Alignas(64) float buffer[TILE_SIZE];
  bool in_place = x->dtype == OM_F32 && x->strides[x->rank - 1] == 1;
  c->most_rows = in_place ? larger(c->most_rows, TALL) : c->most_rows;
  c->most_rows =
      x->dims[x->rank - 1] > TILE_SIZE && !m->o.tensors[1].strides[x->rank - 1] ? 1 : c->most_rows;
  while (next_tile(c)) {
    tile values = tile_of(c, 0), sums = tile_of(c, 1);
    sums.start += sums_at;
    if (!in_place)
      vectors->load(buffer, values.columns, &values);
    join_tile(&sums, in_place ? floats_of(&values) : buffer,
              in_place ? values.row_step : values.columns, m->extreme);
  }
}

/* `sums_at` is where this thread's copy of the sums starts. */
static void run_part(const map *m, cursor *c, float *scratch, int64_t sums_at) {
  _Alignas(64) float buffers[MOST_TENSORS][TILE_SIZE + 16];
  tile tiles[MOST_TENSORS];
  const operands *o = &m->o;
  turn t = {.constants = m->constants, .scratch = scratch, .is_first = true, .tiles = tiles};
  for (; next_tile(c); t.is_first = false) {
    t.count = c->rows * c->columns;
    for (int i = 0; i < o->count; i++) {
      int access = o->tensors[i].access;
      if (!access)
        continue;
      tile next = tile_of(c, i);
      bool is_held = !t.is_first && access == OM_READ && next.start == tiles[i].start &&
                     next.rows == tiles[i].rows && next.columns == tiles[i].columns;
      tiles[i] = next;
      t.at[i] = access == UNMOVED || is_dense_floats(&next) ? floats_of(&next) : buffers[i];
      if (access & OM_READ && t.at[i] == buffers[i] && !is_held)
        vectors->load(buffers[i], next.columns, &next);
    }
    m->kernel(&t);
    for (int i = 0; i < o->count; i++)
      if (o->tensors[i].access == SUMMED) {
        tiles[i].start += sums_at;
        join_tile(&tiles[i], buffers[i], c->columns, m->extreme);
      } else if (o->tensors[i].access & OM_WRITE && t.at[i] == buffers[i]) {
        vectors->store(&tiles[i], buffers[i], c->columns);
      }
  }
}

/* Whether a tile of several rows needs no more copying than a tile of one. */
static bool has_rows_in_a_run(const operands *o) {
  for (const om_tensor *t = o->tensors; t < o->tensors + o->count; t++)
    if (t->access & (OM_READ | OM_WRITE) && t->dtype == OM_F32 && t->strides[t->rank - 1] == 1 &&
        t->strides[t->rank - 2] != t->dims[t->rank - 1])
      return false;
  return true;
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
    int64_t sums_at = d.copies > 1 ? part * spacing : 0;
    if (c.most_rows == 1 && has_rows_in_a_run(&m->o) && d.axis < m->o.tensors->rank - 1)
      c.most_rows = TILE_SIZE / c.most_columns;
    if (m->kernel)
      run_part(m, &c, scratch ? (float *)(scratch + part * d.bytes) : NULL, sums_at);
    else if (d.sums)
      sum_part(m, &c, sums_at);
    else
      copy_part(&c);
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
