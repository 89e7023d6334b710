#include "core/worker/shield.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGES_AT_ONCE = 4096 };

/* An entry of /proc/self/pagemap has bit 63 if the page is in memory, 62 if it is swapped out, and
 * 61 if it is shared. */
static bool is_private(uint64_t entry) {
  return entry >> 62 && !(entry >> 61 & 1);
}

/* A page that it is not told about counts as private. */
static void read_entries(int page_map, const char *first, uint64_t *entries, size_t count) {
  size_t size = count * sizeof *entries;
  off_t at = (off_t)((uintptr_t)first / OM_PAGE * sizeof *entries);
  if (!page_map || pread(page_map, entries, size, at) != (ssize_t)size)
    for (size_t i = 0; i < count; i++)
      entries[i] = 1ULL << 63;
}

/* A sandbox may lack the file, or have one that tells nothing. */
static int open_page_map(void) {
  int page_map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  uint64_t own = 0;
  if (page_map < 0)
    return 0;
  read_entries(page_map, (const char *)&own, &own, 1);
  if (is_private(own))
    return page_map;
  close(page_map);
  return 0;
}

/* Gives where a copied page of the span first differs from the arena, or 0. */
static uint64_t scan_span(om_shield *shield, const char *arena, om_span span, bool mending) {
  uint64_t entries[PAGES_AT_ONCE], first = span.at / OM_PAGE;
  uint64_t count = (span.at + span.size + OM_PAGE - 1) / OM_PAGE - first;
  for (uint64_t i = 0; i < count; i++) {
    uint64_t at = (first + i) * OM_PAGE;
    if (i % PAGES_AT_ONCE == 0)
      read_entries(shield->page_map, shield->bytes + at, entries,
                   count - i < PAGES_AT_ONCE ? count - i : PAGES_AT_ONCE);
    if (!is_private(entries[i % PAGES_AT_ONCE]))
      continue;
    shield->clean = false;
    if (memcmp(shield->bytes + at, arena + at, OM_PAGE) == 0)
      continue;
    if (mending) {
      memcpy(shield->bytes + at, arena + at, OM_PAGE);
      continue;
    }
    while (shield->bytes[at] == arena[at])
      at++;
    return at;
  }
  return 0;
}

static uint64_t scan(om_shield *shield, const char *arena, bool mending) {
  const om_regions *regions = &shield->open;
  uint64_t at = 0;
  shield->clean = true;
  for (uint64_t i = 0; i < regions->count; i++)
    for (uint64_t p = 0; !at && regions->access[i] == OM_READ && p < regions->pieces[i].count; p++)
      at = scan_span(shield, arena, om_piece(regions, i, p), mending);
  return at;
}

static om_status map_anew(om_shield *shield, size_t size, om_message *why) {
  if (shield->bytes)
    munmap(shield->bytes, shield->size);
  else
    shield->page_map = open_page_map();
  char *bytes = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, OM_ARENA_FD, 0);
  if (bytes == MAP_FAILED)
    return om_say(why, OM_FATAL, "cannot map %zu bytes: %s", size, strerror(errno));
  *shield = (om_shield){bytes, size, .page_map = shield->page_map, .clean = true};
  return OM_OK;
}

om_status om_shield_raise(om_shield *shield, const om_regions *regions, const char *arena,
                          size_t size, om_message *why) {
  bool moved = memcmp(regions, &shield->open, sizeof *regions) != 0;
  if (size > shield->size || (moved && !shield->clean)) {
    om_status status = map_anew(shield, size, why);
    if (status != OM_OK)
      return status;
    moved = true;
  }
  if (moved) {
    shield->open = *regions;
    mprotect(shield->bytes, shield->size, PROT_NONE);
    for (uint64_t i = 0; i < regions->count; i++)
      if (regions->access[i] == OM_READ &&
          mprotect(shield->bytes + regions->tensors[i].at, regions->tensors[i].size,
                   PROT_READ | PROT_WRITE) != 0)
        return om_say(why, OM_FATAL, "cannot map an input: %s", strerror(errno));
  }
  if (!shield->clean)
    scan(shield, arena, true);
  return OM_OK;
}

uint64_t om_shield_first_change(om_shield *shield, const char *arena) {
  return scan(shield, arena, false);
}
