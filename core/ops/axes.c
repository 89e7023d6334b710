#include "core/ops/axes.h"

const om_axis_rule om_times = {"times"};
const om_axis_rule om_elements = {"elements", OM_RUN_OF_AXES};
const om_axis_rule om_batch = {"batch items"};
const om_axis_rule om_channels = {"channels"};
const om_axis_rule om_positions = {"positions", OM_SPATIAL_AXES};
const om_axis_rule om_outer = {"rows", OM_RUN_OF_AXES};
const om_axis_rule om_inner = {"columns", OM_RUN_OF_AXES};
