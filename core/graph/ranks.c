/* The steps that compare the values of a line. Any that is within its errors of the winner may have
 * won. */
#include "core/graph/step.h"

typedef struct {
  estimate most;
  double floor; /* the winner is surely at least this */
  int64_t rivals, ties;
} contest;

static bool may_win(const contest *c, estimate a) {
  return a.value + reach_of(a) >= c->floor;
}

static contest contest_along(const array *x, lines l, int64_t start) {
  contest c = {certain(-INFINITY), -INFINITY};
  bool specified = true;
  for (int64_t i = 0; i < l.length; i++) {
    estimate a = element_of(x, start + i * l.step);
    c.most.value = maximum(exact(c.most.value), exact(a.value)).value;
    c.floor = fmax(c.floor, a.value - reach_of(a));
    specified &= !is_unknown(a);
  }
  for (int64_t i = 0; i < l.length; i++) {
    estimate a = element_of(x, start + i * l.step);
    c.ties += a.value == c.most.value;
    c.rivals += may_win(&c, a);
    if (may_win(&c, a) && isfinite(c.most.value))
      c.most = (estimate){c.most.value, fmax(c.most.own, a.own), fmax(c.most.shared, a.shared)};
  }
  c.most = specified ? c.most : unknown(c.most.value);
  return c;
}

void evaluate_max(const graph_step *s) {
  lines l = lines_of(s->in->node, integer_of(s, "axis"));
  FOR_SHARE (s->e, line, l.count)
    set_element(&s->out, line, contest_along(s->in, l, line_start(l, line)).most);
}

void evaluate_winners(const graph_step *s) {
  lines l = lines_of(s->in->node, integer_of(s, "axis"));
  FOR_SHARE (s->e, line, l.count) {
    int64_t start = line_start(l, line);
    contest c = contest_along(s->in, l, start);
    for (int64_t at = start; at < start + l.length * l.step; at += l.step) {
      estimate a = element_of(s->in, at);
      double share = a.value == c.most.value ? 1 / (double)c.ties : 0;
      set_element(&s->out, at,
                  is_unknown(c.most) || isnan(c.most.value)
                      ? unknown(share)
                      : (estimate){share, c.rivals > 1 && may_win(&c, a), 0});
    }
  }
}

typedef struct {
  double value;
  int64_t place;
} entrant;

/* NaN counts as the largest. */
static int largest_first(const void *left, const void *right) {
  const entrant *a = left, *b = right;
  int order = isnan(a->value) || isnan(b->value) ? !isnan(a->value) - !isnan(b->value)
                                                 : (a->value < b->value) - (a->value > b->value);
  return order ? order : (a->place > b->place) - (a->place < b->place);
}

/* The one in place `rank` of the order, with the errors of all that could stand there. None of the
 * line has a reach past `widest`. */
static estimate ranked(const array *x, const entrant *order, int64_t count, int64_t rank,
                       double widest, bool *alone) {
  estimate own = element_of(x, order[rank].place), all = own;
  *alone = !isnan(own.value);
  for (int side = -1; side <= 1; side += 2)
    for (int64_t i = rank + side; i >= 0 && i < count; i += side) {
      estimate other = element_of(x, order[i].place);
      double gap = other.value == own.value ? 0 : fabs(other.value - own.value);
      if (!(gap <= reach_of(own) + widest) || (widest == 0 && !*alone))
        break;
      if (gap <= reach_of(own) + reach_of(other)) {
        all = (estimate){own.value, fmax(all.own, other.own), fmax(all.shared, other.shared)};
        *alone = false;
      }
      if (reach_of(all) >= widest && !*alone)
        break;
    }
  return all;
}

static void take_largest(const graph_step *s, bool places) {
  lines l = lines_of(s->in->node, integer_of(s, "axis")),
        taken = lines_of(s->out.node, integer_of(s, "axis"));
  g_autofree entrant *order = zeroed(l.length, sizeof *order);
  FOR_SHARE (s->e, line, l.count) {
    int64_t start = line_start(l, line);
    double widest = 0;
    for (int64_t i = 0; i < l.length; i++) {
      order[i] = (entrant){s->in->values[start + i * l.step], start + i * l.step};
      widest = fmax(widest, reach_of(element_of(s->in, order[i].place)));
    }
    qsort(order, l.length, sizeof *order, largest_first);
    for (int64_t rank = 0; rank < taken.length; rank++) {
      bool alone = false;
      estimate a = widest == INFINITY ? unknown(order[rank].value)
                                      : ranked(s->in, order, l.length, rank, widest, &alone);
      int64_t place = (order[rank].place - start) / l.step;
      set_element(&s->out, line_start(taken, line) + rank * taken.step,
                  !places ? a
                  : alone ? certain((double)place)
                          : unknown((double)place));
    }
  }
}

void evaluate_topk(const graph_step *s) {
  take_largest(s, false);
}

void evaluate_argtopk(const graph_step *s) {
  take_largest(s, true);
}
