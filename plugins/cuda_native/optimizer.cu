/* One step of each optimizer. What depends only on the keys is worked out on the host, in double.
 */
#include "plugins/cuda_native/map.cuh"

namespace {

enum { P, G, M, V };

struct Step {
  static constexpr unsigned READ = ~0U, WRITTEN = ~set_of(G);
  float rate, weight_decay;

  static Step of(const Job &job) {
    return {job.real("lr"), job.real("weight_decay")};
  }

  __device__ float gradient(const float *v) const {
    return weight_decay == 0 ? v[G] : v[G] + weight_decay * v[P];
  }
};

struct Average {
  float kept, taken;

  static Average of(const Job &job, const char *kept, const char *dropped) {
    return {job.real(kept), (float)(1 - om_real(job.problem, dropped))};
  }

  __device__ float operator()(float old, float now) const {
    return kept * old + taken * now;
  }
};

struct Sgd : Step {
  Average momentum;
  bool starts, nesterov;

  __device__ void operator()(float (&v)[3]) const {
    float g = gradient(v);
    v[M] = starts ? g : momentum(v[M], g);
    v[P] -= rate * (nesterov ? g + momentum.kept * v[M] : v[M]);
  }
};

void sgd(Job &job) {
  bool starts = !job.tensor("m") || job.integer("step") == 1;
  launch_map(job,
             Sgd{Step::of(job), Average::of(job, "momentum", "dampening"), starts,
                 job.integer("nesterov") != 0},
             {job.tensor("p"), job.tensor("g"), job.tensor("m")});
}

struct Rmsprop : Step {
  Average squares;
  float eps_inside, eps_outside;

  __device__ void operator()(float (&v)[3]) const {
    float g = gradient(v), &square = v[2];
    square = squares(square, g * g);
    v[P] -= rate * (g / (sqrtf(square + eps_inside) + eps_outside));
  }
};

void rmsprop(Job &job) {
  float inside = job.integer("eps_inside") ? job.real("eps") : 0;
  launch_map(
      job,
      Rmsprop{Step::of(job), Average::of(job, "alpha", "alpha"), inside, job.real("eps") - inside},
      {job.tensor("p"), job.tensor("g"), job.tensor("v")});
}

struct Adam : Step {
  Average mean, squares;
  float root_gain, eps, shrink;

  __device__ void operator()(float (&v)[4]) const {
    float g = gradient(v);
    v[M] = mean(v[M], g);
    v[V] = squares(v[V], g * g);
    v[P] = v[P] * shrink - rate * (v[M] / (sqrtf(v[V]) * root_gain + eps));
  }
};

void adam(Job &job) {
  auto key = [&](const char *name) { return om_real(job.problem, name); };
  auto correction = [&](const char *beta) {
    return 1 - pow(key(beta), (double)job.integer("step"));
  };
  bool decoupled = job.integer("decoupled");
  Adam op = {{(float)(key("lr") / correction("beta1")), decoupled ? 0 : job.real("weight_decay")},
             Average::of(job, "beta1", "beta1"),
             Average::of(job, "beta2", "beta2"),
             (float)(1 / sqrt(correction("beta2"))),
             job.real("eps"),
             decoupled ? (float)(1 - key("lr") * key("weight_decay")) : 1};
  launch_map(job, op, {job.tensor("p"), job.tensor("g"), job.tensor("m"), job.tensor("v")});
}

} // namespace

const Algorithm optimizer_algorithms[] = {
    {"sgd", "map", sgd}, {"rmsprop", "map", rmsprop}, {"adam", "map", adam}, {}};
