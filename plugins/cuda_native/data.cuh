/* Reading and writing elements of any type as floats, alone or in packs of 16 bytes. */
#pragma once

#include "plugins/cuda_native/walk.cuh"

/* The two half types share their kernels. Which one it is costs a branch that a warp never splits
 * on. */
__device__ inline float half_to_float(int dtype, unsigned bits) {
  return dtype == OM_F16 ? f16_to_float((unsigned short)bits) : __uint_as_float(bits << 16);
}

__device__ inline unsigned pack_halves(int dtype, float first, float second) {
  return dtype == OM_F16 ? pack_f16(first, second) : pack_bf16(first, second);
}

/* A tensor as a kernel sees it. One with no type reads as 0 and takes no writes. */
struct Data {
  char *base;
  int dtype;

  static Data of(const Tensor &tensor) {
    return {tensor.data, tensor.dtype};
  }

  template <class T> __device__ T &as(int64_t at) const {
    return ((T *)base)[at];
  }

  __device__ unsigned bits(int64_t at) const {
    return dtype == OM_F32 ? as<unsigned>(at) : dtype ? as<unsigned short>(at) : 0;
  }

  __device__ float value_of(unsigned bits) const {
    return dtype == OM_F32 ? __uint_as_float(bits) : half_to_float(dtype, bits);
  }

  __device__ float load(int64_t at) const {
    return value_of(bits(at));
  }

  __device__ void store(int64_t at, float value) const {
    if (dtype == OM_F32)
      as<float>(at) = value;
    else if (dtype)
      as<unsigned short>(at) = (unsigned short)pack_halves(dtype, value, 0);
  }

  /* A pack is 4 elements of f32 or 8 of a half type. */
  template <int WIDTH> __device__ uint4 &pack_at(int64_t at) const {
    return *(uint4 *)(base + at * (16 / WIDTH));
  }

  template <int WIDTH> __device__ void unpack(uint4 pack, float (&values)[WIDTH]) const {
    const unsigned words[] = {pack.x, pack.y, pack.z, pack.w};
    auto as_type = [&](int type) {
#pragma unroll
      for (int i = 0; i < WIDTH; i++)
        values[i] = WIDTH == 4 ? __uint_as_float(words[i % 4])
                               : half_to_float(type, words[i / 2] >> (i % 2 * 16));
    };
    dtype == OM_F16 ? as_type(OM_F16) : as_type(OM_BF16); /* one branch to a pack */
  }

  template <int WIDTH> __device__ void store(int64_t at, const float (&values)[WIDTH]) const {
    auto as_type = [&](int type) {
      auto word = [&](int i) {
        return WIDTH == 4 ? __float_as_uint(values[i % WIDTH])
                          : pack_halves(type, values[2 * i % WIDTH], values[(2 * i + 1) % WIDTH]);
      };
      pack_at<WIDTH>(at) = uint4{word(0), word(1), word(2), word(3)};
    };
    if (WIDTH == 1)
      store(at, values[0]);
    else
      dtype == OM_F16 ? as_type(OM_F16) : as_type(OM_BF16);
  }
};

template <class... Members> __host__ __device__ constexpr unsigned set_of(Members... members) {
  return (0U | ... | (1U << members));
}

/* A pack of each of the first COUNT tensors. It starts as zeros. */
template <int COUNT> struct Fetched {
  uint4 packs[COUNT];
};

/* The tensors of a kernel that goes through them element by element, WIDTH at a time. Fetching is
 * apart from unpacking, so that all of a step's loads are under way before any is waited for. */
template <int N> struct Streams {
  Data data[N];
  unsigned read = 0, written = 0; /* sets of tensors */
  unsigned spread = 0;            /* those with one element for a whole pack */

  /* The same, with what `pack_type` has found in a form that the compiler can use. */
  template <int TYPE> __device__ Streams known(unsigned known_spread) const {
    Streams copy = *this;
    copy.spread = known_spread;
#pragma unroll
    for (int t = 0; t < N; t++)
      if (TYPE && !(known_spread >> t & 1))
        copy.data[t].dtype = TYPE;
    return copy;
  }

  /* The first tensor is what packs run along. */
  __device__ bool is_spread(int t) const {
    return t > 0 && spread >> t & 1;
  }

  template <int WIDTH, int COUNT>
  __device__ void fetch(Fetched<COUNT> &fetched, const Offsets<N> &at, unsigned wanted) const {
#pragma unroll
    for (int t = 0; t < COUNT; t++)
      if (wanted >> t & 1 && read >> t & 1) {
        if (WIDTH == 1 || is_spread(t))
          fetched.packs[t].x = data[t].bits(at[t]);
        else
          fetched.packs[t] = data[t].template pack_at<WIDTH>(at[t]);
      }
  }

  /* Calls `visit(values, i)` on each element's values, and stores those of the `results` set. */
  template <int WIDTH, int COUNT, class Visit>
  __device__ void process(const Fetched<COUNT> &fetched, const Offsets<N> &at, unsigned results,
                          Visit visit) const {
    float values[COUNT][WIDTH];
#pragma unroll
    for (int t = 0; t < COUNT; t++)
      unpack(t, fetched.packs[t], values[t]);
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
      float element[COUNT];
#pragma unroll
      for (int t = 0; t < COUNT; t++)
        element[t] = values[t][i];
      visit(element, i);
#pragma unroll
      for (int t = 0; t < COUNT; t++)
        values[t][i] = element[t];
    }
#pragma unroll
    for (int t = 0; t < COUNT; t++)
      if (results >> t & 1 && written >> t & 1)
        data[t].store(at[t], values[t]);
  }

  template <int WIDTH> __device__ void unpack(int t, uint4 pack, float (&values)[WIDTH]) const {
    if (WIDTH > 1 && !is_spread(t))
      return data[t].unpack(pack, values);
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
      values[i] = data[t].value_of(pack.x);
  }
};

/* `inner` is the walk that packs run along. */
template <int N> Streams<N> streams_of(const Tensor (&tensors)[N], const Walk<N> &inner) {
  Streams<N> streams;
  for (int t = 0; t < N; t++) {
    streams.data[t] = Data::of(tensors[t]);
    streams.read |= (tensors[t].access & OM_READ ? 1U : 0) << t;
    streams.written |= (tensors[t].access & OM_WRITE ? 1U : 0) << t;
    streams.spread |= (inner.axes[0].strides[t] == 0 ? 1U : 0) << t;
  }
  return streams;
}

/* How many elements of the first `count` tensors can move as one along `inner`: 8, 4 or else 1. */
template <int N>
int pack_width(const Tensor (&tensors)[N], int count, const Walk<N> &inner, const Walk<N> &outer) {
  int width = tensors->pack_width();
  for (int t = 0; t < count; t++) {
    bool spread = t > 0 && inner.axes[0].strides[t] == 0;
    if (!spread && !(tensors[t].pack_width() == width && tensors[t].offset % width == 0 &&
                     inner.runs_in_packs(t, width) && outer.steps_in_packs(t, width)))
      return 1;
  }
  return width;
}

/* The type of those packs, if they have one and just this set of the tensors is spread; or else 0.
 */
template <int N>
int pack_type(const Tensor (&tensors)[N], int count, unsigned spread, const Walk<N> &inner,
              const Walk<N> &outer) {
  for (int t = 1; t < count; t++) {
    bool is_spread = inner.axes[0].strides[t] == 0;
    if (tensors[t] &&
        (spread >> t & 1 ? !is_spread : is_spread || tensors[t].dtype != tensors->dtype))
      return 0;
  }
  return pack_width(tensors, count, inner, outer) > 1 ? tensors->dtype : 0;
}

__host__ __device__ constexpr int width_of(int pack_type) {
  return !pack_type ? 1 : pack_type == OM_F32 ? 4 : 8;
}

/* Unlike fmaxf, it keeps a NaN. */
__device__ inline float larger(float a, float b) {
  return a > b || a != a ? a : b;
}
