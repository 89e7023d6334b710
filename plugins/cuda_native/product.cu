/* Splitting a product's sums among blocks, and putting them together again. */
#include "plugins/cuda_native/product.cuh"

#include "plugins/cuda_native/lines.cuh"

namespace {

struct AddSplits : LineOp {
  enum { PARTS, RESULT, ADDEND };
  static constexpr int STREAMED = 1, TENSORS = 3;
  static constexpr unsigned SUMMED = set_of(PARTS);
  float alpha, beta;

  __device__ static void add(float &sum, Line, const float *v) {
    sum += v[PARTS];
  }
  __device__ void finish(Line, float sum, const Site<TENSORS> &site) const {
    site.blend(RESULT, beta, alpha * sum + site.load(ADDEND));
  }
};

/* Gives c the strides that it would have with no gaps, and returns a walk over its elements with
 * the offsets that AddSplits needs. */
Walk<3> close_gaps(Product &product) {
  Side *sides[] = {&product.groups, &product.rows, &product.columns};
  const Side before[] = {product.groups, product.rows, product.columns};
  Walk<3> elements;
  for (Side *side : sides)
    for (Side::Axis *axis = side->axes; axis < side->axes + side->rank; axis++) {
      int64_t stride = 1;
      for (const Side &other : before)
        for (const Side::Axis *inner = other.axes; inner < other.axes + other.rank; inner++)
          stride *= inner->strides[C] < axis->strides[C] ? inner->size : 1;
      elements.add(axis->size, {{stride, axis->strides[C], axis->strides[BIAS]}});
      axis->strides[C] = stride;
    }
  return elements.merged();
}

Output output_of(const Product &product) {
  return {Data::of(product.tensors[C]),
          Data::of(product.tensors[BIAS]),
          product.alpha,
          product.beta,
          false,
          1,
          product.terms.count};
}

} // namespace

void launch_product(Job &job, const Product &product, const ProductKernel &kernel, bool atomic) {
  Division division = kernel.divide(job, product);
  if (job.status != OM_OK)
    return;
  int64_t terms = product.terms.count;
  int64_t splits = least((int64_t)division.wanted * job.gpu.multiprocessors / division.blocks,
                         terms / division.fewest);
  if (splits < 2) {
    if (job.require(!atomic))
      kernel.launch(job, product, output_of(product));
    return;
  }

  Product parts = product;
  Walk<3> elements = close_gaps(parts), stored;
  int64_t share = divide_up(divide_up(terms, splits), division.step) * division.step;
  splits = divide_up(terms, share);
  stored.add(atomic ? 1 : splits, {{elements.count}});
  parts.tensors[C] = job.scratch_like({.rank = 1, .dims = {stored.count * elements.count}});
  job.nondeterministic = atomic;
  if (atomic)
    launch_copy(job, {}, parts.tensors[C]);
  kernel.launch(job, parts,
                {Data::of(parts.tensors[C]),
                 {},
                 1,
                 0,
                 atomic,
                 (int)splits,
                 share,
                 atomic ? 0 : elements.count});
  launch_lines(job, AddSplits{{}, product.alpha, product.beta},
               {parts.tensors[C], product.tensors[C], product.tensors[BIAS]}, elements, stored);
}
