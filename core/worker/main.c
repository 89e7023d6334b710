/* The program that holds one backend: it loads the shared object that it is given, and serves. */
#include <dlfcn.h>

#include "core/worker/serve.h"

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("opmatch starts this program itself, once for each backend\n", stderr);
    return 2;
  }
  om_worker_attach();
  void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    om_message why;
    om_say(&why, OM_FAILED, "it cannot be loaded as a plugin: %s", dlerror());
    om_worker_serve(NULL, why.text);
    return 0;
  }
  const om_plugin *(*entry)(void) = dlsym(library, "opmatch_plugin");
  om_worker_serve(entry ? entry() : NULL,
                  entry ? "its opmatch_plugin() returned NULL"
                        : "it is no plugin: it exports no function opmatch_plugin");
  return 0;
}
