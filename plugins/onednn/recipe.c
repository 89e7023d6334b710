#include "plugins/onednn/recipe.h"

#include <math.h>

dnnl_data_type_t data_type(int32_t dtype) {
  static const dnnl_data_type_t types[] = {
      [OM_F32] = dnnl_f32,      [OM_F16] = dnnl_f16,      [OM_BF16] = dnnl_bf16,
      [OM_I32] = dnnl_s32,      [OM_E4M3] = dnnl_f8_e4m3, [OM_E5M2] = dnnl_f8_e5m2,
      [OM_E2M1] = dnnl_f4_e2m1, [OM_E8M0] = dnnl_e8m0,    [OM_I8] = dnnl_s8,
      [OM_U8] = dnnl_u8,        [OM_I4] = dnnl_s4,        [OM_U4] = dnnl_u4};
  return dtype < (int32_t)(sizeof types / sizeof *types) ? types[dtype] : dnnl_data_type_undef;
}

int formats_of_choice(const om_tensor *data, formats *tries) {
  const formats everything = {dnnl_format_tag_any, dnnl_format_tag_any};
  const formats weights = {dnnl_format_tag_undef, dnnl_format_tag_any};
  /* Its fast kernels take channels-last data as it is, and want channels-first data blocked. */
  bool takes_data = data->strides[1] == 1;
  tries[0] = takes_data ? weights : everything;
  tries[1] = takes_data ? everything : weights;
  tries[2] = (formats){dnnl_format_tag_undef, dnnl_format_tag_undef};
  return 3;
}

int blocked_formats(const om_problem *problem, formats *tries) {
  static const dnnl_format_tag_t blocked[][2] = {[3] = {dnnl_nCw16c, dnnl_nCw8c},
                                                 [4] = {dnnl_nChw16c, dnnl_nChw8c},
                                                 [5] = {dnnl_nCdhw16c, dnnl_nCdhw8c}};
  int rank = om_tensor_at(problem, 0)->rank;
  if (rank == 2)
    return plain_formats(problem, tries);
  tries[0] = (formats){dnnl_format_tag_undef};
  tries[1] = (formats){blocked[rank][0]};
  tries[2] = (formats){blocked[rank][1]};
  return 3;
}

int plain_formats(const om_problem *problem, formats *tries) {
  bool channels_first = true, channels_last = true;
  for (uint32_t i = 0; i < problem->tensor_count; i++) {
    channels_first &= om_is_dense(om_tensor_at(problem, i), OM_NCHW);
    channels_last &= om_is_dense(om_tensor_at(problem, i), OM_NHWC);
  }
  tries[0] = (formats){dnnl_format_tag_undef};
  tries[1] = (formats){ROW_MAJOR};
  return channels_first || channels_last ? 1 : 2;
}

int64_t greatest_reduction(const om_problem *problem) {
  int64_t all = om_element_count(om_tensor_at(problem, 0)), fewest = all;
  for (uint32_t i = 1; i < problem->tensor_count; i++) {
    int64_t count = om_element_count(om_tensor_at(problem, i));
    fewest = count < fewest ? count : fewest;
  }
  return all / fewest;
}

bool match_rank(const om_problem *problem, const operand *o, om_tensor *tensor) {
  (void)o;
  while (tensor->rank < om_tensor_at(problem, problem->tensor_count - 1)->rank)
    insert_axis(tensor, 0, 1, span_of(tensor));
  return true;
}

void split_groups(om_tensor *weights, int64_t groups) {
  if (groups > 1) {
    weights->dims[0] /= groups;
    insert_axis(weights, 0, groups, weights->dims[0] * weights->strides[0]);
  }
}

void variance_to_rstd(vector v, double eps) {
  for (int64_t i = 0; i < v.count; i++)
    v.values[i] = (float)(1 / sqrt(v.values[i] + eps));
}

void rstd_to_variance(vector v) {
  for (int64_t i = 0; i < v.count; i++)
    v.values[i] = (float)(1 / ((double)v.values[i] * v.values[i]));
}
