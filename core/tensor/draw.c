#include "core/tensor/draw.h"

#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/tensor/walk.h"

typedef struct {
  om_draw draw;
  uint64_t seed;
  om_view view;
} filling;

/* The sum of four 16-bit fields, scaled to a deviation of 1. */
static inline double bell(uint64_t bits) {
  uint64_t pairs = (bits & 0x0000ffff0000ffffU) + (bits >> 16 & 0x0000ffff0000ffffU);
  int32_t sum = (int32_t)(pairs >> 32) + (int32_t)(pairs & 0xffffffffU);
  return (sum - 2 * 65535 + 0.5) * (1.7320508075688772 / 65536);
}

static inline double uniform(uint64_t bits) {
  return om_double_from_bits(0x3ff0000000000000U | bits >> 12) - 1;
}

static inline double lattice(const om_draw *draw, uint64_t bits, uint64_t offset) {
  int32_t step = (int32_t)((bits >> 1 & 0xffff) * (uint32_t)draw->choices >> 16);
  double signed_value = (draw->base + draw->scale * step) * (1 - 2 * (int32_t)(bits & 1));
  double lot = draw->phase ? uniform(om_random(0, offset)) - (draw->phase - 1) * draw->density
                           : uniform(bits);
  return lot >= 0 && lot < draw->density ? signed_value : 0;
}

/* Cubing permutes the numbers modulo a prime that is 2 modulo 3. The result's bits then make a
 * sign, one of 16 exponents and the 7 fraction bits of bf16. */
static double distinct(uint64_t seed, uint64_t offset) {
  enum { PRIME = 4091 };
  uint64_t start = (offset + seed % PRIME) % PRIME, code = start * start * start % PRIME;
  return ldexp((double)(128 + code % 128) * (code >> 11 ? -1 : 1), (int)(code / 128 % 16) - 19);
}

/* An element's value depends on its address alone, so overlapping elements agree. */
OM_VECTORIZED static void fill_run(const om_run *run, const void *data) {
  const filling *fill = data;
  const om_draw draw = fill->draw;
  double values[OM_RUN_LENGTH];
  for (int64_t i = 0; i < run->count; i++) {
    uint64_t offset = run->offsets[0] + i * run->steps[0], bits = om_random(fill->seed, offset);
    if (draw.distribution == OM_DRAW_DISTINCT)
      values[i] = distinct(fill->seed, offset);
    else if (draw.distribution == OM_DRAW_LATTICE)
      values[i] = lattice(&draw, bits, offset);
    else if (draw.distribution == OM_DRAW_UNIFORM)
      values[i] = draw.base + draw.scale * uniform(bits);
    else
      values[i] = draw.base + draw.scale * bell(bits);
  }
  om_run_store(run, 0, &fill->view, values);
}

void om_draw_into(const om_draw *draw, uint64_t seed, const om_tensor *tensor, void *data) {
  filling fill = {*draw, seed, om_view_of(tensor, data)};
  om_walk_runs(&(om_walk){&fill.view, {0}, fill_run, &fill, .parallel = true});

  int64_t count = om_element_count(tensor);
  if (draw->specials == OM_ALL_FINITE || count == 0)
    return;
  int64_t places[] = {0, count - 1, om_random_below(~seed, 0, count)};
  for (int i = 0; i < 3; i++) {
    double infinity = i == 1 || draw->specials == OM_WITH_MASKS ? -INFINITY : INFINITY;
    om_store(tensor->dtype, data, om_element_offset(tensor, places[i]),
             draw->specials == OM_WITH_NAN ||
                     (draw->specials == OM_WITH_NAN_AND_INFINITIES && i == 0)
                 ? NAN
                 : infinity);
  }
}
