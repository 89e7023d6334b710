/* A program on revision 1 of dispatch.h. It multiplies 2 by 3 by the table that it is given. */
#include <opmatch/dispatch.h>

int main(int argc, char **argv) {
  static _Alignas(256) float a = 2, b = 3, c, workspace[2];
  om_message why;
  om_dispatch_table *table;
  om_dispatch_plan *plan;
  om_dispatch_settings settings = {sizeof settings, OM_EVEN_IF_STALE};
  if (om_dispatch_open(argv[argc - 1], &settings, &table, &why) ||
      om_dispatch_prepare(table, "gemm a=1x1 b=1x1", OM_GUESS, &plan, &why) ||
      om_dispatch_run(plan, (void *[]){&a, &b, &c}, workspace, NULL, &why))
    return puts(why.text);
  const om_dispatch_choice *choice = om_dispatch_describe(plan);
  printf("%s %s %d: %g\n", choice->backend, choice->declares, (int)choice->workspace, c);
  om_dispatch_release(plan);
  om_dispatch_close(table);
  return 0;
}
