/* The test backend's algorithms that would win a naive benchmark. */
#pragma once

#include "tests/plugins/faulty.h"

fault_function tires, keeps_pointers, trusts_workspace, caches_by_pointer, finishes_later,
    zeros_tiny_values, remembers_by_ends, remembers_by_content;
