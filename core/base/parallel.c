#include "core/base/parallel.h"

#include <glib.h>

/* A thread can take as long to wake as a part takes to do. So each takes the next part when it is
 * ready for one, and a latecomer finds none left. */
enum { PARTS_FOR_A_CORE = 4 };

typedef struct {
  om_range_function *function;
  void *data;
  int64_t count;
  int parts, taken, done;
} loop;

static void take_parts(void *pointer, G_GNUC_UNUSED void *unused) {
  loop *l = pointer;
  for (int part; (part = g_atomic_int_add(&l->taken, 1)) < l->parts; g_atomic_int_inc(&l->done))
    l->function(l->count * part / l->parts, l->count * (part + 1) / l->parts, l->data);
  g_atomic_rc_box_release(l);
}

void om_parallel(int64_t count, int64_t grain, om_range_function *function, void *data) {
  static GThreadPool *pool;
  static int cores;
  if (g_once_init_enter_pointer(&pool)) {
    cores = (int)g_get_num_processors();
    g_once_init_leave_pointer(&pool, g_thread_pool_new(take_parts, NULL, cores, TRUE, NULL));
  }
  int parts = (int)MIN((int64_t)PARTS_FOR_A_CORE * cores, count / MAX(grain, 1));
  if (parts < 2 || cores < 2) {
    function(0, count, data);
    return;
  }
  loop *l = g_atomic_rc_box_new(loop);
  *l = (loop){function, data, count, parts};
  for (int i = 1; i < MIN(cores, parts); i++)
    g_thread_pool_push(pool, g_atomic_rc_box_acquire(l), NULL);
  take_parts(g_atomic_rc_box_acquire(l), NULL);
  while (g_atomic_int_get(&l->done) < parts)
    g_thread_yield();
  g_atomic_rc_box_release(l);
}
