/* What an algorithm's launch code works with.
 *
 * That code runs twice. A rehearsal has no data and launches nothing: it finds whether the
 * algorithm takes the problem, what it declares and how much workspace it draws. So there is no
 * plan to keep. */
#pragma once

#include <platform.cuh>

#include "plugins/cuda_native/tensor.cuh"

__host__ __device__ constexpr int64_t divide_up(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

__host__ __device__ constexpr int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

__host__ __device__ constexpr int64_t most(int64_t a, int64_t b) {
  return a > b ? a : b;
}

/* The first power of two that reaches `wanted`, up to `limit`. */
constexpr int power_of_two(int64_t wanted, int limit) {
  int power = 1;
  while (power < wanted && power < limit)
    power *= 2;
  return power;
}

struct Gpu {
  int architecture; /* 90 for sm_90 */
  int multiprocessors;
  size_t shared_bytes; /* the most that a block may have */
};

struct Job {
  Gpu gpu;
  const om_problem *problem;
  const om_call *call; /* null in a rehearsal */
  om_message *why;

  om_status status = OM_OK;
  size_t workspace = 0;
  bool last_resort = false, truncating = false, tf32 = false, nondeterministic = false;

  Tensor tensor(const char *name) const {
    int index = om_tensor_index(problem, name);
    return index < 0
               ? Tensor{}
               : Tensor{*om_tensor_at(problem, index), call ? (char *)call->data[index] : nullptr};
  }

  int64_t integer(const char *key) const {
    return om_integer(problem, key);
  }

  float real(const char *key) const {
    return (float)om_real(problem, key);
  }

  /* A list with a value for each spatial axis, as of a volume. */
  int64_t spatial(const char *key, int axis, int64_t fallback) const {
    const int64_t *values = om_integers(problem, key);
    int own = axis - (5 - om_tensor_at(problem, 0)->rank);
    return values && own >= 0 ? values[own] : fallback;
  }

  template <class T> T *scratch(int64_t count) {
    size_t at = divide_up((int64_t)workspace, 256) * 256;
    workspace = at + count * sizeof(T);
    return call ? (T *)((char *)call->workspace + at) : nullptr;
  }

  /* Dense f32 in the workspace. */
  Tensor scratch_like(const om_tensor &shape) {
    Tensor tensor = {{.dtype = OM_F32, .access = OM_READ | OM_WRITE, .rank = shape.rank},
                     (char *)scratch<float>(om_element_count(&shape))};
    for (int64_t axis = shape.rank - 1, stride = 1; axis >= 0; stride *= shape.dims[axis--]) {
      tensor.dims[axis] = shape.dims[axis];
      tensor.strides[axis] = stride;
    }
    return tensor;
  }

  /* Returns whether the job is still going. With no reason, another algorithm is sure to do. */
  bool require(bool holds, const char *reason = nullptr) {
    if (!holds && status == OM_OK)
      status = reason ? om_say(why, OM_UNSUPPORTED, "%s", reason) : OM_UNSUPPORTED;
    return status == OM_OK;
  }

  template <class Arguments>
  void launch(void (*kernel)(Arguments), const Arguments &arguments, int64_t blocks, int threads,
              size_t shared_bytes = 0) {
    static_assert(sizeof arguments <= 4096, "a kernel takes no more");
    if (require(blocks <= INT32_MAX, "the case needs more blocks than a grid has") && call &&
        blocks > 0)
      status = launch_kernel(kernel, arguments, (unsigned)blocks, threads, shared_bytes,
                             call->stream, why);
  }

  const char *declarations() const {
    static const char *const words[][2] = {{"", "nondeterministic"},
                                           {"truncating", "truncating,nondeterministic"},
                                           {"tf32", "tf32,nondeterministic"}};
    return words[tf32 ? 2 : truncating][nondeterministic];
  }
};

struct Algorithm {
  const char *ops; /* with spaces between */
  const char *name;
  void (*launch)(Job &job);
};

/* Each ends with an empty one. An op's usual best comes first. */
extern const Algorithm product_algorithms[], batchnorm_algorithms[], layernorm_algorithms[],
    softmax_algorithms[], attention_algorithms[], pool_algorithms[], elementwise_algorithms[],
    reduce_algorithms[], indexing_algorithms[], topk_algorithms[], ctc_algorithms[],
    loss_algorithms[], optimizer_algorithms[];

struct Choice {
  const char *word;
  void (*launch)(Job &job);
};

/* Launches the choice that the problem's `fn` names. */
inline void launch_by_fn(Job &job, std::initializer_list<Choice> choices) {
  for (const Choice &choice : choices)
    if (strcmp(choice.word, om_word(job.problem, "fn")) == 0)
      return choice.launch(job);
  job.require(false, "there is no kernel for this fn");
}

/* Steps that other ops are made of. With no `from`, a copy writes zeros. A sum runs along the axes
 * that `to` broadcasts over. */
void launch_copy(Job &job, const Tensor &from, const Tensor &to);
void launch_sum(Job &job, const Tensor &from, const Tensor &to);
