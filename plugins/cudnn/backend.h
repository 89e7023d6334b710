/* Opening cuDNN: on a GPU, or with `device=` for one that is only described. */
#pragma once

#include "plugins/cudnn/plan.h"

om_status open_backend(const om_option *options, size_t count, om_backend *report, om_message *why);
void close_backend(void *state);
