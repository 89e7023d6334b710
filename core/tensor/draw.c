#include "core/tensor/draw.h"

#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/tensor/walk.h"

typedef struct {
  om_draw draw;
  uint64_t seed;
  om_view view;
  int code_count;
  double codes[256]; /* the values of those that are finite */
} filling;

/* Random bits for each of the run's elements, from its address alone, so that overlapping elements
 * agree. Vector units multiply only 32 bits quickly, so the address's upper half goes into the key.
 */
OM_VECTORIZED static void draw_bits(const om_run *run, uint64_t seed, uint32_t *bits) {
  for (int64_t done = 0, count; done < run->count; done += count) {
    uint64_t first = run->offsets[0] + done * run->steps[0], key = om_random(seed, first >> 32);
    uint64_t last = run->offsets[0] + (run->count - 1) * run->steps[0];
    count = last >> 32 == first >> 32 ? run->count - done : 1;
    uint32_t offset = (uint32_t)first, step = (uint32_t)run->steps[0];
    for (int64_t i = done; i < done + count; i++, offset += step)
      bits[i] = om_random_32(key, offset);
  }
}

/* The sum of four 16-bit fields, scaled to a deviation of 1. */
static inline double bell(uint32_t a, uint32_t b) {
  int32_t sum = (int32_t)((a & 0xffff) + (a >> 16) + (b & 0xffff) + (b >> 16));
  return (sum - 2 * 65535 + 0.5) * (1.7320508075688772 / 65536);
}

static inline double uniform(uint32_t bits) {
  return (int32_t)(bits >> 1) * 0x1p-31;
}

static inline double lattice(const om_draw *draw, uint32_t bits) {
  int32_t step = (int32_t)((bits >> 16) * (uint32_t)draw->choices >> 16);
  return (draw->base + draw->scale * step) * (1 - 2 * (int32_t)(bits & !draw->positive));
}

/* A whole exponent and a uniform fraction, which takes no call of a library that might differ. */
static inline double magnitude(const om_draw *draw, uint32_t bits) {
  int exponent = (int)draw->base + (int)((bits >> 22) * (uint32_t)draw->scale >> 10);
  double size =
      om_power_of_two(exponent) * (1 + (int32_t)(bits >> 1 & 0x1fffff) * (0.99 / 0x1fffff));
  return bits & 1 && !draw->positive ? -size : size;
}

/* Cubing permutes the numbers modulo a prime that is 2 modulo 3. The result's bits then make a
 * sign, one of 16 exponents and the 7 fraction bits of bf16. */
static double distinct(uint64_t seed, uint64_t offset) {
  enum { PRIME = 4091 };
  uint64_t start = (offset + seed % PRIME) % PRIME, code = start * start * start % PRIME;
  return ldexp((double)(128 + code % 128) * (code >> 11 ? -1 : 1), (int)(code / 128 % 16) - 19);
}

OM_VECTORIZED static void fill_run(const om_run *run, const void *data) {
  const filling *fill = data;
  const om_draw draw = fill->draw;
  const int64_t count = run->count;
  bool thinned = draw.distribution == OM_DRAW_LATTICE && (draw.density < 1 || draw.phase > 1);
  double values[OM_RUN_LENGTH];
  uint32_t bits[OM_RUN_LENGTH], more[OM_RUN_LENGTH];
  draw_bits(run, fill->seed, bits);
  if (draw.distribution == OM_DRAW_DISTINCT) {
    for (int64_t i = 0; i < count; i++)
      values[i] = distinct(fill->seed, run->offsets[0] + i * run->steps[0]);
  } else if (draw.distribution == OM_DRAW_CODES) {
    for (int64_t i = 0; i < count; i++)
      values[i] = fill->codes[(bits[i] >> 16) * (uint32_t)fill->code_count >> 16];
  } else if (draw.distribution == OM_DRAW_LATTICE) {
    for (int64_t i = 0; i < count; i++)
      values[i] = lattice(&draw, bits[i]);
  } else if (draw.distribution == OM_DRAW_MAGNITUDES) {
    for (int64_t i = 0; i < count; i++)
      values[i] = magnitude(&draw, bits[i]);
  } else if (draw.distribution == OM_DRAW_UNIFORM) {
    for (int64_t i = 0; i < count; i++)
      values[i] = draw.base + draw.scale * uniform(bits[i]);
  } else {
    draw_bits(run, ~fill->seed, more);
    for (int64_t i = 0; i < count; i++)
      values[i] = draw.base + draw.scale * bell(bits[i], more[i]);
  }
  if (thinned) {
    double least = draw.phase ? (draw.phase - 1) * draw.density : 0;
    draw_bits(run, draw.phase ? 0 : ~fill->seed, more);
    for (int64_t i = 0; i < count; i++) {
      double lot = uniform(more[i]) - least;
      values[i] = (lot >= 0) & (lot < draw.density) ? values[i] : 0;
    }
  }
  for (int64_t i = 0; draw.shift != 0 && i < count; i++)
    values[i] += draw.shift;
  om_run_clamp(run, &fill->view, values);
  om_run_store(run, 0, &fill->view, values);
}

void om_draw_into(const om_draw *draw, uint64_t seed, const om_view *view) {
  filling fill = {*draw, seed, *view};
  const om_format *format = om_format_of(view->dtype);
  for (int code = 0; draw->distribution == OM_DRAW_CODES && code < 1 << format->bits; code++) {
    fill.codes[fill.code_count] = om_value_of_code(format, code);
    fill.code_count += isfinite(fill.codes[fill.code_count]);
  }
  om_walk_runs(&(om_walk){view, {0}, fill_run, &fill, .parallel = true});
}
