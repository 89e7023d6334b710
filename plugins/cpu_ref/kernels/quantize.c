/* To and from codes. */
#include <math.h>
#include <opmatch/elements.h>

#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/blocks.h"

bool dequantize(job *j) {
  return decode_tensor(j, placed_named(j, "y"), placed_named(j, "x"), placed_named(j, "scale"),
                       placed_named(j, "zero"));
}

VECTORIZED static void take_magnitudes(const turn *t) {
  const float *x = t->at[0];
  float *magnitudes = t->at[1];
  EACH (i, t)
    magnitudes[i] = fabsf(x[i]);
}

static float scale_for(const job *j, double peak) {
  const om_format *codes = om_format_of(tensor_named(j, "y")->dtype);
  int32_t dtype = tensor_named(j, "scale")->dtype;
  bool down = word_is(j, "rounding", "down"), up = word_is(j, "rounding", "up");
  double wanted = down ? ldexp(peak, -ilogb(om_largest(codes))) : peak / om_largest(codes);
  wanted = fmax(wanted, ldexp(1, (int)larger(om_format_of(dtype)->min_exponent, -126)));
  int exponent;
  double fraction = frexp(wanted, &exponent);
  return (float)(up || down ? ldexp(1, exponent - (down || fraction == 0.5))
                            : om_round(dtype, wanted));
}

static bool compute_scales(job *j) {
  const om_tensor *grid = tensor_named(j, "scale"), peaks = dense_like(*grid, OM_F64);
  map m = {.kernel = take_magnitudes, .extreme = 1};
  NAME_OPERANDS(&m.o, j, "x");
  add_operand(&m.o, &peaks, SUMMED, NULL);
  if (!cut_into_blocks(&m.o, grid))
    return false;
  for (int axis = 0; axis < m.o.tensors->rank; axis++)
    m.o.tensors[1].dims[axis] = m.o.tensors[1].strides[axis] ? m.o.tensors[1].dims[axis] : 1;
  run_map(j, &m);
  double *all = m.o.data[1];
  for (int64_t i = 0, count = all ? om_element_count(grid) : 0; i < count; i++)
    all[i] = scale_for(j, all[i]);
  copy_tensor(j, grid, data_named(j, "scale"), &peaks, all);
  return true;
}

/* Storing rounds them. */
VECTORIZED static void encode(const turn *t) {
  float *codes = t->at[0], limit = *(const float *)t->constants;
  const float *x = t->at[1], *scale = t->at[2], *zero = t->at[3];
  EACH (i, t) {
    float code = x[i] / scale[i] + (zero ? zero[i] : 0);
    codes[i] = code > limit ? limit : code < -limit ? -limit : code;
  }
}

bool quantize(job *j) {
  if (word_is(j, "scales", "computed") && !compute_scales(j))
    return false;
  int32_t dtype = tensor_named(j, "y")->dtype;
  bool limits = om_is_float(dtype) && om_integer(j->problem, "saturate");
  map m = {.kernel = encode,
           .constants = &(float){limits ? (float)om_largest(om_format_of(dtype)) : INFINITY}};
  NAME_OPERANDS(&m.o, j, "y", "x", "scale", "zero");
  m.o.tensors[2].access = OM_READ;
  if (!cut_into_blocks(&m.o, tensor_named(j, "scale")))
    return false;
  run_map(j, &m);
  return true;
}
