/* Combining a value across a team of threads, in an order that never changes. */
#pragma once

#include "plugins/cuda_native/job.cuh"

constexpr int WARP = 32;

/* T is a whole number of words. */
template <class T> __device__ T from_lane_xor(T value, int distance) {
  unsigned words[sizeof(T) / 4];
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (unsigned &word : words)
    word = __shfl_xor_sync(~0U, word, distance);
  memcpy(&value, words, sizeof value);
  return value;
}

/* A team is `size` threads that stand `stride` apart; both are powers of two. */
struct Team {
  int stride, size;

  __device__ int member() const {
    return (int)threadIdx.x >> (__ffs(stride) - 1) & (size - 1);
  }

  __device__ int teams(int threads) const {
    return threads >> (__ffs(size) - 1);
  }

  /* Which of the block's teams this thread is in. */
  __device__ int number() const {
    return stride > 1 ? (int)threadIdx.x & (stride - 1) : (int)threadIdx.x >> (__ffs(size) - 1);
  }
};

/* Of the part of the team that is in this warp. Every member gets the same bits. */
template <class T, class Merge> __device__ T combine_in_warp(T value, Team team, Merge merge) {
  for (int distance = team.stride; distance < team.stride * team.size && distance < WARP;
       distance *= 2) {
    T other = from_lane_xor(value, distance);
    bool second = threadIdx.x & distance;
    value = merge(second ? other : value, second ? value : other);
  }
  return value;
}

/* All the THREADS of the block must call it. */
template <int THREADS, class T, class Merge> __device__ T combine(T value, Team team, Merge merge) {
  SHARED(T, parts, THREADS);
  value = combine_in_warp(value, team, merge);
  int span = team.stride * team.size, step = team.stride > WARP ? team.stride : WARP;
  if (span <= step)
    return value;
  parts[threadIdx.x] = value;
  __syncthreads();
  int first = ((int)threadIdx.x & -span) + ((int)threadIdx.x & (step - 1));
  value = parts[first];
#pragma unroll 1
  for (int other = step; other < span; other += step)
    value = merge(value, parts[first + other]);
  __syncthreads();
  return value;
}
