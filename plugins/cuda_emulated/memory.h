/* What a kernel may touch, and when: shared memory, cp.async, bounds and races.
 *
 * The kernels are compiled with -fsanitize=thread, which makes every load and store call a hook.
 * The hooks are memory.cc's own, and know CUDA's rule: two threads' accesses to an element, one of
 * them a write, need a barrier or the end of a launch between them. So a race shows in any order of
 * threads. Under AddressSanitizer the compiler cannot also do that, and bounds are left to it. */
#pragma once

#include <opmatch/plugin.h>

namespace emulator {

/* Says which tensors, and how much workspace, the launches that follow may use. */
void admit(const om_call *call, size_t workspace);
void admit_too(const char *name, const void *start, size_t size, bool writable);

void set_shared_limit(size_t bytes);
size_t shared_limit();

void begin_grid();
void begin_block(size_t dynamic_bytes);

/* All that the block's threads, or a warp's, have done so far comes before all that they do next.
 */
void order_block();
void order_warp(int warp, void *const *);

/* The block's array with this label, whose address tells it from others. It starts as rubbish. */
char *shared_array(const char *label, size_t bytes);
char *dynamic_shared();

enum class Access { READ, WRITE, START_COPY, FINISH_COPY };

void touch(const void *address, size_t bytes, Access access);

/* cp.async, of zeros unless it is `real`. The copy lands only when it is waited for. */
void start_copy(void *to, const void *from, int bytes, bool real);
void commit_copies();
void finish_copies(int newest_groups_left);

} // namespace emulator
