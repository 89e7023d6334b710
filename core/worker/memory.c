#include "core/worker/memory.h"

#include <errno.h>
#include <sys/mman.h>

om_status om_memory_map(om_memory *memory, size_t size, om_message *why) {
  if (size <= memory->arena_size)
    return OM_OK;
  void *arena;
  if (memory->arena) {
    mprotect(memory->arena, memory->arena_size, PROT_READ | PROT_WRITE);
    arena = mremap(memory->arena, memory->arena_size, size, MREMAP_MAYMOVE);
  } else {
    arena = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, OM_ARENA_FD, 0);
  }
  if (arena == MAP_FAILED)
    return om_say(why, OM_FATAL, "cannot map %zu bytes: %s", size, strerror(errno));
  *memory = (om_memory){memory->backend, arena, memory->mirror, size, memory->mirror_size};
  return OM_OK;
}

/* An overrun that is longer than a guard zone then stops here, and spoils nothing else. */
static void fence(om_memory *memory, const om_regions *regions) {
  if (memcmp(regions, &memory->fenced, sizeof *regions) == 0)
    return;
  memory->fenced = *regions;
  mprotect(memory->arena, memory->arena_size, PROT_READ | PROT_WRITE);
  for (uint64_t i = 0; i <= regions->count; i++) {
    om_span region = i < regions->count ? regions->tensors[i] : regions->workspace;
    mprotect(memory->arena + region.at - OM_PAGE, OM_PAGE, PROT_NONE);
    mprotect(memory->arena + region.at + region.size, OM_PAGE, PROT_NONE);
  }
}

static om_status grow_mirror(om_memory *memory, size_t size, om_message *why) {
  if (size <= memory->mirror_size)
    return OM_OK;
  om_memory_free(memory);
  void *mirror = NULL;
  om_status status = memory->backend->device->allocate(memory->backend->state, size, &mirror, why);
  if (status == OM_OK) {
    memory->mirror = mirror;
    memory->mirror_size = size;
  }
  return status;
}

om_status om_memory_enter(om_memory *memory, const om_job *job, char **base, om_message *why) {
  const om_device *device = memory->backend->device;
  void *state = memory->backend->state;
  size_t end = job->regions.workspace.at + job->regions.workspace.size;
  size_t poisoned_at = om_front_guard(job).at;
  om_status status = om_memory_map(memory, end + OM_PAGE, why);
  if (status != OM_OK)
    return status;

  if (!device) {
    *base = memory->arena;
    fence(memory, &job->regions);
    if (job->fresh)
      memset(*base + poisoned_at, job->poison, end - poisoned_at);
    return OM_OK;
  }
  status = grow_mirror(memory, end, why);
  *base = memory->mirror;
  if (status != OM_OK || !job->fresh)
    return status;
  status = device->fill(state, *base + poisoned_at, job->poison, end - poisoned_at, why);
  for (uint64_t i = 0; status == OM_OK && i < job->regions.count; i++) {
    om_span span = job->regions.tensors[i];
    status = device->upload(state, *base + span.at, memory->arena + span.at, span.size, why);
  }
  return status;
}

om_status om_memory_leave(om_memory *memory, const om_job *job, om_message *why) {
  const om_device *device = memory->backend->device;
  if (!device || !job->examined)
    return OM_OK;
  om_span spans[OM_JOB_TENSORS + 2] = {om_front_guard(job), om_back_guard(job)};
  memcpy(spans + 2, job->regions.tensors, sizeof job->regions.tensors);
  om_status status = OM_OK;
  for (uint64_t i = 0; status == OM_OK && i < job->regions.count + 2; i++)
    status = device->download(memory->backend->state, memory->arena + spans[i].at,
                              memory->mirror + spans[i].at, spans[i].size, why);
  return status;
}

void om_memory_free(om_memory *memory) {
  if (memory->mirror)
    memory->backend->device->free(memory->backend->state, memory->mirror);
  memory->mirror = NULL;
  memory->mirror_size = 0;
}
