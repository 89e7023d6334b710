/* Each thread takes a share of one cell's elements, and joins what it finds to the cell. */
#include "core/examiner/kernels.cuh"

#include <opmatch/elements.h>
#include <platform.cuh>

namespace {

using Cell = unsigned long long;

constexpr int THREADS = 256;
constexpr int64_t ENOUGH_THREADS = 1 << 18, FEWEST_PER_THREAD = 64;

struct Work {
  om_errand errand;
  om_errand_places places;
  int64_t cells, repeats, shares; /* a cell has up to `repeats` elements */
  int bits;                       /* of an element */
};

__device__ int64_t thread_number() {
  return (int64_t)blockIdx.x * THREADS + threadIdx.x;
}

__host__ __device__ int64_t repeats_along(const om_errand_axis &axis) {
  return (axis.extent + axis.period - 1) / axis.period;
}

/* Calls `visit` with the offset and the weight of each of this thread's elements. */
template <class Visit> __device__ void for_share(const Work &w, Visit visit) {
  for (int64_t repeat = thread_number() / w.cells; repeat < w.repeats; repeat += w.shares) {
    int64_t cell = thread_number() % w.cells, rest = repeat, offset = 0;
    double weight = 1;
    bool inside = true;
    for (int i = 0; i < w.errand.rank; i++) {
      const om_errand_axis &axis = w.errand.axes[i];
      int64_t place = cell % axis.cells + rest % repeats_along(axis) * axis.period;
      cell /= axis.cells;
      rest /= repeats_along(axis);
      inside &= place < axis.extent;
      offset += place * axis.stride;
      if (inside && axis.first_weight >= 0)
        weight *= w.places.weights[axis.first_weight + place];
    }
    if (inside)
      visit(offset, weight);
  }
}

__device__ Cell *cell_of(const Work &w) {
  return thread_number() < w.cells * w.shares ? (Cell *)w.places.cells + thread_number() % w.cells
                                              : nullptr;
}

__device__ Cell bits_at(const Work &w, int64_t offset) {
  return w.bits == 16   ? ((const uint16_t *)w.places.tensor)[offset]
         : w.bits == 32 ? ((const uint32_t *)w.places.tensor)[offset]
                        : ((const uint64_t *)w.places.tensor)[offset];
}

__device__ double value_at(const Work &w, int64_t offset) {
  if (w.errand.dtype == OM_F64)
    return ((const double *)w.places.tensor)[offset];
  unsigned bits = (unsigned)bits_at(w, offset);
  return w.errand.dtype == OM_F16 ? f16_to_float((unsigned short)bits)
                                  : __uint_as_float(bits << (32 - w.bits));
}

/* Ranks rise toward the end that the errand seeks. */
__device__ Cell rank_of(const Work &w, Cell bits) {
  Cell sign = 1ULL << (w.bits - 1), all = 2 * sign - 1;
  return (bits ^ (bits & sign ? all : sign)) ^ (w.errand.kind == OM_LEAST ? all : 0);
}

__device__ Cell bits_of(const Work &w, Cell rank) {
  Cell sign = 1ULL << (w.bits - 1), all = 2 * sign - 1;
  rank ^= w.errand.kind == OM_LEAST ? all : 0;
  return rank ^ (rank & sign ? sign : all);
}

__global__ void find_ends(const __grid_constant__ Work w) {
  Cell best = 0;
  if (Cell *cell = cell_of(w)) {
    for_share(w, [&](int64_t offset, double) {
      Cell rank = rank_of(w, bits_at(w, offset));
      best = rank > best ? rank : best;
    });
    atomicMax(cell, best);
  }
}

__global__ void store_ends(const __grid_constant__ Work w) {
  int64_t i = thread_number();
  if (i >= w.cells)
    return;
  Cell bits = bits_of(w, w.places.cells[i]);
  if (w.bits == 16)
    ((uint16_t *)w.places.result)[i] = (uint16_t)bits;
  else if (w.bits == 32)
    ((uint32_t *)w.places.result)[i] = (uint32_t)bits;
  else
    ((uint64_t *)w.places.result)[i] = bits;
}

/* The sums of a right output are exact, so the order in which shares join is no matter. */
__global__ void fold(const __grid_constant__ Work w) {
  double sum = 0;
  if (Cell *cell = cell_of(w)) {
    for_share(w, [&](int64_t offset, double weight) {
      double value = value_at(w, offset);
      sum += weight * (w.errand.grid != 0 ? rint(value / w.errand.grid) : value);
    });
    atomicAdd((double *)cell, sum);
  }
}

__global__ void digest(const __grid_constant__ Work w) {
  Cell sum = 0;
  if (Cell *cell = cell_of(w)) {
    for (int64_t i = thread_number(); i < w.repeats; i += w.shares)
      sum += om_digest_word(((const uint32_t *)w.places.tensor)[i], (uint32_t)i);
    atomicAdd(cell, sum);
  }
}

__global__ void copy(const __grid_constant__ Work w) {
  for (int64_t i = thread_number(); thread_number() < w.shares && i < w.repeats / 4; i += w.shares)
    ((uint4 *)w.places.result)[i] = ((const uint4 *)w.places.tensor)[i];
}

om_status launch(void (*kernel)(Work), const Work &w, int64_t threads, om_message *why) {
  return launch_kernel(kernel, w, (unsigned)((threads + THREADS - 1) / THREADS), THREADS, 0,
                       nullptr, why);
}

} // namespace

om_status launch_errand(const om_errand &errand, const om_errand_places &places, om_message *why) {
  Work w = {errand, places, om_errand_cells(&errand), 1, 1, om_format_of(errand.dtype)->bits};
  if (w.bits < 16)
    return om_say(why, OM_UNSUPPORTED, "its elements are too small");
  for (int i = 0; i < errand.rank; i++)
    w.repeats *= repeats_along(errand.axes[i]);
  while (w.cells * w.shares < ENOUGH_THREADS && w.repeats / w.shares > FEWEST_PER_THREAD)
    w.shares *= 2;
  bool seeks_ends = errand.kind == OM_LEAST || errand.kind == OM_MOST;
  om_status status = launch(seeks_ends               ? find_ends
                            : errand.kind == OM_FOLD ? fold
                            : errand.kind == OM_COPY ? copy
                                                     : digest,
                            w, w.cells * w.shares, why);
  return status == OM_OK && seeks_ends ? launch(store_ends, w, w.cells, why) : status;
}
