#include "core/graph/contraction.h"

#include "core/base/parallel.h"
#include "core/graph/tally.h"

#define INLINED static inline __attribute__((always_inline))

enum { BLOCK = 32, CHUNK = 64 }; /* lines and terms that are taken at once */

static int64_t size_of(const grid *g) {
  int64_t count = 1;
  for (int axis = 0; axis < g->rank; axis++)
    count *= g->sizes[axis];
  return count;
}

static void move(point *p, const point *step, int64_t times) {
  p->offset += times * step->offset;
  for (int axis = 0; axis < SPATIAL_AXES; axis++)
    p->coordinates[axis] += times * step->coordinates[axis];
}

/* `count` neighbours from number `first` on, counted from `at`. */
static void list_points(const grid *g, point at, int64_t first, int64_t count, point *points) {
  int64_t place[OM_MAX_RANK];
  for (int axis = g->rank - 1; axis >= 0; first /= g->sizes[axis--])
    move(&at, &g->steps[axis], place[axis] = first % g->sizes[axis]);
  for (int64_t i = 0; i < count; i++) {
    points[i] = at;
    for (int axis = g->rank - 1; axis >= 0; place[axis--] = 0) {
      bool wraps = ++place[axis] == g->sizes[axis];
      move(&at, &g->steps[axis], wraps ? 1 - g->sizes[axis] : 1);
      if (!wraps)
        break;
    }
  }
}

INLINED estimate factor_at(const factor *f, const point *line, const point *term) {
  int64_t offset = line->offset + term->offset;
  for (int axis = 0; axis < f->spatial_rank; axis++) {
    const spatial_axis *along = &f->space[axis];
    int64_t far = along->first + line->coordinates[axis] + term->coordinates[axis];
    int64_t place = along->every == 1 ? far : far / along->every;
    if (far < 0 || place >= along->size || place * along->every != far)
      return certain(0);
    offset += place * along->stride;
  }
  return f->values ? element_of(f->values, offset) : certain(1);
}

/* A chunk of terms for a block of one factor's lines. */
typedef struct {
  int count;
  bool has_errors;
  point lines[BLOCK];
  unsigned oddities[BLOCK];
  double value[CHUNK][BLOCK];
  double weight[CHUNK][BLOCK]; /* of the other factor's errors: the value, and some of its own */
  double own[CHUNK][BLOCK], shared[CHUNK][BLOCK], signed_shared[CHUNK][BLOCK];
} panel;

static void begin_panel(panel *p, const factor *f, int64_t item, int64_t first_line) {
  point start;
  list_points(&f->items, (point){0}, item, 1, &start);
  p->count = (int)MIN(BLOCK, size_of(&f->lines) - first_line);
  p->has_errors = f->values && f->values->own;
  list_points(&f->lines, start, first_line, p->count, p->lines);
  memset(p->oddities, 0, sizeof p->oddities);
}

OM_VECTORIZED static void fill_panel(panel *p, const factor *f, int64_t first_term, int terms) {
  point points[CHUNK];
  list_points(&f->terms, (point){0}, first_term, terms, points);
  for (int k = 0; k < terms; k++)
    for (int line = 0; line < p->count; line++) {
      estimate a = factor_at(f, &p->lines[line], &points[k]);
      p->oddities[line] |= oddities_of(a);
      p->weight[k][line] = p->value[k][line] = a.value;
      if (p->has_errors) {
        term_errors errors = term_errors_of(a);
        p->weight[k][line] += copysign(OM_ERROR_SCALES / 2.0 * (a.own + a.shared), a.value);
        p->own[k][line] = errors.own, p->shared[k][line] = errors.shared;
        p->signed_shared[k][line] = errors.signed_shared;
      }
    }
}

INLINED term_errors errors_in(const panel *p, int k, int line) {
  return (term_errors){p->own[k][line], p->shared[k][line], p->signed_shared[k][line]};
}

/* Spare lanes take what earlier panels have left there, and are never read. */
OM_VECTORIZED static void add_chunk(tally *t, const panel *a, int row, const panel *b, int column,
                                    int terms) {
  partial_sums sums = t->sums;
  for (int k = 0; k < terms; k++)
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++)
      add_term(&sums, lane, a->value[k][row] * b->value[k][column + lane]);
  t->sums = sums;
  carried_errors first = t->errors[0], second = t->errors[1];
  for (int k = 0; a->has_errors && k < terms; k++)
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++)
      carry(&first, lane, errors_in(a, k, row), b->weight[k][column + lane]);
  for (int k = 0; b->has_errors && k < terms; k++)
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++)
      carry(&second, lane, errors_in(b, k, column + lane), a->weight[k][row]);
  t->errors[0] = first, t->errors[1] = second;
}

typedef struct {
  panel rows, columns;
  tally tallies[BLOCK][BLOCK / LANES];
} workbench;

static void tally_block(workbench *w, const factor *first, const factor *second) {
  for (int row = 0; row < w->rows.count; row++)
    memset(w->tallies[row], 0, (w->columns.count + LANES - 1) / LANES * sizeof(tally));
  for (int64_t k = 0, all = size_of(&second->terms); k < all; k += CHUNK) {
    int terms = (int)MIN(CHUNK, all - k);
    fill_panel(&w->rows, first, k, terms);
    fill_panel(&w->columns, second, k, terms);
    for (int row = 0; row < w->rows.count; row++)
      for (int column = 0; column < w->columns.count; column += LANES)
        add_chunk(&w->tallies[row][column / LANES], &w->rows, row, &w->columns, column, terms);
  }
  for (int row = 0; row < w->rows.count; row++)
    for (int column = 0; column < w->columns.count; column++) {
      tally *t = &w->tallies[row][column / LANES];
      t->oddities[0][column % LANES] = w->rows.oddities[row];
      t->oddities[1][column % LANES] = w->columns.oddities[column];
    }
}

/* Makes room for them on the first of the parts. */
static tally *running_tallies(const graph_step *s, int64_t count) {
  if (s->running && works_alone(s->e) && !*s->running)
    *s->running = zeroed(count, sizeof(tally));
  wait_for_team(s->e->me);
  return s->running ? *s->running : NULL;
}

/* A transform mixes a channel's outputs, so each can have the roundings of the largest. */
static void spread_roundings(const graph_step *s, const double *roundings) {
  lines l = lines_of(s->out.node, 1);
  wait_for_team(s->e->me);
  FOR_SHARE (s->e, channel, l.length) {
    double peak = 0;
    for (int pass = 0; pass < 2; pass++)
      for (int64_t line = 0; line < l.count; line++) {
        int64_t at = line_start(l, line) + channel * l.step;
        if (pass == 0 && isfinite(roundings[at]))
          peak = fmax(peak, roundings[at]);
        else if (pass == 1 && isfinite(s->out.values[at]))
          s->out.own[at] += s->e->request->declared.transform * peak;
      }
  }
}

void contract(const graph_step *s, const factor *first, const factor *second) {
  int64_t rows = size_of(&first->lines), columns = size_of(&second->lines);
  int64_t down = (rows + BLOCK - 1) / BLOCK, across = (columns + BLOCK - 1) / BLOCK;
  bool transforms = second->spatial_rank && s->e->request->declared.flags & OM_TRANSFORM;
  double *roundings =
      transforms ? team_zeroed(s->e->me, om_node_element_count(s->out.node), sizeof(double)) : NULL;
  int64_t per_row = (columns + LANES - 1) / LANES;
  tally *running = running_tallies(s, size_of(&second->items) * rows * per_row);
  g_autofree workbench *w = zeroed(0, sizeof *w);
  FOR_SHARE (s->e, task, size_of(&second->items) * down * across) {
    int64_t item = task / across / down, top = task / across % down * BLOCK,
            left = task % across * BLOCK;
    begin_panel(&w->rows, first, item, top);
    begin_panel(&w->columns, second, item, left);
    tally_block(w, first, second);
    for (int row = 0; row < w->rows.count; row++)
      for (int column = 0; column < w->columns.count; column++) {
        int64_t line = item * rows + top + row, at = line * columns + left + column;
        tally *t = &w->tallies[row][column / LANES];
        tally *whole = running ? &running[line * per_row + (left + column) / LANES] : t;
        if (running && column % LANES == 0)
          tally_merge(whole, t, s->e->request->times);
        set_element(&s->out, at, tally_total(s, whole, column % LANES, first->values));
        if (transforms)
          roundings[at] = tally_rounding(&s->arithmetic, whole, column % LANES);
      }
  }
  if (transforms) {
    spread_roundings(s, roundings);
    team_free(s->e->me, roundings);
  }
}
