/* For the calls outside the graph API, one to an op. */
#pragma once

#include "plugins/cudnn/views.h"

/* Makes the descriptor that `described` and `OPERAND` then find by the tensor's name. */
void describe(plan *p, const om_tensor *tensor);
void describe_all(plan *p, const om_tensor *tensors, int count);
cudnnTensorDescriptor_t described(const plan *p, const char *name);

/* Two arguments: a tensor's descriptor and its data. */
#define OPERAND(p, call, name) described(p, name), om_data(call, name)

/* A scaling factor, which is passed by address. It lasts until the end of the enclosing block. */
#define FACTOR(p, value)                                                                           \
  (is_double(p) ? (void *)&(double){value} : (void *)&(float){(float)(value)})

/* Creates a descriptor of this kind as the plan's `settings`. */
#define CREATE_SETTINGS(p, Kind)                                                                   \
  do {                                                                                             \
    if (CUDNN(p, cudnnCreate##Kind##Descriptor, (cudnn##Kind##Descriptor_t *)&(p)->settings))      \
      own(p, (p)->settings, (void (*)(void *))(void (*)(void))lib.cudnnDestroy##Kind##Descriptor); \
  } while (0)

/* These calls say whether they take a problem only by running it. So run the plan's once, on zeros
 * of its own, and a refusal comes before the plan is accepted. */
void rehearse(plan *p);
