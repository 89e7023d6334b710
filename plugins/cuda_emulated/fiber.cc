#include "plugins/cuda_emulated/fiber.h"

#include <stdlib.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define FOR_ASAN(call) call
#else
#define FOR_ASAN(call)
#endif

/* Leaves the registers that a callee must keep on this stack, and takes them from the other.
 * ucontext would make a system call each time, and a kernel switches at every barrier and shuffle.
 */
extern "C" void emulator_switch(void **from, void *to);
asm(".text\n"
    "emulator_switch:\n"
    "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "  mov %rsp, (%rdi)\n"
    "  mov %rsi, %rsp\n"
    "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "  ret\n");

namespace emulator {

char *stacks;

namespace {

constexpr size_t PAGE = 4096;
constexpr int KEPT_REGISTERS = 6;

void *scheduler, *suspended[MOST_THREADS];
void (*bodies[MOST_THREADS])();
int current;
FOR_ASAN(const void *scheduler_stack; size_t scheduler_size;)

void enter() {
  FOR_ASAN(__sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_size));
  bodies[current]();
}

void map_stacks() {
  stacks = (char *)mmap(nullptr, ALL_STACKS, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stacks == MAP_FAILED)
    abort();
  for (size_t at = 0; at < ALL_STACKS; at += STACK)
    mprotect(stacks + at, PAGE, PROT_NONE);
}

} // namespace

void start_fiber(int fiber, void (*body)()) {
  if (!stacks)
    map_stacks();
  /* Tops that were a power of two apart would all want the same cache sets. */
  char *end = stacks + (fiber + 1) * STACK;
  void **top = (void **)(end - (size_t)fiber % 128 * 576);
  FOR_ASAN(if (char *left = (char *)suspended[fiber])
               __asan_unpoison_memory_region(left, end - left));
  *--top = nullptr; /* the return address that `enter` never uses */
  *--top = (void *)enter;
  suspended[fiber] = top - KEPT_REGISTERS;
  bodies[fiber] = body;
}

void resume_fiber(int fiber) {
  current = fiber;
  FOR_ASAN(void *frames; __sanitizer_start_switch_fiber(&frames, stacks + fiber * STACK, STACK));
  emulator_switch(&scheduler, suspended[fiber]);
  FOR_ASAN(__sanitizer_finish_switch_fiber(frames, nullptr, nullptr));
}

void yield_fiber() {
  FOR_ASAN(void *frames; __sanitizer_start_switch_fiber(&frames, scheduler_stack, scheduler_size));
  emulator_switch(&suspended[current], scheduler);
  FOR_ASAN(__sanitizer_finish_switch_fiber(frames, &scheduler_stack, &scheduler_size));
}

} // namespace emulator
