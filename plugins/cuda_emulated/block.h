/* Runs a grid on the host: a block at a time, and in it a warp at a time from barrier to barrier.
 * Letting a warp run as far ahead as it may is what makes a missing barrier show. */
#pragma once

#include <opmatch/plugin.h>

namespace emulator {

constexpr int LANES = 32;

struct Index {
  unsigned x;
};

/* In the source, of whoever calls a function that takes one by default. */
struct Place {
  const char *file;
  int line;

  Place(const char *its_file = __builtin_FILE(), int its_line = __builtin_LINE()) noexcept
      : file(its_file), line(its_line) {}
};

/* Of blocks, of warps and of lanes. A shuffle is new each time. */
enum class Order { SHUFFLE, FORWARD, REVERSE };

void set_order(Order wanted);

struct Grid {
  void (*kernel)(const void *arguments);
  const void *arguments;
  unsigned blocks, threads;
  size_t shared_bytes;
};

/* Fails if the kernel breaks a rule of CUDA's. */
om_status run_grid(const Grid &grid, om_message *why);

/* The rest is for a thread of a kernel. This is its number, or -1 outside one. */
extern int running_thread;

void meet_block(Place place);

/* When all the lanes have come, `act` is called once, with what each of them brought. */
using WarpAction = void (*)(int warp, void *const *brought);
void meet_warp(Place place, WarpAction act, void *brought);

/* Ends the launch. */
[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char *format, ...);

} // namespace emulator
