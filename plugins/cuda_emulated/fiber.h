/* Stacks to run GPU threads on, one at a time, on x86-64. */
#pragma once

#include <stddef.h>

namespace emulator {

constexpr int MOST_THREADS = 1024;
constexpr size_t STACK = 256 << 10, ALL_STACKS = STACK * MOST_THREADS;

extern char *stacks;

/* Makes the fiber start afresh in `body`, which must never return, when it is next resumed. */
void start_fiber(int fiber, void (*body)());

/* Runs the fiber until it yields. */
void resume_fiber(int fiber);
void yield_fiber();

inline bool is_on_a_fiber_stack(const void *address) {
  return (size_t)address - (size_t)stacks < ALL_STACKS;
}

} // namespace emulator
