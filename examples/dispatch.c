/* Multiplies two matrices by the fastest algorithm that opmatch found right on this machine.
 *
 *     opmatch bench "gemm a={64,256}x128 b=128x64" -o gemm.jsonl
 *     opmatch pick gemm.jsonl -o table.json
 *     cc dispatch.c $(pkg-config --cflags --libs opmatch) -o dispatch
 *     ./dispatch table.json 256 */
#include <opmatch/dispatch.h>
#include <stdlib.h>

enum { TERMS = 128, COLUMNS = 64 };

static void *allocate(size_t bytes) {
  void *memory = aligned_alloc(256, (bytes / 256 + 1) * 256);
  if (!memory)
    abort();
  return memory;
}

static float *filled(long count, float value) {
  float *values = (float *)allocate(count * sizeof *values);
  for (long i = 0; i < count; i++)
    values[i] = value;
  return values;
}

static om_status multiply(om_dispatch_table *table, long rows, om_message *why) {
  char text[100];
  snprintf(text, sizeof text, "gemm a=%ldx%d b=%dx%d", rows, TERMS, TERMS, COLUMNS);
  om_dispatch_plan *plan;
  om_status status = om_dispatch_prepare(table, text, OM_GUESS, &plan, why);
  if (status != OM_OK)
    return status;
  const om_dispatch_choice *choice = om_dispatch_describe(plan);
  printf("%s: %s %s\n", text, choice->backend, choice->algorithm);
  if (choice->guessed_from)
    printf("that is a guess, from %s\n", choice->guessed_from);

  /* `opmatch ops gemm` lists the tensors in their order. */
  float *a = filled(rows * TERMS, 0.5F), *b = filled((long)TERMS * COLUMNS, 3),
        *c = filled(rows * COLUMNS, 0);
  void *data[] = {a, b, c}, *workspace = allocate(choice->workspace);
  status = om_dispatch_run(plan, data, workspace, NULL, why);
  if (status == OM_OK)
    printf("c[0,0] = %g\n", c[0]);
  free(a), free(b), free(c), free(workspace);
  om_dispatch_release(plan);
  return status;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s TABLE ROWS\n", argv[0]);
    return 2;
  }
  om_message why;
  om_dispatch_table *table;
  om_status status = om_dispatch_open(argv[1], NULL, &table, &why);
  if (status == OM_OK)
    status = multiply(table, strtol(argv[2], NULL, 10), &why);
  if (status != OM_OK)
    fprintf(stderr, "%s\n", why.text);
  om_dispatch_close(table);
  return status != OM_OK;
}
