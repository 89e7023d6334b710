/* Softmax as a step of another op. */
#pragma once

#include "plugins/cuda_native/job.cuh"

/* log(y) is (x - peak) - log_total. Those two have x's shape with the axis 1, and may be absent. */
void launch_softmax(Job &job, const Tensor &x, const Tensor &y, int axis, bool logs,
                    const Tensor &peak, const Tensor &log_total);
