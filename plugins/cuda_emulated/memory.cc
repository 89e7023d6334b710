#include "plugins/cuda_emulated/memory.h"

#include <bit>
#include <opmatch/elements.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <vector>

#include "plugins/common/axes.h"
#include "plugins/cuda_emulated/block.h"
#include "plugins/cuda_emulated/fiber.h"

/* The ends of this library, which holds a kernel's constants. */
extern "C" const char __ehdr_start[], _end[]; // NOLINT(bugprone-reserved-identifier)

namespace emulator {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool SEES_ALL_ACCESSES = false;
#else
constexpr bool SEES_ALL_ACCESSES = true;
#endif

constexpr size_t CELL = 2, GAP = 1024, MOST_STATIC_BYTES = 48 << 10, ARENA = 256 << 10;

/* An access: its time, which every barrier advances, and who made it. */
struct Mark {
  uint64_t time : 32, thread : 16;
  uint64_t others : 8; /* who else has read it since: nobody, or one of these */
  uint64_t in_flight : 8;

  enum { LANES_TOO = 1, WARPS_TOO };

  bool is_by_this_warp() const {
    return thread / LANES == running_thread / LANES && others != WARPS_TOO;
  }
};

struct Cell {
  Mark write, read;
};

struct Region {
  const char *name, *start;
  size_t size;
  Cell *cells; /* null if it may only be read */
  bool shared;
};

struct Copy {
  void *to;
  const void *from;
  int bytes, group;
};

alignas(128) char arena[ARENA];
Cell arena_cells[ARENA / CELL];
size_t arena_used, static_bytes, dynamic_bytes, limit;
std::vector<Region> arrays, tensors;

uint32_t now = 1, grid_began, block_began, block_ordered, warp_ordered[MOST_THREADS / LANES];

struct {
  std::vector<Copy> pending;
  int groups;
} copies[MOST_THREADS];

size_t bytes_of_cells(size_t bytes) {
  return (bytes / CELL + 1) * sizeof(Cell);
}

/* A tensor may span gigabytes of which it uses a few pages. */
Cell *new_cells(size_t bytes) {
  void *cells = mmap(nullptr, bytes_of_cells(bytes), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (cells == MAP_FAILED)
    abort();
  return (Cell *)cells;
}

/* In turn NaN, which a sum spreads, and a huge number, which a maximum cannot swallow. */
int poison() {
  return grid_began % 2 ? 0xff : 0x7b;
}

char *allocate_shared(const char *name, size_t bytes) {
  char *start = arena + (arena_used + GAP) / 128 * 128;
  arena_used = start + bytes - arena;
  ASAN_UNPOISON_MEMORY_REGION(start, bytes);
  memset(start, poison(), bytes);
  arrays.push_back({name, start, bytes, arena_cells + (start - arena) / CELL, true});
  return start;
}

/* Whether an earlier access is sure to come before one by the running thread. */
bool precedes(Mark earlier, bool shared) {
  if (earlier.time < block_began)
    return shared || earlier.time < grid_began;
  return earlier.time < block_ordered || (earlier.thread == running_thread && !earlier.others) ||
         (earlier.is_by_this_warp() && earlier.time < warp_ordered[running_thread / LANES]);
}

[[noreturn]] void report_race(const Region &region, size_t at, const char *deed, Mark earlier,
                              const char *earlier_deed) {
  if (earlier.time < block_began)
    fail("%s byte %zu of %s, which another block %s", deed, at, region.name, earlier_deed);
  fail("%s byte %zu of %s, which %s %s with no barrier since", deed, at, region.name,
       earlier.is_by_this_warp() ? "another lane" : "another warp", earlier_deed);
}

Cell marked(Cell cell, const Region &region, size_t at, Access access) {
  Mark mine = {now, (uint16_t)running_thread, 0, access == Access::START_COPY};
  const char *deed = access == Access::READ ? "reads" : "writes";
  if (cell.write.in_flight && cell.write.time >= block_began && access != Access::FINISH_COPY)
    fail("%s byte %zu of %s before the cp.async to it has been waited for", deed, at, region.name);
  if (!precedes(cell.write, region.shared))
    report_race(region, at, deed, cell.write, "wrote");
  bool after_reads = precedes(cell.read, region.shared);
  if (access != Access::READ) {
    if (!after_reads)
      report_race(region, at, deed, cell.read, "read");
    cell.write = mine;
  } else if (region.shared && cell.write.time < block_began) {
    fail("reads byte %zu of %s, which nothing has written", at, region.name);
  } else if (after_reads) {
    cell.read = mine;
  } else if (cell.read.time >=
             block_began) { /* another block's read stays, since nothing can order it */
    mine.others = cell.read.is_by_this_warp() ? Mark::LANES_TOO : Mark::WARPS_TOO;
    cell.read = mine;
  }
  return cell;
}

/* Neighbours mostly have one past, and then they have one future. */
void mark(const Region &region, size_t at, size_t bytes, Access access) {
  __uint128_t before = 0;
  Cell after = {};
  for (size_t done = 0; done < bytes; done += CELL) {
    Cell &cell = region.cells[(at + done) / CELL];
    if (!done || std::bit_cast<__uint128_t>(cell) != before) {
      before = std::bit_cast<__uint128_t>(cell);
      after = marked(cell, region, at + done, access);
    }
    cell = after;
  }
}

/* The region that holds the address, or else the nearest that starts before it. */
const Region *region_at(const std::vector<Region> &regions, const char *address) {
  const Region *nearest = nullptr;
  for (const Region &region : regions)
    if ((size_t)(address - region.start) < region.size)
      return &region;
    else if (region.start <= address && (!nearest || region.start > nearest->start))
      nearest = &region;
  return nearest;
}

__attribute__((noinline)) void examine(const char *address, size_t bytes, Access access) {
  bool shared = (size_t)(address - arena) < ARENA;
  if (!shared && address >= __ehdr_start && address < _end)
    return;
  const char *deed = access == Access::READ ? "reads" : "writes";
  const Region *region = region_at(shared ? arrays : tensors, address);
  if (!region)
    fail("%s %zu bytes before the start of all that it may touch", deed, bytes);
  size_t at = address - region->start;
  if (at + bytes > region->size)
    fail("%s %zu bytes at byte %zu of %s, which has %zu", deed, bytes, at, region->name,
         region->size);
  if (bytes <= 16 && (bytes & (bytes - 1)) == 0 && (uintptr_t)address & (bytes - 1))
    fail("%s %zu bytes at byte %zu of %s, which is not aligned for that", deed, bytes, at,
         region->name);
  if (!region->cells && access != Access::READ)
    fail("writes byte %zu of %s, which is an input", at, region->name);
  if (region->cells)
    mark(*region, at, bytes, access);
}

} // namespace

void admit_too(const char *name, const void *start, size_t size, bool writable) {
  Cell *cells = writable && SEES_ALL_ACCESSES ? new_cells(size) : nullptr;
  /* An output that takes an input's place must be found first. */
  tensors.insert(writable ? tensors.begin() : tensors.end(),
                 {name, (const char *)start, size, cells, false});
}

void admit(const om_call *call, size_t workspace) {
  for (const Region &region : tensors)
    if (region.cells)
      munmap(region.cells, bytes_of_cells(region.size));
  tensors.clear();
  if (now > INT32_MAX) { /* wind the clock back while there is nothing to remember */
    memset(arena_cells, 0, sizeof arena_cells);
    memset(warp_ordered, 0, sizeof warp_ordered);
    now = block_ordered = 1;
  }
  for (uint32_t i = 0; call && i < call->problem->tensor_count; i++)
    if (const om_tensor *tensor = om_tensor_at(call->problem, i); om_element_count(tensor))
      admit_too(tensor->name, call->data[i], span_of(tensor) * om_format_of(tensor->dtype)->size,
                tensor->access & OM_WRITE);
  if (call)
    admit_too("the workspace", call->workspace, workspace, true);
}

void set_shared_limit(size_t bytes) {
  limit = bytes;
}

size_t shared_limit() {
  return limit;
}

void begin_grid() {
  grid_began = ++now;
}

void begin_block(size_t bytes) {
  block_began = ++now;
  ASAN_POISON_MEMORY_REGION(arena, arena_used ? arena_used : ARENA);
  arrays.clear();
  arena_used = static_bytes = 0;
  allocate_shared("dynamic shared memory", dynamic_bytes = bytes);
  for (auto &own : copies)
    own.pending.clear();
}

void order_block() {
  block_ordered = ++now;
}

void order_warp(int warp, void *const *) {
  warp_ordered[warp] = ++now;
}

char *shared_array(const char *label, size_t bytes) {
  for (const Region &array : arrays)
    if (array.name == label)
      return (char *)array.start;
  static_bytes += bytes;
  if (static_bytes > MOST_STATIC_BYTES || static_bytes + dynamic_bytes > limit)
    fail("declares %s, which brings the block's shared memory past its limit", label);
  return allocate_shared(label, bytes);
}

char *dynamic_shared() {
  return (char *)arrays[0].start;
}

void touch(const void *address, size_t bytes, Access access) {
  if (SEES_ALL_ACCESSES && !is_on_a_fiber_stack(address) && running_thread >= 0)
    examine((const char *)address, bytes, access);
}

void start_copy(void *to, const void *from, int bytes, bool real) {
  if (((uintptr_t)to | (uintptr_t)from) & (bytes - 1))
    fail("starts a cp.async of %d bytes that is not aligned", bytes);
  if (real)
    touch(from, bytes, Access::READ);
  touch(to, bytes, Access::START_COPY);
  memset(to, poison(), bytes);
  copies[running_thread].pending.push_back(
      {to, real ? from : nullptr, bytes, copies[running_thread].groups});
}

void commit_copies() {
  copies[running_thread].groups++;
}

void finish_copies(int newest_groups_left) {
  auto &[pending, groups] = copies[running_thread];
  auto copy = pending.begin();
  for (; copy != pending.end() && copy->group < groups - newest_groups_left; ++copy) {
    touch(copy->to, copy->bytes, Access::FINISH_COPY);
    if (copy->from)
      memcpy(copy->to, copy->from, copy->bytes);
    else
      memset(copy->to, 0, copy->bytes);
  }
  pending.erase(pending.begin(), copy);
}

} // namespace emulator

// NOLINTBEGIN(bugprone-reserved-identifier)
#define HOOKS(suffix, bytes, ...)                                                                  \
  extern "C" void __tsan_read##suffix(void *at __VA_OPT__(, ) __VA_ARGS__) {                       \
    emulator::touch(at, bytes, emulator::Access::READ);                                            \
  }                                                                                                \
  extern "C" void __tsan_write##suffix(void *at __VA_OPT__(, ) __VA_ARGS__) {                      \
    emulator::touch(at, bytes, emulator::Access::WRITE);                                           \
  }

HOOKS(1, 1)
HOOKS(2, 2)
HOOKS(4, 4)
HOOKS(8, 8)
HOOKS(16, 16)
HOOKS(_range, bytes, long bytes)

extern "C" void __tsan_init() {}
// NOLINTEND(bugprone-reserved-identifier)
