/* Products with codes of eight or four bits, which are read where they lie. */
#pragma once

#include "plugins/cpu_ref/vectors/lanes.h"
#include "plugins/cpu_ref/vectors/vectors.h"

typedef int32_t signed_words __attribute__((vector_size(4 * LANES)));

enum { BLOCK_BYTES = 4 * LANES, DOTTED_TOGETHER = 4, ADDED_TOGETHER = 8 };

INLINED int codes_in_a_lane(int32_t dtype) {
  return 32 / om_format_of(dtype)->bits;
}

/* `top` has the code in its highest bits. A subnormal goes by its fraction, since arithmetic on
 * subnormal floats is slow. */
INLINED floats small_float(const om_format *format, words top) {
  int fraction_bits = format->precision - 1;
  words magnitude = (top & INT32_MAX) >> (32 - format->bits);
  words normal = (magnitude << (23 - fraction_bits)) + ((126 + format->min_exponent) << 23);
  floats small = __builtin_convertvector((signed_words)magnitude, floats) *
                 (float)om_power_of_two(format->min_exponent - fraction_bits);
  floats value = EITHER((signed_words)magnitude < 1 << fraction_bits, small, normal);
  if (format->encoding != OM_ALL_FINITE) {
    words special = format->encoding == OM_IEEE ? normal | 0x7f800000 : (words)all_of(NAN);
    value = EITHER(value > (float)om_largest(format), special, value);
  }
  return (floats)((words)value | (top & ~(uint32_t)INT32_MAX));
}

/* The code in this place of each lane. */
INLINED floats decode(int32_t dtype, words block, int place) {
  const om_format *format = om_format_of(dtype);
  int bits = format->bits;
#if LANES == 16
  if (bits == 4) { /* a permutation heeds only the lowest four bits */
    floats meanings;
#pragma GCC unroll 16
    for (int code = 0; code < 16; code++)
      meanings[code] = (float)om_value_of_code(format, code);
    return _mm512_permutexvar_ps((__m512i)(block >> 4 * place), meanings);
  }
#endif
  words top = block << (32 - bits - bits * place);
  if (format->precision)
    return small_float(format, top);
  return __builtin_convertvector(format->encoding == OM_SIGNED ? (signed_words)top >> (32 - bits)
                                                               : (signed_words)(top >> (32 - bits)),
                                 floats);
}

/* The last of a line may have fewer bytes. */
INLINED words load_block(const uint8_t *from, int64_t bytes) {
  words block = {0};
  memcpy(&block, from, bytes);
  return block;
}

/* Each lane's number from a row that has one for each group. `places` counts from the first's. */
INLINED floats by_group(const float *row, bool one_group, signed_words places) {
  if (one_group)
    return all_of(*row);
#if LANES == 16
  return _mm512_permutexvar_ps((__m512i)places, load_vector(OM_F32, row, 0));
#elif LANES == 8
  return _mm256_permutevar8x32_ps(load_vector(OM_F32, row, 0), (__m256i)places);
#else
  return (floats){row[places[0]], row[places[1]], row[places[2]], row[places[3]]};
#endif
}

typedef struct {
  code_lines lines;
  code_groups groups;
  const float *x, *sums;
  signed_words places;
  floats totals[DOTTED_TOGETHER];
} dotting;

INLINED void dot_block(int32_t dtype, dotting *d, int count, int64_t block, int64_t group,
                       int64_t bytes) {
  int codes = codes_in_a_lane(dtype);
  bool one_group = d->groups.group >= (int64_t)codes * LANES;
#pragma GCC unroll 4
  for (int64_t line = 0; line < count; line++) {
    words all = load_block(d->lines.data + line * d->lines.pitch + block * BLOCK_BYTES, bytes);
    floats part = {0};
#pragma GCC unroll 8
    for (int place = 0; place < codes; place++)
      part +=
          decode(dtype, all, place) * load_vector(OM_F32, d->x, (block * codes + place) * LANES);
    int64_t at = line * d->groups.pitch + group;
    if (d->groups.zeros)
      part -= by_group(d->groups.zeros + at, one_group, d->places) *
              load_vector(OM_F32, d->sums, block * LANES);
    d->totals[line] +=
        d->groups.scales ? part * by_group(d->groups.scales + at, one_group, d->places) : part;
  }
}

INLINED void dot_some(int32_t dtype, dotting d, int count, float *y) {
  int64_t size = (int64_t)codes_in_a_lane(dtype) * LANES,
          bytes = d.lines.length * 4 / codes_in_a_lane(dtype);
  int64_t blocks_to_a_group = (d.groups.group + size - 1) / size,
          groups_to_a_block = (size + d.groups.group - 1) / d.groups.group;
  int64_t block = 0, group = 0;
  for (int64_t left = blocks_to_a_group; block < bytes / BLOCK_BYTES; block++) {
    dot_block(dtype, &d, count, block, group, BLOCK_BYTES);
    if (--left == 0)
      left = blocks_to_a_group, group += groups_to_a_block;
  }
  if (bytes % BLOCK_BYTES)
    dot_block(dtype, &d, count, block, group, bytes % BLOCK_BYTES);
  for (int line = 0; line < count; line++)
    y[line] = sum_of_lanes(d.totals[line]);
}

INLINED void dot_as(int32_t dtype, float *y, dotting d) {
  for (int lane = 0; lane < LANES; lane++)
    d.places[lane] = (int32_t)((int64_t)lane * codes_in_a_lane(dtype) / d.groups.group);
  for (int64_t left = d.lines.count, some; left > 0; left -= some, y += some) {
    some = left < DOTTED_TOGETHER ? 1 : DOTTED_TOGETHER;
    if (some == 1)
      dot_some(dtype, d, 1, y);
    else
      dot_some(dtype, d, DOTTED_TOGETHER, y);
    d.lines.data += some * d.lines.pitch;
    d.groups.scales = d.groups.scales ? d.groups.scales + some * d.groups.pitch : NULL;
    d.groups.zeros = d.groups.zeros ? d.groups.zeros + some * d.groups.pitch : NULL;
  }
}

INLINED void add_block(int32_t dtype, float *y, const uint8_t *data, int64_t pitch, const float *x,
                       int64_t count, int64_t bytes) {
  floats sums[8];
  int codes = codes_in_a_lane(dtype);
#pragma GCC unroll 8
  for (int64_t place = 0; place < codes; place++)
    sums[place] = load_vector(OM_F32, y, place * LANES);
  for (int64_t line = 0; line < count; line++) {
    words all = load_block(data + line * pitch, bytes);
    __builtin_prefetch(data + (line + ADDED_TOGETHER) * pitch);
#pragma GCC unroll 8
    for (int place = 0; place < codes; place++)
      sums[place] += decode(dtype, all, place) * x[line];
  }
#pragma GCC unroll 8
  for (int64_t place = 0; place < codes; place++)
    store_vector(OM_F32, y, place * LANES, sums[place]);
}

INLINED void add_as(int32_t dtype, float *y, code_lines l, const float *x) {
  int64_t codes = codes_in_a_lane(dtype), bytes = l.length * 4 / codes;
  for (int64_t first = 0; first < l.count; first += ADDED_TOGETHER) {
    const uint8_t *data = l.data + first * l.pitch;
    int64_t some = smaller(ADDED_TOGETHER, l.count - first), at = 0;
    for (; at + BLOCK_BYTES <= bytes; at += BLOCK_BYTES)
      add_block(dtype, y + at / 4 * codes, data + at, l.pitch, x + first, some, BLOCK_BYTES);
    if (at < bytes)
      add_block(dtype, y + at / 4 * codes, data + at, l.pitch, x + first, some, bytes - at);
  }
}

/* With the type as a constant. */
#define FOR_CODE_TYPE(dtype, function, ...)                                                        \
  ((dtype) == OM_U4     ? function(OM_U4, __VA_ARGS__)                                             \
   : (dtype) == OM_I4   ? function(OM_I4, __VA_ARGS__)                                             \
   : (dtype) == OM_E2M1 ? function(OM_E2M1, __VA_ARGS__)                                           \
   : (dtype) == OM_U8   ? function(OM_U8, __VA_ARGS__)                                             \
   : (dtype) == OM_I8   ? function(OM_I8, __VA_ARGS__)                                             \
   : (dtype) == OM_E4M3 ? function(OM_E4M3, __VA_ARGS__)                                           \
                        : function(OM_E5M2, __VA_ARGS__))

static void dot_codes(float *y, const code_lines *lines, const code_groups *groups, const float *x,
                      const float *sums) {
  dotting d = {*lines, *groups, x, sums};
  FOR_CODE_TYPE(lines->dtype, dot_as, y, d);
}

static void add_codes(float *y, const code_lines *lines, const float *x) {
  FOR_CODE_TYPE(lines->dtype, add_as, y, *lines, x);
}
