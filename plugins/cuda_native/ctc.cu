/* CTC in log space (Graves et al., 2006), for any blank, ragged lengths and labels of any length.
 *
 * Softmax fills dx. Then two blocks for each item sweep its frames, one from each end, and a warp
 * for each frame takes the alignments' shares off the classes that occur. Each class has one
 * writer, so the result is deterministic. An item's states are its labels with a blank around and
 * between. */
#include "plugins/cuda_native/data.cuh"
#include "plugins/cuda_native/softmax.cuh"
#include "plugins/cuda_native/team.cuh"

namespace {

constexpr int THREADS = 256;

/* The lengths reach the device as arguments, for this many items to a launch. */
constexpr int MOST_ITEMS = 256;

/* A sweep keeps three rows of states, each after two that can never be reached. */
constexpr int ROWS = 3, MARGIN = 2, MOST_SHARED_BYTES = 32 << 10;

struct Item {
  int start, labels, frames;

  __device__ int states() const {
    return 2 * labels + 1;
  }
};

/* Of a label: the next one of its class or -1, and whether it is the first of them. */
struct Link {
  int next, is_first;
};

struct Frames {
  Data data;
  int64_t frame_stride, item_stride, class_stride;

  static Frames of(const Tensor &tensor, int64_t first_item) {
    return {Data::of(tensor.advanced(first_item * tensor.strides[1])), tensor.strides[0],
            tensor.strides[1], tensor.strides[2]};
  }

  __device__ int64_t at(int frame, int item, int64_t label) const {
    return frame * frame_stride + item * item_stride + label * class_stride;
  }
  __device__ float load(int frame, int item, int64_t label = 0) const {
    return data.load(at(frame, item, label));
  }
};

struct Batch {
  Frames x, dx, peaks, log_totals;
  Data targets, losses;
  int64_t target_stride, loss_stride, classes;
  int count, frames, most_states, blank;
  bool zero_infinity;
  float *tables;      /* for each item and direction: each state's log chance at each frame */
  float *rows;        /* for each of those too, unless shared memory has the room */
  float *likelihoods; /* logs */
  Link *links;
  Item items[MOST_ITEMS];

  __device__ int class_of(int item, int state) const {
    return state % 2 ? targets.as<int>((items[item].start + state / 2) * target_stride) : blank;
  }

  __device__ float emission(int frame, int item, int label) const {
    return x.load(frame, item, label) - peaks.load(frame, item) - log_totals.load(frame, item);
  }

  __device__ float *table(int item, int direction, int frame) const {
    return tables + (((int64_t)item * 2 + direction) * frames + frame) * most_states;
  }
};

__device__ float log_sum(float a, float b, float c) {
  float peak = larger(a, larger(b, c));
  return peak == -INFINITY
             ? peak
             : peak + __logf(fast_exp(a - peak) + fast_exp(b - peak) + fast_exp(c - peak));
}

struct Seat {
  int frame, item, lane;
};

/* In a kernel with a warp for each frame of each item. */
__device__ Seat own_frame(const Batch &batch) {
  int64_t index = (int64_t)blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP;
  return {(int)(index / batch.count), (int)(index % batch.count), (int)threadIdx.x % WARP};
}

/* The tables start as the emissions, which keeps their gathering out of the chain of frames. */
__global__ void __launch_bounds__(THREADS) emission_kernel(const __grid_constant__ Batch batch) {
  auto [frame, item, lane] = own_frame(batch);
  for (int s = lane; frame < batch.items[item].frames && s < batch.items[item].states(); s += WARP)
    batch.table(item, 0, frame)[s] = batch.table(item, 1, frame)[s] =
        batch.emission(frame, item, batch.class_of(item, s));
}

__device__ void link_labels(const Batch &batch, int item) {
  Item it = batch.items[item];
  for (int label = (int)threadIdx.x; label < it.labels; label += THREADS) {
    Link link = {-1, true};
    for (int other = it.labels - 1; other >= 0; other--)
      if (other != label &&
          batch.class_of(item, 2 * other + 1) == batch.class_of(item, 2 * label + 1))
        link = {other > label ? other : link.next, other > label};
    batch.links[it.start + label] = link;
  }
}

__global__ void __launch_bounds__(THREADS) sweep_kernel(const __grid_constant__ Batch batch) {
  SHARED_DYNAMIC(shared);
  int item = (int)blockIdx.x / 2, backward = (int)blockIdx.x % 2,
      pitch = batch.most_states + MARGIN;
  int frames = batch.items[item].frames, states = batch.items[item].states();
  /* From the end it is the same recursion, with frames and states in reverse. */
  auto mirror = [=](int i, int count) { return backward ? count - 1 - i : i; };
  float *before =
      (batch.rows ? batch.rows + (int64_t)blockIdx.x * ROWS * pitch : (float *)shared) + MARGIN;
  float *now = before + pitch, *skip_cost = now + pitch;

  for (int s = (int)threadIdx.x - MARGIN; s < states; s += THREADS) {
    bool may_skip = s >= 2 && batch.class_of(item, mirror(s, states)) !=
                                  batch.class_of(item, mirror(s - 2, states));
    before[s] = s == 0 ? 0 : -INFINITY;
    now[s] = -INFINITY;
    skip_cost[s] = may_skip ? 0 : -INFINITY;
  }
  if (backward)
    link_labels(batch, item);
  __syncthreads();

  /* Only this thread writes its states' chances, so it can fetch its first one's two frames ahead.
   */
  auto fetch = [&](int frame, int s) {
    return frame < frames && s < states
               ? batch.table(item, backward, mirror(frame, frames))[mirror(s, states)]
               : 0;
  };
  float next = fetch(0, (int)threadIdx.x), after_next = fetch(1, (int)threadIdx.x);
  for (int frame = 0; frame < frames; frame++) {
    float *chances = batch.table(item, backward, mirror(frame, frames)), emission = next;
    next = after_next;
    after_next = fetch(frame + 2, (int)threadIdx.x);
    for (int s = (int)threadIdx.x; s < states; s += THREADS, emission = fetch(frame, s))
      now[s] = chances[mirror(s, states)] =
          emission + log_sum(before[s], before[s - 1], before[s - 2] + skip_cost[s]);
    float *older = before;
    before = now;
    now = older;
    __syncthreads();
  }
  if (threadIdx.x == 0 && !backward) {
    float likelihood = batch.likelihoods[item] =
        log_sum(before[states - 1], before[states - 2], -INFINITY);
    batch.losses.store(item * batch.loss_stride,
                       batch.zero_infinity && likelihood == -INFINITY ? 0 : -likelihood);
  }
}

__global__ void __launch_bounds__(THREADS) gradient_kernel(const __grid_constant__ Batch batch) {
  auto [frame, item, lane] = own_frame(batch);
  if (frame >= batch.frames)
    return;
  Item it = batch.items[item];
  float likelihood = batch.likelihoods[item];
  if (frame >= it.frames || likelihood == -INFINITY) {
    for (int64_t label = lane; label < batch.classes; label += WARP)
      batch.dx.data.store(batch.dx.at(frame, item, label), 0);
    return;
  }
  /* Both sweeps count this frame's emission. */
  const float *alpha = batch.table(item, 0, frame), *beta = batch.table(item, 1, frame);
  auto share = [&](int state, float emission) {
    return fast_exp(alpha[state] + beta[state] - likelihood - emission);
  };

  for (int first = lane; first < it.labels; first += WARP) {
    if (!batch.links[it.start + first].is_first)
      continue;
    int label = batch.class_of(item, 2 * first + 1);
    float emission = batch.emission(frame, item, label), shares = 0;
    for (int same = first; same >= 0; same = batch.links[it.start + same].next)
      shares += share(2 * same + 1, emission);
    batch.dx.data.store(batch.dx.at(frame, item, label), fast_exp(emission) - shares);
  }
  float emission = batch.emission(frame, item, batch.blank), shares = 0;
  for (int gap = lane; gap <= it.labels; gap += WARP)
    shares += share(2 * gap, emission);
  shares = combine_in_warp(shares, {1, WARP}, [](float a, float b) { return a + b; });
  if (lane == 0)
    batch.dx.data.store(batch.dx.at(frame, item, batch.blank), fast_exp(emission) - shares);
}

void ctc(Job &job) {
  Tensor x = job.tensor("x"), dx = job.tensor("dx"), targets = job.tensor("targets"),
         loss = job.tensor("loss"), frames = x;
  const int64_t *labels = om_integers(job.problem, "target_lengths"),
                *lengths = om_integers(job.problem, "input_lengths");
  int64_t items = x.dims[1], states = 1, together = least(items, MOST_ITEMS);
  for (int64_t item = 0; item < items; item++)
    states = most(states, 2 * labels[item] + 1);
  if (!job.require(targets.count() < INT32_MAX / 4 && x.dims[0] < INT32_MAX / 2,
                   "CTC needs fewer than 2^29 labels and 2^30 frames"))
    return;
  frames.dims[2] = 1;
  Tensor peaks = job.scratch_like(frames), log_totals = job.scratch_like(frames);
  launch_softmax(job, x, dx, 2, false, peaks, log_totals);

  int64_t row_floats = ROWS * (states + MARGIN);
  bool fits = row_floats * sizeof(float) <= MOST_SHARED_BYTES;
  Batch batch = {.targets = Data::of(targets),
                 .target_stride = targets.strides[0],
                 .loss_stride = loss.strides[0],
                 .classes = x.dims[2],
                 .frames = (int)x.dims[0],
                 .most_states = (int)states,
                 .blank = (int)job.integer("blank"),
                 .zero_infinity = job.integer("zero_infinity") != 0,
                 .tables = job.scratch<float>(together * 2 * x.dims[0] * states),
                 .rows = fits ? nullptr : job.scratch<float>(together * 2 * row_floats),
                 .likelihoods = job.scratch<float>(together),
                 .links = job.scratch<Link>(targets.count())};
  for (int64_t first = 0, start = 0; first < items; first += MOST_ITEMS) {
    batch.x = Frames::of(x, first);
    batch.dx = Frames::of(dx, first);
    batch.peaks = Frames::of(peaks, first);
    batch.log_totals = Frames::of(log_totals, first);
    batch.losses = Data::of(loss.advanced(first * loss.strides[0]));
    batch.count = (int)least(items - first, MOST_ITEMS);
    for (int i = 0; i < batch.count; start += labels[first + i++])
      batch.items[i] = {(int)start, (int)labels[first + i], (int)lengths[first + i]};
    int64_t frame_blocks = divide_up(x.dims[0] * batch.count, THREADS / WARP);
    job.launch(emission_kernel, batch, frame_blocks, THREADS);
    job.launch(sweep_kernel, batch, 2 * batch.count, THREADS,
               fits ? row_floats * sizeof(float) : 0);
    job.launch(gradient_kernel, batch, frame_blocks, THREADS);
  }
}

} // namespace

const Algorithm ctc_algorithms[] = {{"ctc", "log_space", ctc}, {}};
