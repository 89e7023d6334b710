/* A product in the form that the fast kernels take. Within a group, an offset is one word, and so
 * are all the coordinates of a place: finding an element and whether it is padding is two
 * additions, a subtraction and a mask. What does not fit that is left to the plain kernel. */
#pragma once

#include "plugins/cuda_native/product.cuh"

/* The part of an element's address that comes from its row or column, or from its term. The sum of
 * the two parts wraps around, so either may stand for a negative number. */
struct alignas(8) Half {
  unsigned offset, place;
};

/* `place` has a field for each coordinate that can leave the image, biased so that its top bit is
 * set just when it is not negative. The lowest field is for being past the last row or term. */
struct Factor {
  Data data;
  Half origin;
  unsigned limits, top_bits;

  static constexpr unsigned TAIL_BITS = 3, TAIL_ORIGIN = 4, PAST_THE_END = ~0U;

  __device__ bool has(Half line, Half term) const {
    unsigned place = line.place + term.place;
    return (place & ~(place - limits) & top_bits) == top_bits;
  }

  __device__ Factor advanced(int64_t elements) const {
    Factor moved = *this;
    moved.data.base += elements * (data.dtype == OM_F32 ? 4 : 2);
    return moved;
  }

  /* T is an unsigned type of the element's size. */
  template <class T> __device__ float load(Half line, Half term) const {
    unsigned bits = has(line, term) ? data.as<T>(line.offset + term.offset) : 0;
    return sizeof(T) == 4 ? __uint_as_float(bits) : half_to_float(data.dtype, bits);
  }
};

struct Compact {
  static constexpr int WORD =
      BIAS; /* in rows and terms, the packed place stands where the bias would */
  Factor a, b;
  Output output;
  Walk<4> groups, rows, terms;
  int columns;
  Offsets<4> column_strides;

  __device__ Half row(int index) const {
    if (index >= rows.count)
      return {0, a.origin.place + Factor::PAST_THE_END};
    Offsets<4> at = rows(index);
    return {a.origin.offset + (unsigned)at[A], a.origin.place + (unsigned)at[WORD]};
  }

  __device__ Half column(int index) const {
    return {b.origin.offset + index * (unsigned)column_strides[B],
            b.origin.place + (index < columns ? 0 : Factor::PAST_THE_END)};
  }

  __device__ void term(int index, int end, Half &in_a, Half &in_b) const {
    Offsets<4> at = terms(index < end ? index : 0);
    in_a = {(unsigned)at[A], index < end ? (unsigned)at[WORD] : Factor::PAST_THE_END};
    in_b = {(unsigned)at[B], index < end ? 0 : Factor::PAST_THE_END};
  }

  __device__ int first_term(int split) const {
    return (int)least(split * output.split_terms, terms.count);
  }
};

/* Refuses the product, through the job, if it does not fit. */
Compact compact(Job &job, const Product &product, const Output &output);

/* Takes the next digit, in this base, off a block's number. */
__device__ inline int next_digit(unsigned &number, int64_t base) {
  unsigned digit = number % (unsigned)base;
  number /= (unsigned)base;
  return (int)digit;
}
