/* The first rung: a thread for each sum of a product, in 64 bits throughout. It takes every case.
 * direct.cu shares the decoding of terms among a block, and tiled.cuh shares the elements too. */
#include "plugins/cuda_native/map.cuh"
#include "plugins/cuda_native/product.cuh"

namespace {

struct Plain {
  Data a, b;
  Output output;
  Side groups, rows, columns, terms;
  int64_t a_origin, origin[3], limits[3];
};

__device__ void advance(Offsets<MOVED> &at, const Offsets<MOVED> &by) {
#pragma unroll
  for (int i = 0; i < MOVED; i++)
    at[i] += by[i];
}

__global__ void __launch_bounds__(MAP_THREADS) plain_kernel(const __grid_constant__ Plain job) {
  Offsets<MOVED> start = {{job.a_origin, 0, 0, 0, job.origin[0], job.origin[1], job.origin[2]}};
  int64_t rest = thread_in_grid();
  auto take = [&](const Side &side) {
    advance(start, side(rest % side.count));
    rest /= side.count;
  };
  take(job.rows);
  take(job.columns);
  take(job.groups);
  int64_t split = rest, end = least((split + 1) * job.output.split_terms, job.terms.count);
  if (split >= job.output.splits)
    return;

  float sum = 0;
  for (int64_t term = split * job.output.split_terms; term < end; term++) {
    Offsets<MOVED> at = job.terms(term);
    advance(at, start);
    bool inside = true;
#pragma unroll
    for (int axis = 0; axis < 3; axis++)
      inside = inside && at[PLACE + axis] >= 0 && at[PLACE + axis] < job.limits[axis];
    if (inside)
      sum += job.a.load(at[A]) * job.b.load(at[B]);
  }
  job.output.deliver(sum, start[C] + split * job.output.split_stride, start[BIAS]);
}

int64_t sums_of(const Product &p) {
  return p.groups.count * p.rows.count * p.columns.count;
}

Division divide(Job &job, const Product &product) {
  job.last_resort = true;
  return {divide_up(sums_of(product), MAP_THREADS), 8, 1, 64};
}

void launch(Job &job, const Product &p, const Output &output) {
  Plain plain = {Data::of(p.tensors[A]),
                 Data::of(p.tensors[B]),
                 output,
                 p.groups,
                 p.rows,
                 p.columns,
                 p.terms,
                 p.a_origin};
  memcpy(plain.origin, p.origin, sizeof p.origin);
  memcpy(plain.limits, p.limits, sizeof p.limits);
  job.launch(plain_kernel, plain, divide_up(sums_of(p) * output.splits, MAP_THREADS), MAP_THREADS);
}

} // namespace

const ProductKernel plain_product = {divide, launch};
