#include "core/probe/steer.h"

bool om_steering_pays(const om_case *c) {
  double products = c->work.flops / 2;
  double sums_per_element =
      products / (double)om_element_count(&c->tensors[om_case_role(c, OM_LEFT)]);
  bool few_sums = om_element_count(&c->tensors[om_case_role(c, OM_SUM)]) < 64;
  return products <= (few_sums ? 0x1p28 : 0x1p24) && sums_per_element < 64;
}

typedef struct {
  double *sums;
  const double *right;
  double largest, pull; /* of the sums that one element of the left factor is in */
  double element;
} helm;

static void sound(int64_t sum, int64_t right, void *data) {
  helm *h = data;
  double so_far = h->sums[sum];
  h->largest = fmax(h->largest, fabs(so_far));
  h->pull += so_far * so_far * so_far * h->right[right];
}

static void advance(int64_t sum, int64_t right, void *data) {
  helm *h = data;
  h->sums[sum] += h->element * h->right[right];
}

void om_steer(const om_case *c, const om_view *inputs) {
  int left = om_case_role(c, OM_LEFT), right = om_case_role(c, OM_RIGHT);
  const om_tensor *output = &c->tensors[om_case_role(c, OM_SUM)];
  g_autofree double *sums = g_new0(double, om_element_count(output));
  g_autofree double *signs = om_view_gather(&c->tensors[left], &inputs[left]);
  g_autofree double *others = om_view_gather(&c->tensors[right], &inputs[right]);
  double limit = ldexp(1, om_format_of(output->dtype)->precision) / 4;

  for (int64_t i = 0, count = om_element_count(&c->tensors[left]); i < count; i++) {
    helm h = {sums, others};
    c->op->uses(c, i, sound, &h);
    if (h.largest > limit && signs[i] * h.pull > 0)
      signs[i] = -signs[i];
    h.element = signs[i];
    c->op->uses(c, i, advance, &h);
  }
  om_view steered = om_view_dense(&c->tensors[left], OM_F64, signs);
  om_view_copy(&inputs[left], &steered);
}
