#include "core/judge/pattern.h"

#include <inttypes.h>

/* A pattern is named only if scattered errors would fall into it less often than this. */
#define BY_CHANCE 1e-3

/* A factor or an offset is named only if it explains this much of the squared error. */
#define EXPLAINED 0.98

struct om_pattern {
  const om_tensor *tensor;
  const om_axis_rule *axes[OM_MAX_RANK]; /* NULL where it is broadcast */
  double poison;
  bool *hit[OM_MAX_RANK]; /* for each place along each axis */
  double count, unwritten, zeros, nans, lost, on_borders;
  double finite, misses, squared_misses, squared_values, products; /* sums, where both are finite */
};

om_pattern *om_pattern_new(const om_case *c, int index, double poison) {
  om_pattern p = {&c->tensors[index], .poison = poison};
  const om_tensor_axes *own = &c->axes_of[index];
  for (int i = 0; i < own->count; i++)
    p.axes[own->parts[i].dimension] = c->axes[own->parts[i].axis].rule;
  for (int axis = 0; axis < p.tensor->rank; axis++)
    p.hit[axis] = g_new0(bool, p.tensor->dims[axis]);
  return g_memdup2(&p, sizeof p);
}

void om_pattern_free(om_pattern *pattern) {
  for (int axis = 0; axis < OM_MAX_RANK; axis++)
    g_free(pattern->hit[axis]);
  g_free(pattern);
}

static bool is_spatial(const om_pattern *p, int axis) {
  return p->axes[axis] && p->axes[axis]->kind == OM_SPATIAL_AXES;
}

void om_pattern_add(om_pattern *p, const int64_t *coordinates, double got, double value) {
  bool on_border = false;
  for (int axis = 0; axis < p->tensor->rank; axis++) {
    p->hit[axis][coordinates[axis]] = true;
    on_border |= is_spatial(p, axis) &&
                 (coordinates[axis] == 0 || coordinates[axis] == p->tensor->dims[axis] - 1);
  }
  p->count++;
  p->on_borders += on_border;
  p->unwritten += got == p->poison || (isnan(got) && isnan(p->poison));
  p->zeros += got == 0;
  p->nans += isnan(got) ? 1 : 0;
  p->lost += !isfinite(value) && isfinite(got);
  if (isfinite(got) && isfinite(value)) {
    p->finite++;
    p->misses += got - value;
    p->squared_misses += (got - value) * (got - value);
    p->squared_values += value * value;
    p->products += (got - value) * value;
  }
}

/* The places that were hit along one axis. `step` is 0 unless they are evenly spaced. */
typedef struct {
  int64_t size, count, first, last, step;
} hits;

static hits hits_along(const om_pattern *p, int axis) {
  hits h = {p->tensor->dims[axis]};
  for (int64_t i = 0; i < h.size; i++)
    if (p->hit[axis][i]) {
      h.step = h.count == 0 ? 1 : h.count == 1 || h.step == i - h.last ? i - h.last : 0;
      h.first = h.count++ ? h.first : i;
      h.last = i;
    }
  return h;
}

static char *noun_for(const om_pattern *p, int axis) {
  int alike = 0;
  for (int other = 0; other < p->tensor->rank; other++)
    alike += p->axes[other] == p->axes[axis];
  return p->axes[axis] && p->axes[axis]->name && alike == 1
             ? g_strdup(p->axes[axis]->name)
             : g_strdup_printf("places along axis %d", axis);
}

static char *describe_axis(const om_pattern *p, int axis) {
  static const char *const sides[][2] = {{"left", "right"}, {"top", "bottom"}, {"front", "back"}};
  hits h = hits_along(p, axis);
  if (!h.step || pow((double)h.count / (double)h.size, p->count) > BY_CHANCE)
    return NULL;
  bool at_start = h.first == 0 && h.step == 1, at_end = h.last == h.size - 1 && h.step == 1;
  int from_end = p->tensor->rank - 1 - axis;
  if (is_spatial(p, axis) && from_end < 3 && (at_start || at_end) && h.count <= MAX(1, h.size / 4))
    return h.count == 1 ? g_strdup_printf("the %s border", sides[from_end][at_end])
                        : g_strdup_printf("the %s border, %" PRId64 " deep",
                                          sides[from_end][at_end], h.count);
  g_autofree char *noun = noun_for(p, axis);
  if (at_start || at_end)
    return g_strdup_printf("the %s %" PRId64 " of %" PRId64 " %s", at_end ? "last" : "first",
                           h.count, h.size, noun);
  if (h.count == 1)
    return g_strdup_printf("number %" PRId64 " of %" PRId64 " %s", h.first, h.size, noun);
  if (h.step == 1)
    return g_strdup_printf("numbers %" PRId64 " to %" PRId64 " of %" PRId64 " %s", h.first, h.last,
                           h.size, noun);
  return h.count < 3 ? NULL
                     : g_strdup_printf("one in %" PRId64 " of the %s, from number %" PRId64, h.step,
                                       noun, h.first);
}

char *om_pattern_place(const om_pattern *p) {
  g_autoptr(GString) text = g_string_new(NULL);
  double inside = 1; /* the share of an image that is not on a border */
  for (int axis = 0; axis < p->tensor->rank && p->count > 1; axis++) {
    g_autofree char *place = describe_axis(p, axis);
    if (place)
      g_string_append_printf(text, "%s%s", text->len ? ", and there only " : "only ", place);
    if (is_spatial(p, axis))
      inside *= fmax(0, 1 - 2 / (double)p->tensor->dims[axis]);
  }
  if (!text->len && p->count > 1 && p->on_borders == p->count &&
      pow(1 - inside, p->count) < BY_CHANCE)
    g_string_append(text, "only the borders");
  return text->len ? g_strdup(text->str) : NULL;
}

char *om_pattern_look(const om_pattern *p) {
  if (p->unwritten == p->count)
    return g_strdup(isnan(p->poison) ? "never written, or made from unwritten memory or infinities"
                                     : "never written");
  if (p->lost == p->count)
    return g_strdup("finite where it should be NaN or infinite");
  if (p->count < 3 || (p->finite < p->count && p->nans < p->count))
    return NULL;
  if (p->nans == p->count)
    return g_strdup("all NaN");
  if (p->zeros == p->count)
    return g_strdup("zero");
  double excess = p->products / p->squared_values, offset = p->misses / p->count;
  if (excess * p->products > EXPLAINED * p->squared_misses) {
    int digits = (int)CLAMP(2 - floor(log10(fabs(excess))), 3, 9); /* two of the excess's own */
    return fabs(1 + excess) < 1e-6   ? g_strdup("far too small")
           : fabs(2 + excess) < 1e-3 ? g_strdup("of the wrong sign")
           : excess > 0 ? g_strdup_printf("%.*g times too large", digits, 1 + excess)
                        : g_strdup_printf("%.*g times what it should be", digits, 1 + excess);
  }
  return offset * p->misses > EXPLAINED * p->squared_misses
             ? g_strdup_printf("too %s by %.3g", offset > 0 ? "high" : "low", fabs(offset))
             : NULL;
}
