/* Listing and running the algorithms, for the plugin on a GPU and for the emulated one. */
#pragma once

#include "plugins/cuda_native/job.cuh"

om_status list_algorithms(Gpu gpu, const om_problem *problem, om_listing *listing, om_message *why);
om_status run_algorithm(Gpu gpu, const om_call *call, om_message *why);
size_t workspace_of(Gpu gpu, const om_problem *problem, const char *algorithm);
