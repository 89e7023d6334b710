#include "core/worker/memory.h"

#include <errno.h>
#include <immintrin.h>
#include <sys/mman.h>

static void remove_fences(om_memory *memory) {
  mprotect(memory->arena.bytes, memory->arena.size, PROT_READ | PROT_WRITE);
  memory->fenced = (om_regions){0};
}

om_status om_memory_map(om_memory *memory, size_t size, om_message *why) {
  om_block *arena = &memory->arena;
  if (size <= arena->size)
    return OM_OK;
  remove_fences(memory);
  void *bytes = arena->bytes ? mremap(arena->bytes, arena->size, size, MREMAP_MAYMOVE)
                             : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, OM_ARENA_FD, 0);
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
  }
}

static void give_back(const om_backend *backend, om_block *block) {
  if (block->bytes)
    backend->device->free(backend->state, block->bytes);
  *block = (om_block){NULL};
}

static om_status grow(const om_backend *backend, om_block *block, size_t size, om_message *why) {
  enum { MOST_TO_SPARE = 1 << 30 };
  if (block->bytes && size <= block->size && block->size - size < MOST_TO_SPARE)
    return OM_OK;
  give_back(backend, block);
  void *bytes = NULL;
  om_status status = backend->device->allocate(backend->state, size, &bytes, why);
  if (status != OM_OK)
    return status;
  if (!bytes) {
    om_say(why, OM_FAILED, "the device allocated %zu bytes at NULL", size);
    return OM_FAILED;
  }
  *block = (om_block){bytes, size};
  return OM_OK;
}

/* The workspace with its guards. */
static om_span guarded(const om_job *job) {
  om_span front = om_front_guard(job), back = om_back_guard(job);
  return (om_span){front.at, back.at + back.size - front.at};
}

static om_status enter_device(om_memory *memory, const om_job *job, om_message *why) {
  const om_backend *b = memory->backend;
  if (job->regions.workspace.at > memory->tensors.size) /* the last case's may be in the way */
    give_back(b, &memory->workspace);
  om_status status = grow(b, &memory->tensors, job->regions.workspace.at, why);
  if (status == OM_OK)
    status = grow(b, &memory->workspace, guarded(job).size, why);
  if (status == OM_OK && job->poisons)
    status =
        b->device->fill(b->state, memory->workspace.bytes, job->poison, guarded(job).size, why);
  for (uint64_t i = 0; job->fresh && i < job->regions.count; i++)
    for (uint64_t p = 0; status == OM_OK && p < job->regions.pieces[i].count; p++) {
      om_span span = om_piece(&job->regions, i, p);
      status = b->device->upload(b->state, memory->tensors.bytes + span.at,
                                 memory->arena.bytes + span.at, span.size, why);
    }
  return status;
}

om_status om_memory_enter(om_memory *memory, const om_job *job, char **base, char **workspace,
                          om_message *why) {
  om_status status = om_memory_map(memory, guarded(job).at + guarded(job).size + OM_PAGE, why);
  if (status == OM_OK && memory->backend->device)
    status = enter_device(memory, job, why);
  if (status != OM_OK)
    return status;
  if (memory->backend->device) {
    *base = memory->tensors.bytes;
    *workspace = memory->workspace.bytes + OM_GUARD;
    return OM_OK;
  }
  *base = memory->arena.bytes;
  *workspace = *base + job->workspace.at;
  fence(memory, &job->regions);
  return OM_OK;
}

static void flush(const om_memory *memory, om_span span) {
  enum { CACHE_LINE = 64 };
  for (uint64_t at = span.at; at < span.at + span.size; at += CACHE_LINE)
    _mm_clflush(memory->arena.bytes + at);
}

om_status om_memory_evict(om_memory *memory, const om_job *job, om_message *why) {
  if (memory->backend->device)
    return memory->backend->device->evict(memory->backend->state, why);
  for (uint64_t i = 0; i < job->regions.count; i++)
    for (uint64_t p = 0; p < job->regions.pieces[i].count; p++)
      flush(memory, om_piece(&job->regions, i, p));
  flush(memory, job->workspace);
  _mm_mfence();
  return OM_OK;
}

om_status om_memory_leave(om_memory *memory, const om_job *job, om_message *why) {
  const om_backend *b = memory->backend;
  if (!b->device || !job->examined)
    return OM_OK;
  om_span guards[] = {om_front_guard(job), om_back_guard(job)};
  om_status status = OM_OK;
  for (int i = 0; status == OM_OK && i < 2; i++)
    status = b->device->download(b->state, memory->arena.bytes + guards[i].at,
                                 memory->workspace.bytes + (guards[i].at - guarded(job).at),
                                 guards[i].size, why);
  for (uint64_t i = 0; i < job->regions.count; i++)
    for (uint64_t p = 0; status == OM_OK && p < job->regions.pieces[i].count; p++) {
      om_span span = om_piece(&job->regions, i, p);
      status = b->device->download(b->state, memory->arena.bytes + span.at,
                                   memory->tensors.bytes + span.at, span.size, why);
    }
  return status;
}

void om_memory_free(om_memory *memory) {
  give_back(memory->backend, &memory->tensors);
  give_back(memory->backend, &memory->workspace);
}
