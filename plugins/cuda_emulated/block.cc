#include "plugins/cuda_emulated/block.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "plugins/cuda_emulated/fiber.h"
#include "plugins/cuda_emulated/memory.h"

emulator::Index thread_index asm("emulated_thread"), block_index asm("emulated_block"),
    block_size asm("emulated_threads"), grid_size asm("emulated_blocks");

namespace emulator {

int running_thread = -1;

namespace {

enum class State { READY, AT_WARP, AT_BLOCK, DONE };

struct Thread {
  State state;
  Place place; /* where it waits, or last did */
  WarpAction act;
};

Thread threads[MOST_THREADS];
void *brought_by[MOST_THREADS];
const Grid *launched;
om_message *failure;
bool failed;
Order order;

void arrange(std::vector<unsigned> &turns, unsigned count) {
  static std::minstd_rand generator; // NOLINT(bugprone-random-generator-seed): runs are to repeat
  turns.resize(count);
  std::iota(turns.begin(), turns.end(), 0);
  if (order == Order::REVERSE)
    std::reverse(turns.begin(), turns.end());
  if (order == Order::SHUFFLE)
    std::shuffle(turns.begin(), turns.end(), generator);
}

void wait(State state, Place place, WarpAction act) {
  threads[running_thread] = {state, place, act};
  yield_fiber();
}

void be_a_thread() {
  launched->kernel(launched->arguments);
  wait(State::DONE, {"", 0}, nullptr);
}

const char *describe(const Thread &thread, char (&text)[256]) {
  snprintf(text, sizeof text, thread.state == State::DONE ? "has returned" : "waits at %s:%d",
           thread.place.file, thread.place.line);
  return text;
}

/* Whether these threads have all come to the same point. If not, none of them could go on. */
bool have_met(unsigned first, unsigned count) {
  for (unsigned other = first + 1; other < first + count && !failed; other++) {
    const Thread &a = threads[first], &b = threads[other];
    char one[256], another[256];
    if (a.state != b.state || a.place.line != b.place.line || a.act != b.act)
      failed = om_say(failure, OM_FAILED, "in block %u, thread %u %s but thread %u %s",
                      block_index.x, first, describe(a, one), other, describe(b, another));
  }
  return !failed;
}

/* Until it reaches the block's barrier, or its end. */
void run_warp(unsigned warp, const std::vector<unsigned> &lanes) {
  unsigned first = warp * LANES;
  for (;;) {
    for (unsigned lane : lanes)
      if (!failed && threads[first + lane].state != State::DONE) {
        running_thread = (int)(thread_index.x = first + lane);
        resume_fiber(running_thread);
      }
    running_thread = -1;
    if (!have_met(first, LANES) || threads[first].state != State::AT_WARP)
      return;
    threads[first].act((int)warp, brought_by + first);
  }
}

void run_block() {
  static std::vector<unsigned> warps, lanes;
  begin_block(launched->shared_bytes);
  for (unsigned t = 0; t < launched->threads; t++) {
    threads[t] = {State::READY, {"the kernel's start", 0}};
    start_fiber((int)t, be_a_thread);
  }
  do {
    arrange(warps, launched->threads / LANES);
    arrange(lanes, LANES);
    for (unsigned warp : warps)
      run_warp(warp, lanes);
    order_block();
  } while (have_met(0, launched->threads) && threads[0].state != State::DONE);
}

} // namespace

void set_order(Order wanted) {
  order = wanted;
}

om_status run_grid(const Grid &grid, om_message *why) {
  if (!grid.blocks || grid.blocks > INT32_MAX || !grid.threads || grid.threads > MOST_THREADS ||
      grid.threads % LANES)
    return om_say(
        why, OM_FAILED,
        "a launch has %u blocks of %u threads, and needs some blocks of 1 to 32 whole warps",
        grid.blocks, grid.threads);
  if (grid.shared_bytes > shared_limit())
    return om_say(why, OM_FAILED,
                  "a launch asks for %zu bytes of shared memory, and the limit is %zu",
                  grid.shared_bytes, shared_limit());
  launched = &grid;
  failure = why;
  failed = false;
  block_size.x = grid.threads;
  grid_size.x = grid.blocks;
  begin_grid();
  std::vector<unsigned> blocks;
  arrange(blocks, grid.blocks);
  for (unsigned i = 0; i < grid.blocks && !failed; i++) {
    block_index.x = blocks[i];
    run_block();
  }
  launched = nullptr;
  return failed ? OM_FAILED : OM_OK;
}

void meet_block(Place place) {
  wait(State::AT_BLOCK, place, nullptr);
}

void meet_warp(Place place, WarpAction act, void *brought) {
  brought_by[running_thread] = brought;
  wait(State::AT_WARP, place, act);
}

void fail(const char *format, ...) {
  char deed[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(deed, sizeof deed, format, arguments);
  va_end(arguments);
  Place last = threads[running_thread].place;
  failed = om_say(failure, OM_FAILED,
                  last.line ? "thread %d of block %u %s, after %s:%d"
                            : "thread %d of block %u %s, after %s",
                  running_thread, block_index.x, deed, last.file, last.line);
  yield_fiber();
  abort(); /* it is never resumed */
}

} // namespace emulator
