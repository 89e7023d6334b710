#include "core/probe/places.h"

#include "core/base/random.h"

enum { LARGEST_BLOCK = 1 << 16, TAIL = 32, MOST_OTHER_EDGES = 64, MOST_SUSPECTS = 128 };

static int descending(const void *a, const void *b) {
  return (*(const int64_t *)a < *(const int64_t *)b) - (*(const int64_t *)a > *(const int64_t *)b);
}

static int add_edges(int64_t *places, int count, int64_t block, int64_t length) {
  int64_t last = (length - 1) / block * block, edges[] = {block - 1, block, last - 1, last};
  if (block <= 1 || block >= length)
    return count;
  memcpy(places + count, edges, sizeof edges);
  return count + (int)G_N_ELEMENTS(edges);
}

static int find_suspects(const om_case *c, om_axis_set along,
                         int64_t places[static MOST_SUSPECTS]) {
  int64_t length = om_axes_size(c, along), ends[] = {0, (length - 1) / 2, length / 2, length - 1};
  int count = G_N_ELEMENTS(ends), distinct = 0;
  memcpy(places, ends, sizeof ends);
  for (int64_t block = 4; block <= LARGEST_BLOCK; block *= 2)
    count = add_edges(places, count, block, length);
  for (int axis = 0; axis < c->axis_count; axis++)
    if (along >> axis & 1)
      count = add_edges(places, count, om_axes_size(c, along >> axis << axis), length);
  qsort(places, count, sizeof *places, descending);
  for (int i = 0; i < count; i++)
    if (!distinct || places[i] != places[distinct - 1])
      places[distinct++] = places[i];
  return distinct;
}

int64_t om_count_suspects(const om_case *c, om_axis_set along) {
  int64_t places[MOST_SUSPECTS];
  return find_suspects(c, along, places);
}

typedef struct {
  int64_t *places, count, room;
  bool *taken;
} order;

static void take(order *o, int64_t place) {
  if (o->count < o->room && !o->taken[place]) {
    o->taken[place] = true;
    o->places[o->count++] = place;
  }
}

static int64_t common_divisor(int64_t a, int64_t b) {
  return b ? common_divisor(b, a % b) : a;
}

int64_t *om_order_places(const om_case *c, om_axis_set along, int64_t count, uint64_t seed) {
  int64_t length = om_axes_size(c, along), suspects[MOST_SUSPECTS];
  g_autofree bool *taken = g_new0(bool, length);
  order o = {g_new(int64_t, count), .room = count, .taken = taken};
  for (int i = 0, found = find_suspects(c, along, suspects); i < found; i++)
    take(&o, suspects[i]);
  for (int64_t place = length - 1; place >= MAX(length - TAIL, 0); place--)
    take(&o, place);
  for (int64_t block = LARGEST_BLOCK; block >= TAIL && length / block <= MOST_OTHER_EDGES;
       block /= 2)
    for (int64_t edge = block; edge < length; edge += block) {
      take(&o, edge - 1);
      take(&o, edge);
    }
  /* Steps of the golden ratio leave no long gap, however early they stop. */
  int64_t step = (int64_t)((double)length * 0.618) + 1, place = om_random_below(seed, 0, length);
  while (common_divisor(step, length) > 1)
    step++;
  for (; o.count < count; place = (place + step) % length)
    take(&o, place);
  return o.places;
}
