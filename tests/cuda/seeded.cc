/* Faults in the real kernels, put in between them and the emulator by the linker. SEEDED_FAULT is:
 *
 *   barrierN   the Nth barrier in the source that a run meets is missing, counting from 0
 *   divergent  one thread skips the barriers
 *   no_wait    cp.async is never waited for
 *   lax_wait   a group too few is
 *   overflow   each shared array is 8 bytes too short */
#include <stdlib.h>
#include <string>
#include <vector>

#include "plugins/cuda_emulated/block.h"
#include "plugins/cuda_emulated/memory.h"

using emulator::Place;

#define WRAP(symbol, result, name, ...)                                                            \
  result real_##name(__VA_ARGS__) asm("__real_" symbol);                                           \
  result name(__VA_ARGS__) asm("__wrap_" symbol)

WRAP("_ZN8emulator10meet_blockENS_5PlaceE", void, meet_block_or_not, Place place);
WRAP("_ZN8emulator9meet_warpENS_5PlaceEPFviPKPvES1_", void, meet_warp_or_not, Place place,
     emulator::WarpAction act, void *brought);
WRAP("_ZN8emulator13finish_copiesEi", void, finish_some_copies, int left);
WRAP("_ZN8emulator12shared_arrayEPKcm", char *, short_array, const char *label, size_t bytes);

static bool is_seeded(const std::string &fault) {
  static const char *const seeded = getenv("SEEDED_FAULT");
  return seeded && fault == seeded;
}

static bool is_missing(Place place) {
  static std::vector<Place> met;
  size_t number = 0;
  while (number < met.size() &&
         (met[number].line != place.line || strcmp(met[number].file, place.file) != 0))
    number++;
  if (number == met.size())
    met.push_back(place);
  return is_seeded("barrier" + std::to_string(number));
}

void meet_block_or_not(Place place) {
  if (!is_missing(place) && !(is_seeded("divergent") && emulator::running_thread == 5))
    real_meet_block_or_not(place);
}

void meet_warp_or_not(Place place, emulator::WarpAction act, void *brought) {
  if (act != emulator::order_warp || !is_missing(place))
    real_meet_warp_or_not(place, act, brought);
}

void finish_some_copies(int left) {
  if (!is_seeded("no_wait"))
    real_finish_some_copies(left + is_seeded("lax_wait"));
}

char *short_array(const char *label, size_t bytes) {
  return real_short_array(label, bytes - (is_seeded("overflow") ? 8 : 0));
}
