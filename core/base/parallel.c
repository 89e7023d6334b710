#include "core/base/parallel.h"

#include <glib.h>

typedef struct {
  om_range_function *function;
  void *data;
  int64_t first, end;
  GAsyncQueue *finished;
} share;

static void work_on(void *task, G_GNUC_UNUSED void *unused) {
  share *mine = task;
  mine->function(mine->first, mine->end, mine->data);
  g_async_queue_push(mine->finished, mine);
}

void om_parallel(int64_t count, int64_t grain, om_range_function *function, void *data) {
  static GThreadPool *pool;
  static int64_t cores;
  if (g_once_init_enter_pointer(&pool)) {
    cores = g_get_num_processors();
    g_once_init_leave_pointer(&pool, g_thread_pool_new(work_on, NULL, (int)cores, TRUE, NULL));
  }
  int64_t parts = MIN(cores, count / MAX(grain, 1));
  if (parts < 2) {
    function(0, count, data);
    return;
  }
  g_autoptr(GAsyncQueue) finished = g_async_queue_new();
  g_autofree share *shares = g_new(share, parts);
  for (int64_t i = 1; i < parts; i++) {
    shares[i] = (share){function, data, count * i / parts, count * (i + 1) / parts, finished};
    g_thread_pool_push(pool, &shares[i], NULL);
  }
  function(0, count / parts, data);
  for (int64_t i = 1; i < parts; i++)
    g_async_queue_pop(finished);
}
