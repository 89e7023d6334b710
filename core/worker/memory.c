#include "core/worker/memory.h"

#include <errno.h>
#include <immintrin.h>
#include <sys/mman.h>

static const om_backend *backend_of(const om_memory *memory) {
  return memory->mirror.examiner.backend;
}

static void remove_fences(om_memory *memory) {
  mprotect(memory->arena.bytes, memory->arena.size, PROT_READ | PROT_WRITE);
  memory->fenced = (om_regions){0};
}

static om_status map(om_memory *memory, size_t size, om_message *why) {
  om_block *arena = &memory->arena;
  if (size <= arena->size)
    return OM_OK;
  remove_fences(memory);
  void *bytes = arena->bytes
                    ? mremap(arena->bytes, arena->size, size, MREMAP_MAYMOVE)
                    : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory->arena_fd, 0);
  if (bytes == MAP_FAILED)
    return om_say(why, OM_FATAL, "cannot map %zu bytes: %s", size, strerror(errno));
  *arena = (om_block){bytes, size};
  return OM_OK;
}

/* An overrun that is longer than a guard zone then stops here, and spoils nothing else. */
static void fence(om_memory *memory, const om_regions *regions) {
  if (memcmp(regions, &memory->fenced, sizeof *regions) == 0)
    return;
  remove_fences(memory);
  memory->fenced = *regions;
  for (uint64_t i = 0; i <= regions->count; i++) {
    om_span region = i < regions->count ? regions->tensors[i] : regions->workspace;
    mprotect(memory->arena.bytes + region.at - OM_PAGE, OM_PAGE, PROT_NONE);
    mprotect(memory->arena.bytes + region.at + region.size, OM_PAGE, PROT_NONE);
    if (i < regions->count && regions->access[i] == OM_READ)
      mprotect(memory->arena.bytes + region.at, region.size, PROT_READ);
  }
}

static om_status enter_host(om_memory *memory, const om_job *job, om_message *why) {
  fence(memory, &job->regions);
  if (!job->examined && job->editions.inputs == memory->shielded)
    return OM_OK;
  memory->shielded = job->editions.inputs;
  return om_shield_raise(&memory->shield, &job->regions, memory->arena.bytes, memory->arena.size,
                         why);
}

static char *base_of(const om_memory *memory, const om_job *job, uint64_t i) {
  return backend_of(memory)->device          ? memory->mirror.tensors.bytes
         : job->regions.access[i] == OM_READ ? memory->shield.bytes
                                             : memory->arena.bytes;
}

om_status om_memory_enter(om_memory *memory, const om_job *job, void **data, void **workspace,
                          om_message *why) {
  bool on_device = backend_of(memory)->device;
  om_status status = map(memory, om_tray_at(&job->regions) + OM_TRAY, why);
  if (status == OM_OK)
    status = on_device ? om_mirror_enter(&memory->mirror, job, memory->arena.bytes, why)
                       : enter_host(memory, job, why);
  if (status != OM_OK)
    return status;
  memory->shield.clean = false; /* until a scan finds otherwise */
  for (uint64_t i = 0; i < job->regions.count; i++)
    data[i] = base_of(memory, job, i) + job->data_at[i];
  *workspace = on_device ? memory->mirror.workspace.bytes + OM_GUARD
                         : memory->arena.bytes + job->workspace.at;
  return OM_OK;
}

static void flush(const char *base, om_span span) {
  enum { CACHE_LINE = 64 };
  for (uint64_t at = span.at; at < span.at + span.size; at += CACHE_LINE)
    _mm_clflush(base + at);
}

om_status om_memory_evict(om_memory *memory, const om_job *job, const om_packing *packing,
                          om_message *why) {
  const om_backend *b = backend_of(memory);
  if (b->device)
    return b->device->evict(b->state, why);
  for (uint64_t i = 0; i < job->regions.count; i++)
    for (uint64_t p = 0; p < job->regions.pieces[i].count; p++)
      flush(base_of(memory, job, i), om_piece(&job->regions, i, p));
  flush(memory->arena.bytes, job->workspace);
  flush(packing->bytes, (om_span){0, packing->size});
  _mm_mfence();
  return OM_OK;
}

om_status om_memory_leave(om_memory *memory, const om_job *job, om_reply *reply, om_message *why) {
  if (backend_of(memory)->device)
    return om_mirror_leave(&memory->mirror, job, memory->arena.bytes, reply, why);
  reply->changed_at = om_shield_first_change(&memory->shield, memory->arena.bytes);
  return OM_OK;
}

/* A library may hold on to a tensor on the host until its process ends, so those stay. */
void om_memory_free(om_memory *memory) {
  om_mirror_free(&memory->mirror);
  if (memory->arena.bytes && backend_of(memory)->device)
    munmap(memory->arena.bytes, memory->arena.size);
}
