#include "plugins/cpu_ref/loops/lines.h"

/* Lines that are transposed together, and that are summed as floats. */
enum { GROUP = 16, SUMMED_TOGETHER = 1024 };

typedef struct {
  operands across;
  om_tensor along[MOST_TENSORS];
  int64_t lengths[MOST_TENSORS];
  int64_t group; /* of lines that are loaded together */
  int threads, axis;
  bool abreast;
} layout;

static void split_axes(const lines *l, layout *to) {
  int rank = l->o.tensors->rank;
  to->across.count = 0;
  for (int i = 0; i < l->o.count; i++) {
    om_tensor across = l->o.tensors[i], *along = &to->along[i];
    while (across.rank < rank)
      insert_axis(&across, 0, 1, 0);
    *along = across;
    for (int axis = rank - 1; axis >= 0; axis--)
      if (l->along >> axis & 1)
        across.dims[axis] = 1;
      else
        remove_axis(along, axis);
    to->lengths[i] = om_element_count(along);
    add_operand(&to->across, &across, across.access, l->o.data[i]);
  }
}

static int64_t step_of(const layout *l, int i) {
  return l->lengths[i] == 1 ? 1 : l->along[i].strides[l->along[i].rank - 1];
}

static bool is_in_place(const layout *l, int i) {
  return l->along[i].dtype == OM_F32 && l->across.tensors[i].access != SUMMED && !l->abreast &&
         (l->lengths[i] == 1 || l->along[i].rank == 1) && step_of(l, i) == 1;
}

/* Whether all the lines of a group are one and the same. */
static bool is_shared(const layout *l, int i) {
  const om_tensor *t = &l->across.tensors[i];
  return t->strides[t->rank - 1] == 0 && !l->abreast;
}

static void lay_out(const lines *l, int most_threads, layout *to) {
  split_axes(l, to);
  if (to->along->rank > 1)
    simplify_axes(to->along, l->o.count);
  line_up(&to->across);
  to->threads = threads_for(om_element_count(l->o.tensors), most_threads);
  to->axis = axis_to_share(&to->across, 0, to->threads);
  to->threads = to->axis < 0 ? 1 : (int)smaller(to->threads, to->across.tensors->dims[to->axis]);
  to->group = larger(1, TILE_SIZE / to->lengths[0]);
  for (int i = 0; i < l->o.count; i++)
    to->group = step_of(to, i) > 1 ? round_up(to->group, GROUP) : to->group;
  to->abreast = l->abreast && step_of(to, 0) > 1 && !is_shared(to, 0);
  if (to->abreast)
    to->group = smaller(MOST_ABREAST, 16 * to->group);
  to->group = smaller(to->group, to->across.tensors->dims[to->across.tensors->rank - 1]);
}

/* One thread's memory. */
typedef struct {
  float *scratch, *buffers[MOST_TENSORS];
  double *sums[MOST_TENSORS];
} room;

static uint64_t share_out(const lines *given, const layout *l, pieces memory, room *r) {
  r->scratch = take_piece(&memory, given->scratch, sizeof(float));
  for (int i = 0; i < given->o.count; i++) {
    int access = l->across.tensors[i].access;
    int64_t count = !access || is_in_place(l, i) ? 0 : is_shared(l, i) ? 1 : l->group;
    r->buffers[i] = take_piece(&memory, count * l->lengths[i], sizeof(float));
    r->sums[i] = take_piece(&memory, access == SUMMED ? l->lengths[i] : 0, sizeof(double));
  }
  return memory.taken;
}

/* `starts` is the tile of the lines' first elements. */
static void move_lines(const layout *l, int i, const tile *starts, float *buffer, bool loads) {
  const om_tensor *along = &l->along[i];
  int64_t length = l->lengths[i], run = along->dims[along->rank - 1];
  tile t = {along->dtype,
            starts->data,
            0,
            step_of(l, i),
            run,
            starts->step,
            is_shared(l, i) ? 1 : starts->columns};
  t = l->abreast ? (tile){t.dtype, t.data, 0, t.row_step, t.rows, t.step, t.columns} : t;
  int64_t pitch = l->abreast ? t.columns : length;
  for (int64_t first = 0; first < length; first += run) {
    t.start = starts->start + (first ? om_element_offset(along, first) : 0);
    if (loads)
      vectors->load(buffer + first, pitch, &t);
    else
      vectors->store(&t, buffer + first, pitch);
  }
}

VECTORIZED static void add_up(double *sums, float *parts, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    sums[i] += parts[i], parts[i] = 0;
}

static void end_sums(const layout *l, const room *r) {
  for (int i = 0; i < l->across.count; i++)
    if (l->across.tensors[i].access == SUMMED)
      add_up(r->sums[i], r->buffers[i], l->lengths[i]);
}

static void run_part(const lines *given, const layout *l, int part, const room *r) {
  const operands *o = &l->across;
  cursor c = cursor_over(o, l->axis, part, l->threads);
  c.most_rows = 1, c.most_columns = l->group;
  turn t = {{0}, l->lengths[0], given->constants, r->scratch, .is_first = true};
  tile starts[MOST_TENSORS];
  int64_t pitches[MOST_TENSORS], done = 0;
  for (int i = 0; i < o->count; i++)
    if (o->tensors[i].access == SUMMED) {
      memset(r->buffers[i], 0, l->lengths[i] * sizeof(float));
      memset(r->sums[i], 0, l->lengths[i] * sizeof(double));
    }
  while (next_tile(&c)) {
    for (int i = 0; i < o->count; i++) {
      tile next = tile_of(&c, i);
      int access = o->tensors[i].access;
      bool in_place = is_in_place(l, i);
      bool is_held = !t.is_first && is_shared(l, i) && next.start == starts[i].start;
      starts[i] = next;
      t.at[i] = !access ? NULL : in_place ? (float *)next.data + next.start : r->buffers[i];
      pitches[i] = in_place || is_shared(l, i) ? next.step : l->lengths[i];
      if (access & OM_READ && !in_place && !is_held)
        move_lines(l, i, &next, r->buffers[i], true);
    }
    t.width = c.columns;
    if (l->abreast)
      given->abreast(&t);
    for (int64_t line = 0; !l->abreast && line < c.columns; line++, t.is_first = false) {
      for (int i = 0; line && i < o->count; i++)
        t.at[i] = t.at[i] ? t.at[i] + pitches[i] : NULL;
      given->kernel(&t);
      if (++done % SUMMED_TOGETHER == 0)
        end_sums(l, r);
    }
    for (int i = 0; i < o->count; i++)
      if (o->tensors[i].access & OM_WRITE && !is_in_place(l, i))
        move_lines(l, i, &starts[i], r->buffers[i], false);
  }
  end_sums(l, r);
}

void run_lines(job *j, const lines *l) {
  layout arranged = {0};
  room first;
  lay_out(l, j->threads, &arranged);
  uint64_t size = share_out(l, &arranged, (pieces){0}, &first);
  char *workspace = take_piece(&j->workspace, arranged.threads, size);
  if (is_rehearsal(j))
    return;
#pragma omp parallel for num_threads(j->threads) if (arranged.threads > 1)
  for (int part = 0; part < arranged.threads; part++) {
    room own;
    share_out(l, &arranged, (pieces){workspace, part * size}, &own);
    run_part(l, &arranged, part, &own);
  }
  share_out(l, &arranged, (pieces){workspace}, &first);
  for (int i = 0; i < l->o.count; i++) {
    if (l->o.tensors[i].access != SUMMED)
      continue;
    for (int64_t at = 0; at < arranged.lengths[i]; at++) {
      double sum = 0;
      for (int part = 0; part < arranged.threads; part++)
        sum += first.sums[i][part * size / sizeof(double) + at];
      first.buffers[i][at] = (float)sum;
    }
    move_lines(&arranged, i, &(tile){.data = l->o.data[i]}, first.buffers[i], false);
  }
}
