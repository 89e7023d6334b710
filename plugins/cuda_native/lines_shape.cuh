/* How the kernels in lines.cuh divide lines among blocks and threads. */
#pragma once

#include "plugins/cuda_native/team.cuh"
#include "plugins/cuda_native/walk.cuh"

constexpr int LINE_THREADS = 256;

/* A line is cut into a few strips. A thread takes a batch of packs at once, one from the same place
 * in each strip, and so works out only one set of offsets. A block takes one slice of the strips.
 */
template <int N> struct LinesShape {
  Team team;
  int slices;
  int64_t slice_length, strip_length; /* in positions */
  Offsets<N> strip_strides;
};

/* A thread takes so many packs of a line before it pays to slice it, at two more launches. */
constexpr int MOST_PACKS = 32;

/* The counts are of packs. */
inline Team team_for(Gpu gpu, int64_t lines, int64_t length, int batch, bool across) {
  /* A line gets a thread for each batch, and more if the lines are too few to fill the GPU. */
  int64_t wanted = (int64_t)2 * gpu.multiprocessors * LINE_THREADS / lines;
  int size = power_of_two(most(divide_up(length, batch), least(length, wanted)), LINE_THREADS);
  if (!across)
    return {1, size};
  /* Neighbouring lines come 16 to a block, so that it reads whole cache lines. Short ones come as
   * few as 2, if that makes enough blocks without slicing them. */
  int64_t fewer = 16;
  while (fewer >= 2 && 2 * (lines / fewer) < gpu.multiprocessors)
    fewer /= 2;
  bool is_short = fewer >= 2 && length * fewer / LINE_THREADS <= MOST_PACKS;
  size = (int)least(size, LINE_THREADS / power_of_two(lines, is_short ? (int)fewer : 16));
  return {LINE_THREADS / size, size};
}

/* `lines` counts packs of them, and a pack has `run` positions. */
template <int N>
LinesShape<N> shape_lines(Gpu gpu, int64_t lines, const Walk<N> &positions, int run, int batch,
                          bool across) {
  Team team = team_for(gpu, lines, positions.count / run, batch, across);
  int64_t step = (int64_t)team.size * run, packs = divide_up(positions.count, step),
          blocks = divide_up(lines, LINE_THREADS / team.size);
  int64_t slices =
      packs <= MOST_PACKS ? 1 : most(1, least(packs / 4, 2 * gpu.multiprocessors / blocks));
  packs = most(1, divide_up(packs, slices));
  int64_t strips = divide_up(packs, divide_up(packs, batch));

  /* Strips divide the outermost axis, since only along that one does every step go as far. */
  const auto &outermost = positions.axes[most(positions.rank - 1, 0)];
  int64_t size = most(outermost.size, 1), unit = positions.rank > 1 ? 1 : step,
          strip = least(divide_up(size, strips * unit) * unit, size);
  LinesShape<N> shape = {.team = team, .strip_length = strip * (positions.count / size)};
  for (int t = 0; t < N; t++)
    shape.strip_strides[t] = strip * outermost.strides[t];
  shape.slice_length = most(1, divide_up(shape.strip_length, slices * step)) * step;
  shape.slices = (int)most(1, divide_up(shape.strip_length, shape.slice_length));
  return shape;
}
