/* Ops that move values by index: gather, scatter_add and unpooling. */
#include "plugins/cuda_native/map.cuh"

namespace {

/* A listed tensor has an element for each index, and an indexed one is what the indices point into.
 */
enum { LISTED, INDICES, INDEXED, OFFSETS };

struct Pointers {
  Data listed, indices, indexed;
  Walk<1> places; /* from an index to an offset */

  __device__ int64_t target(const Offsets<OFFSETS> &at) const {
    return at[INDEXED] + places(indices.as<int64_t>(at[INDICES]))[0];
  }
};

struct Gather : Pointers {
  __device__ void operator()(const Offsets<OFFSETS> &at) const {
    listed.store(at[LISTED], indexed.load(target(at)));
  }
};

struct Scatter : Pointers {
  __device__ void operator()(const Offsets<OFFSETS> &at) const {
    indexed.store(target(at), listed.load(at[LISTED]));
  }
};

struct AddAtomically : Pointers {
  __device__ void operator()(const Offsets<OFFSETS> &at) const {
    atomicAdd(&indexed.as<float>(target(at)), listed.load(at[LISTED]));
  }
};

/* A thread goes along the whole axis, so no other touches its sums. */
struct AddInOrder : Pointers {
  int64_t length, listed_stride, index_stride;

  __device__ void operator()(Offsets<OFFSETS> at) const {
    for (int64_t i = 0; i < length; i++, at[LISTED] += listed_stride, at[INDICES] += index_stride)
      indexed.as<float>(target(at)) += listed.load(at[LISTED]);
  }
};

/* The indices count through the axes from `first` to `last`, in logical order. */
template <class Op>
void launch_pointers(Job &job, Op op, const Tensor &listed, const Tensor &indexed, int first,
                     int last) {
  Tensor indices = job.tensor("indices");
  Walk<1> places;
  for (int axis = last; axis >= first; axis--)
    places.axes[places.rank++] = {
        indexed.dims[axis], {{indexed.strides[axis]}}, Divider::by(indexed.dims[axis])};
  (Pointers &)op = {Data::of(listed), Data::of(indices), Data::of(indexed), places.merged()};
  launch_each(job, op, {listed, indices, indexed.pinned(listed, first, last)});
}

void gather(Job &job) {
  int axis = (int)job.integer("axis");
  launch_pointers(job, Gather{}, job.tensor("y"), job.tensor("x"), axis, axis);
}

void unpool(Job &job) {
  Tensor y = job.tensor("y");
  launch_copy(job, {}, y);
  launch_pointers(job, Scatter{}, job.tensor("x"), y, 2, y.rank - 1);
}

void unpool_backward(Job &job) {
  Tensor dy = job.tensor("dy");
  launch_pointers(job, Gather{}, job.tensor("dx"), dy, 2, dy.rank - 1);
}

/* Sums in a half type would stall, so they are taken in an f32 copy. */
template <bool ATOMIC> void scatter_add(Job &job) {
  int axis = (int)job.integer("axis");
  Tensor x = job.tensor("x"), y = job.tensor("y"),
         sums = y.dtype == OM_F32 ? y : job.scratch_like(y);
  if (y.dtype != OM_F32)
    launch_copy(job, y, sums);
  job.nondeterministic = ATOMIC;
  if (ATOMIC) {
    launch_pointers(job, AddAtomically{}, x, sums, axis, axis);
  } else {
    AddInOrder op = {{}, x.dims[axis], x.strides[axis], job.tensor("indices").strides[axis]};
    x.dims[axis] = 1;
    launch_pointers(job, op, x, sums, axis, axis);
  }
  if (y.dtype != OM_F32)
    launch_copy(job, sums, y);
}

} // namespace

const Algorithm indexing_algorithms[] = {{"gather", "gather", gather},
                                         {"maxunpool.fwd", "scatter", unpool},
                                         {"maxunpool.bwd", "gather", unpool_backward},
                                         {"scatter_add", "atomic", scatter_add<true>},
                                         {"scatter_add", "in_order", scatter_add<false>},
                                         {}};
