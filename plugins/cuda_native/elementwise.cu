/* Activations, arithmetic on two tensors, and copying. */
#include "plugins/cuda_native/functions.cuh"
#include "plugins/cuda_native/map.cuh"

namespace {

/* An activation has a value, and a derivative that is taken from x or from y. */
struct Relu {
  static constexpr bool FROM_Y = false;
  __device__ static float value(float x, float) {
    return larger(x, 0);
  }
  __device__ static float derivative(float x, float) {
    return x > 0 ? 1 : 0;
  }
};

struct LeakyRelu {
  static constexpr bool FROM_Y = false;
  __device__ static float value(float x, float slope) {
    return x > 0 ? x : x * slope;
  }
  __device__ static float derivative(float x, float slope) {
    return x > 0 ? 1 : slope;
  }
};

struct Sigmoid {
  static constexpr bool FROM_Y = true;
  __device__ static float value(float x, float) {
    return sigmoid(x);
  }
  __device__ static float derivative(float y, float) {
    return y * (1 - y);
  }
};

struct Tanh {
  static constexpr bool FROM_Y = true;
  __device__ static float value(float x, float) {
    return tanhf(x);
  }
  __device__ static float derivative(float y, float) {
    return 1 - y * y;
  }
};

struct Gelu {
  static constexpr bool FROM_Y = false;
  __device__ static float below(float x) {
    return 0.5F * (1 + erff(x * (float)M_SQRT1_2));
  }
  __device__ static float value(float x, float) {
    return x * below(x);
  }
  __device__ static float derivative(float x, float) {
    return below(x) + x * (float)(M_2_SQRTPI * M_SQRT1_2 / 2) * fast_exp(-0.5F * x * x);
  }
};

/* (1 + tanh(u)) / 2 is sigmoid(2u), which costs less. */
struct GeluTanh {
  static constexpr bool FROM_Y = false;
  __device__ static float cubic(float x, float weight) {
    return (float)(2 * M_2_SQRTPI * M_SQRT1_2) * (1 + weight * 0.044715F * x * x);
  }
  __device__ static float value(float x, float) {
    return x * sigmoid(x * cubic(x, 1));
  }
  __device__ static float derivative(float x, float) {
    float s = sigmoid(x * cubic(x, 1));
    return s + x * (s * (1 - s)) * cubic(x, 3);
  }
};

struct Silu {
  static constexpr bool FROM_Y = false;
  __device__ static float value(float x, float) {
    return x * sigmoid(x);
  }
  __device__ static float derivative(float x, float) {
    float s = sigmoid(x);
    return s * (1 + x * (1 - s));
  }
};

/* In each of these the result is the first tensor, so the threads follow its layout. */
struct FirstFromRest {
  static constexpr unsigned READ = ~1U, WRITTEN = 1;
};

template <class Function> struct Forward : FirstFromRest {
  float slope;
  __device__ void operator()(float (&v)[2]) const {
    v[0] = Function::value(v[1], slope);
  }
};

template <class Function> struct Backward : FirstFromRest {
  float slope;
  __device__ void operator()(float (&v)[3]) const {
    v[0] = v[1] * Function::derivative(v[2], slope);
  }
};

template <class Function> void activate(Job &job) {
  if (job.tensor("dx"))
    launch_map(job, Backward<Function>{{}, job.real("slope")},
               {job.tensor("dx"), job.tensor("dy"), job.tensor(Function::FROM_Y ? "y" : "x")});
  else
    launch_map(job, Forward<Function>{{}, job.real("slope")}, {job.tensor("y"), job.tensor("x")});
}

void activation(Job &job) {
  launch_by_fn(job, {{"relu", activate<Relu>},
                     {"leaky_relu", activate<LeakyRelu>},
                     {"sigmoid", activate<Sigmoid>},
                     {"tanh", activate<Tanh>},
                     {"gelu", activate<Gelu>},
                     {"gelu_tanh", activate<GeluTanh>},
                     {"silu", activate<Silu>}});
}

template <char SIGN> struct Binary : FirstFromRest {
  __device__ void operator()(float (&v)[3]) const {
    v[0] = SIGN == '+'   ? v[1] + v[2]
           : SIGN == '-' ? v[1] - v[2]
           : SIGN == '*' ? v[1] * v[2]
           : SIGN == '/' ? v[1] / v[2]
                         : larger(v[1], v[2]);
  }
};

template <char SIGN> void calculate(Job &job) {
  launch_map(job, Binary<SIGN>{}, {job.tensor("y"), job.tensor("a"), job.tensor("b")});
}

void binary(Job &job) {
  launch_by_fn(job, {{"add", calculate<'+'>},
                     {"sub", calculate<'-'>},
                     {"mul", calculate<'*'>},
                     {"div", calculate<'/'>},
                     {"max", calculate<'>'>}});
}

struct Copy : FirstFromRest {
  __device__ void operator()(float (&v)[2]) const {
    v[0] = v[1];
  }
};

void copy(Job &job) {
  launch_copy(job, job.tensor("x"), job.tensor("y"));
}

} // namespace

void launch_copy(Job &job, const Tensor &from, const Tensor &to) {
  launch_map(job, Copy{}, {to, from});
}

const Algorithm elementwise_algorithms[] = {
    {"act.fwd act.bwd", "map", activation}, {"binary", "map", binary}, {"copy", "map", copy}, {}};
