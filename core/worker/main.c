/* The program that holds one backend: it loads the shared object that it is given, and serves. */
#include "core/worker/loading.h"
#include "core/worker/serve.h"

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("opmatch starts this program itself, once for each backend\n", stderr);
    return 2;
  }
  om_worker_attach();
  om_message why = {""};
  om_worker_serve(om_plugin_load(argv[1], &why), why.text, NULL);
  return 0;
}
