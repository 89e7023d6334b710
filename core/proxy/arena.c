#include "core/proxy/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

om_arena *om_arena_new(GError **error) {
  /* Containers often cap /dev/shm at 64 MB, and this has no such limit. */
  int fd = memfd_create("opmatch", MFD_CLOEXEC);
  if (fd < 0) {
    om_set_error(error, "cannot create shared memory: %s", g_strerror(errno));
    return NULL;
  }
  return g_memdup2(&(om_arena){fd}, sizeof(om_arena));
}

void om_arena_free(om_arena *arena) {
  if (arena->base)
    munmap(arena->base, arena->size);
  close(arena->fd);
  g_free(arena);
}

bool om_arena_reserve(om_arena *arena, size_t size, GError **error) {
  if (size <= arena->size)
    return true;
  void *base = MAP_FAILED;
  if (ftruncate(arena->fd, (off_t)size) == 0)
    base = arena->base ? mremap(arena->base, arena->size, size, MREMAP_MAYMOVE)
                       : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, arena->fd, 0);
  if (base == MAP_FAILED)
    return om_fail(error, "cannot map %zu bytes of shared memory: %s", size, g_strerror(errno));
  arena->base = base;
  arena->size = size;
  return true;
}

void om_arena_trim(om_arena *arena, size_t size) {
  size_t kept = size + (128 << 20);
  if (arena->size > kept)
    fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)kept,
              (off_t)(arena->size - kept));
}
