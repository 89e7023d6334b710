/* Convolution's passes and gemm, each put as a Product; and the algorithms that they share. */
#include "plugins/cuda_native/product.cuh"

namespace {

/* A convolution's tensors as volumes, whichever of them is the gradient. */
struct Convolution {
  Tensor x, w, y;
  int64_t groups, inputs, outputs; /* the last two are channels to a group */
  int64_t stride[3], pad[3], dilation[3];
};

Convolution convolution_of(const Job &job, const char *x, const char *w, const char *y) {
  Convolution c = {as_volume(job.tensor(x)), as_volume(job.tensor(w)), as_volume(job.tensor(y)),
                   job.integer("groups")};
  c.inputs = c.w.dims[1];
  c.outputs = c.w.dims[0] / c.groups;
  for (int axis = 0; axis < 3; axis++) {
    c.stride[axis] = job.spatial("stride", axis, 1);
    c.pad[axis] = job.spatial("pad", axis, 0);
    c.dilation[axis] = job.spatial("dilation", axis, 1);
  }
  return c;
}

/* Adds a side's axis that moves the place by `step` along a spatial axis of `a`. */
void add_spatial(Product &product, Side &side, int axis, int64_t size, int64_t step, int other,
                 int64_t other_stride) {
  Offsets<MOVED> strides = {{step * product.tensors[A].strides[2 + axis]}};
  strides[other] = other_stride;
  strides[PLACE + axis] = step;
  side.add(size, strides);
}

void start_at(Product &product, int axis, int64_t place) {
  product.origin[axis] = place;
  product.limits[axis] = product.tensors[A].dims[2 + axis];
  product.a_origin += place * product.tensors[A].strides[2 + axis];
}

/* Rows are y's places, terms are a filter's weights, and columns are y's channels. */
Product forward(const Job &job) {
  Convolution c = convolution_of(job, "x", "w", "y");
  Tensor bias = job.tensor("bias");
  const int64_t *x = c.x.strides, *w = c.w.strides, *y = c.y.strides;
  Product p = {.tensors = {c.x, c.w, c.y, bias}, .alpha = 1, .beta = job.real("beta")};
  p.groups.add(c.groups, {{c.inputs * x[1], c.outputs * w[0], c.outputs * y[1],
                           c.outputs * bias.strides[0]}});
  p.columns.add(c.outputs, {{0, w[0], y[1], bias.strides[0]}});
  p.rows.add(c.x.dims[0], {{x[0], 0, y[0]}});
  p.terms.add(c.inputs, {{x[1], w[1]}});
  for (int axis = 0; axis < 3; axis++) {
    add_spatial(p, p.rows, axis, c.y.dims[2 + axis], c.stride[axis], C, y[2 + axis]);
    add_spatial(p, p.terms, axis, c.w.dims[2 + axis], c.dilation[axis], B, w[2 + axis]);
    start_at(p, axis, -c.pad[axis]);
  }
  return p;
}

/* The same with rows and terms exchanged. */
Product weight_gradient(const Job &job) {
  Convolution c = convolution_of(job, "x", "dw", "dy");
  const int64_t *x = c.x.strides, *w = c.w.strides, *y = c.y.strides;
  Product p = {.tensors = {c.x, c.y, c.w}, .alpha = 1, .beta = job.real("beta")};
  p.groups.add(c.groups, {{c.inputs * x[1], c.outputs * y[1], c.outputs * w[0]}});
  p.columns.add(c.outputs, {{0, y[1], w[0]}});
  p.rows.add(c.inputs, {{x[1], 0, w[1]}});
  p.terms.add(c.x.dims[0], {{x[0], y[0]}});
  for (int axis = 0; axis < 3; axis++) {
    add_spatial(p, p.rows, axis, c.w.dims[2 + axis], c.dilation[axis], C, w[2 + axis]);
    add_spatial(p, p.terms, axis, c.y.dims[2 + axis], c.stride[axis], B, y[2 + axis]);
    start_at(p, axis, -c.pad[axis]);
  }
  return p;
}

/* The places of dx that leave one remainder by the stride are reached by the same few taps, and are
 * a forward pass over dy with those, from the last to the first. So no product is spent on a zero.
 */
Product data_gradient(const Job &job, const Convolution &c, const int64_t (&remainders)[3]) {
  const int64_t *x = c.x.strides, *w = c.w.strides, *y = c.y.strides;
  Product p = {.tensors = {c.y, c.w, c.x}, .alpha = 1, .beta = job.real("beta")};
  p.groups.add(c.groups, {{c.outputs * y[1], c.outputs * w[0], c.inputs * x[1]}});
  p.columns.add(c.inputs, {{0, w[1], x[1]}});
  p.rows.add(c.x.dims[0], {{y[0], 0, x[0]}});
  p.terms.add(c.outputs, {{y[1], w[0]}});
  for (int axis = 0; axis < 3; axis++) {
    int64_t stride = c.stride[axis], dilation = c.dilation[axis],
            reach = remainders[axis] + c.pad[axis];
    int64_t taps = 0, last = 0, gap = 1;
    for (int64_t tap = 0; tap < c.w.dims[2 + axis]; tap++)
      if ((reach - tap * dilation) % stride == 0) {
        gap = taps++ ? tap - last : gap;
        last = tap;
      }
    add_spatial(p, p.rows, axis, divide_up(c.x.dims[2 + axis] - remainders[axis], stride), 1, C,
                stride * x[2 + axis]);
    add_spatial(p, p.terms, axis, taps, gap * dilation / stride, B, -gap * w[2 + axis]);
    start_at(p, axis, (reach - last * dilation) / stride);
    p.tensors[B] = p.tensors[B].advanced(last * w[2 + axis]);
    p.tensors[C] = p.tensors[C].advanced(remainders[axis] * x[2 + axis]);
  }
  return p;
}

Product gemm(const Job &job) {
  Tensor a = job.tensor("a"), b = job.tensor("b"), c = job.tensor("c"), bias = job.tensor("bias");
  auto stride = [](const Tensor &matrices, int axis) { return matrices.stride_within(3, axis); };
  Product p = {.tensors = {a, b, c, bias},
               .limits = {1, 1, 1},
               .alpha = job.real("alpha"),
               .beta = job.real("beta")};
  /* A batch that shares one b is just more rows. */
  (stride(b, 0) ? p.groups : p.rows)
      .add(c.rank == 3 ? c.dims[0] : 1, {{stride(a, 0), stride(b, 0), stride(c, 0)}});
  p.rows.add(c.dims[c.rank - 2], {{stride(a, 1), 0, stride(c, 1)}});
  p.columns.add(c.dims[c.rank - 1], {{0, stride(b, 2), stride(c, 2), bias.strides[0]}});
  p.terms.add(a.dims[a.rank - 1], {{stride(a, 2), stride(b, 1)}});
  return p;
}

void launch_data_gradient(Job &job, const ProductKernel &kernel) {
  Convolution c = convolution_of(job, "dx", "w", "dy");
  auto remainders = [&](int axis) { return least(c.stride[axis], c.x.dims[2 + axis]); };
  /* The launches follow each other, so they can share their workspace. */
  size_t workspace = 0;
  for (int64_t d = 0; d < remainders(0); d++)
    for (int64_t h = 0; h < remainders(1); h++)
      for (int64_t w = 0; w < remainders(2); w++) {
        job.workspace = 0;
        launch_product(job, data_gradient(job, c, {d, h, w}), kernel, false);
        workspace = most((int64_t)workspace, (int64_t)job.workspace);
      }
  job.workspace = workspace;
}

void launch(Job &job, const ProductKernel &kernel, bool atomic) {
  if (om_is_op(job.problem, "conv.dgrad"))
    return launch_data_gradient(job, kernel);
  bool weights = om_is_op(job.problem, "conv.wgrad");
  launch_product(job,
                 weights                         ? weight_gradient(job)
                 : om_is_op(job.problem, "gemm") ? gemm(job)
                                                 : forward(job),
                 kernel, atomic);
  if (Tensor dbias = job.tensor("dbias"))
    launch_sum(job, job.tensor("dy"), dbias.per_channel(job.tensor("dy").rank));
}

template <const ProductKernel &KERNEL, bool ATOMIC> void launch_with(Job &job) {
  launch(job, KERNEL, ATOMIC);
}

} // namespace

#define BOTH_WAYS(name, kernel)                                                                    \
  {"gemm conv.fwd conv.dgrad conv.wgrad", name, launch_with<kernel, false>}, {                     \
    "conv.wgrad", name ":atomic", launch_with<kernel, true>                                        \
  }

const Algorithm product_algorithms[] = {
    BOTH_WAYS("direct", direct_product),     BOTH_WAYS("mma_128x64", mma_128x64),
    BOTH_WAYS("mma_128x128", mma_128x128),   BOTH_WAYS("mma_64x64", mma_64x64),
    BOTH_WAYS("fma_128x64", fma_128x64),     BOTH_WAYS("fma_128x32", fma_128x32),
    BOTH_WAYS("fma_64x64", fma_64x64),       BOTH_WAYS("tf32_128x64", tf32_128x64),
    BOTH_WAYS("tf32_128x128", tf32_128x128), BOTH_WAYS("tf32_64x64", tf32_64x64),
    BOTH_WAYS("plain", plain_product),       {}};
