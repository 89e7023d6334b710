#include "core/reference/team.h"

#include <glib.h>
#include <pthread.h>

struct team {
  void (*function)(member me, const void *data);
  const void *data;
  pthread_barrier_t barrier;
  void *handed_round;
};

static void *take_part(void *pointer) {
  const member *me = pointer;
  me->team->function(*me, me->team->data);
  return NULL;
}

void run_team(int size, void (*function)(member me, const void *data), const void *data) {
  struct team team = {function, data};
  pthread_barrier_init(&team.barrier, NULL, size);
  g_autofree member *members = g_new(member, size);
  g_autofree GThread **threads = g_new(GThread *, size);
  for (int place = 1; place < size; place++) {
    members[place] = (member){&team, place, size};
    threads[place] = g_thread_new("reference", take_part, &members[place]);
  }
  function((member){&team, 0, size}, data);
  for (int place = 1; place < size; place++)
    g_thread_join(threads[place]);
  pthread_barrier_destroy(&team.barrier);
}

void wait_for_team(member me) {
  if (me.of > 1)
    pthread_barrier_wait(&me.team->barrier);
}

static void *allocate(member me, void *(*allocator)(size_t, size_t), int64_t count, size_t size) {
  if (me.place == 0)
    me.team->handed_round = allocator(count + 1, size);
  wait_for_team(me);
  void *memory = me.team->handed_round;
  wait_for_team(me);
  return memory;
}

void *team_memory(member me, int64_t count, size_t size) {
  return allocate(me, g_malloc_n, count, size);
}

void *team_zeroed(member me, int64_t count, size_t size) {
  return allocate(me, g_malloc0_n, count, size);
}

void team_free(member me, void *memory) {
  wait_for_team(me);
  if (me.place == 0)
    g_free(memory);
}
