#include "core/base/digest.h"

#include <glib.h>
#include <inttypes.h>

#include "core/base/random.h"

enum { LANES = 8, LARGE_LIBRARY = 16 << 20, END_OF_A_LIBRARY = 1 << 20 };

/* Lanes, since each step of one must wait for the last. */
static uint64_t digest_of(uint64_t seed, const char *bytes, size_t size) {
  uint64_t lanes[LANES] = {0}, words[LANES];
  size_t at = 0;
  for (; at + sizeof words <= size; at += sizeof words) {
    memcpy(words, bytes + at, sizeof words);
    for (int i = 0; i < LANES; i++)
      lanes[i] = om_random(lanes[i], words[i]);
  }
  for (int i = 0; i < LANES; i++)
    seed = om_random(seed, lanes[i]);
  for (; at < size; at++)
    seed = om_random(seed, (unsigned char)bytes[at]);
  return seed;
}

static char *digest_up_to(const char *path, size_t largest) {
  g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, NULL);
  if (!file)
    return NULL;
  const char *bytes = g_mapped_file_get_contents(file);
  size_t size = g_mapped_file_get_length(file);
  uint64_t digest = digest_of(size, bytes, size > largest ? END_OF_A_LIBRARY : size);
  if (size > largest)
    digest = digest_of(digest, bytes + size - END_OF_A_LIBRARY, END_OF_A_LIBRARY);
  return g_strdup_printf("%016" PRIx64, digest);
}

char *om_file_digest(const char *path) {
  return digest_up_to(path, SIZE_MAX);
}

char *om_library_digest(const char *path) {
  return digest_up_to(path, LARGE_LIBRARY);
}
