#include "core/worker/packing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ALIGNMENT = 256, PIECE = 4 << 20 };

static size_t block_size(const om_packing *packing) {
  return (packing->size + ALIGNMENT + 2UL * OM_GUARD + OM_PAGE - 1) / OM_PAGE * OM_PAGE;
}

/* On the host, an overrun that is longer than a guard zone stops at an inaccessible page. */
static om_status allocate(om_packing *packing, om_message *why) {
  const om_backend *b = packing->backend;
  size_t size = block_size(packing);
  if (b->device)
    return b->device->allocate(b->state, size, (void **)&packing->block, why);
  char *pages = mmap(NULL, size + 2UL * OM_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  packing->block = pages == MAP_FAILED ? NULL : pages + OM_PAGE;
  if (packing->block && mprotect(packing->block, size, PROT_READ | PROT_WRITE) == 0)
    return OM_OK;
  om_packing_free(packing);
  return om_say(why, OM_UNSUPPORTED, "there is no room for %zu bytes of packed constants", size);
}

void om_packing_free(om_packing *packing) {
  const om_backend *b = packing->backend;
  if (packing->block && b->device)
    b->device->free(b->state, packing->block);
  else if (packing->block)
    munmap(packing->block - OM_PAGE, block_size(packing) + 2UL * OM_PAGE);
  packing->block = NULL;
}

om_status om_backend_fill(const om_backend *backend, void *to, uint8_t byte, size_t size,
                          om_message *why) {
  if (backend->device)
    return size ? backend->device->fill(backend->state, to, byte, size, why) : OM_OK;
  memset(to, byte, size);
  return OM_OK;
}

om_status om_packing_begin(om_packing *packing, uint8_t poison, om_message *why) {
  om_status status = packing->block ? OM_OK : allocate(packing, why);
  if (status != OM_OK)
    return status;
  if (!packing->block)
    return om_say(why, OM_FAILED, "the device allocated packed memory at NULL");
  char *first = packing->block + OM_GUARD;
  packing->bytes = packing->bytes == first ? first + ALIGNMENT : first;
  return om_backend_fill(packing->backend, packing->block, poison, block_size(packing), why);
}

typedef struct {
  uint64_t digest;
  uint64_t stray_at; /* 1 + where a guard zone first lacks the poison; else 0 */
} findings;

/* A change to any one word changes the sum, since each step can be undone. */
static uint64_t digest_of(const char *piece, uint64_t at, size_t size) {
  uint64_t sum = 0, word;
  for (size_t i = 0; i < size; i += sizeof word) {
    memcpy(&word, piece + i, sizeof word);
    word = (word + (at + i) * 0x9e3779b97f4a7c15) * 0xd6e8feb86659fd93;
    sum += word ^ word >> 32;
  }
  return sum;
}

static om_status read_block(const om_packing *packing, uint8_t poison, findings *found,
                            om_message *why) {
  const om_backend *b = packing->backend;
  uint64_t whole = block_size(packing), first = packing->bytes - packing->block;
  char *copy = b->device ? malloc(PIECE) : NULL;
  om_status status = b->device && !copy ? om_say(why, OM_FATAL, "out of memory") : OM_OK;
  *found = (findings){0};
  for (uint64_t at = 0; status == OM_OK && at < whole; at += PIECE) {
    size_t size = whole - at < PIECE ? whole - at : PIECE;
    const char *piece = copy ? copy : packing->block + at;
    if (copy && (status = b->device->download(b->state, copy, packing->block + at, size, why)))
      break;
    found->digest += digest_of(piece, at, size);
    for (uint64_t i = at; i < at + size && !found->stray_at; i++)
      if (i - first < packing->size)
        i = first + packing->size - 1;
      else if ((uint8_t)piece[i - at] != poison)
        found->stray_at = i + 1;
  }
  free(copy);
  return status;
}

om_status om_packing_seal(om_packing *packing, uint8_t poison, om_message *why) {
  findings found;
  om_status status = read_block(packing, poison, &found, why);
  packing->digest = found.digest;
  if (status != OM_OK || !found.stray_at)
    return status;
  int64_t at = packing->block + found.stray_at - 1 - packing->bytes;
  return om_say(why, (om_status)OM_UNLIKE,
                "pack wrote %s of its packed memory, at byte %" PRId64 " of a buffer of %" PRIu64,
                at < 0 ? "before the start" : "past the end", at, packing->size);
}

om_status om_packing_examine(om_packing *packing, om_message *why) {
  if (!packing->unexamined)
    return OM_OK;
  packing->unexamined = false;
  findings found;
  om_status status = read_block(packing, 0, &found, why);
  return status != OM_OK || found.digest == packing->digest
             ? status
             : om_say(why, (om_status)OM_UNLIKE,
                      "run wrote in or around its packed memory, which only pack may write");
}
