#include "plugins/cudnn/libraries.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>

/* The first in which an engine's workspace is known before its plan is built. */
enum { OLDEST_CUDNN = 90200 };

struct libraries lib;

/* `folder` is taken as it is, and `pattern` as a glob. */
static void *open_under(const char *folder, const char *pattern, const char *file) {
  char *path = NULL;
  size_t size;
  FILE *text = folder && *folder ? open_memstream(&path, &size) : NULL;
  if (!text)
    return NULL;
  for (; *folder; folder++)
    fprintf(text, "\\%c", *folder);
  fprintf(text, "/%s/%s", pattern, file);
  fclose(text);
  void *library = NULL;
  glob_t found = {0};
  glob(path, GLOB_BRACE, NULL, &found);
  for (size_t i = 0; !library && i < found.gl_pathc; i++)
    library = dlopen(found.gl_pathv[i], RTLD_LAZY);
  globfree(&found);
  free(path);
  return library;
}

static void *open_in_toolkit(const char *file) {
  const char *homes[] = {getenv("CUDNN_HOME"), getenv("CUDA_HOME"), getenv("CONDA_PREFIX"),
                         "/usr/local/cuda"};
  void *library = NULL;
  for (size_t i = 0; !library && i < sizeof homes / sizeof *homes; i++)
    library = open_under(homes[i], "{lib64,lib}", file);
  return library;
}

/* Only the interpreter knows where its packages are. It starts in /, to import nothing from here.
 */
static void *open_in_wheels(const char *file) {
  FILE *folders = popen( // NOLINT(bugprone-command-processor): a fixed command
      "cd / && python3 -c 'import nvidia; print(*nvidia.__path__, sep=chr(10))' 2>/dev/null", "re");
  if (!folders)
    return NULL;
  void *library = NULL;
  for (char folder[PATH_MAX]; !library && fgets(folder, sizeof folder, folders);) {
    folder[strcspn(folder, "\n")] = '\0';
    library = open_under(folder, "*/lib", file);
  }
  pclose(folders);
  return library;
}

static void *open_library(const char *file, om_message *why) {
  void *library = dlopen(file, RTLD_LAZY);
  if (library)
    return library;
  om_say(why, OM_UNSUPPORTED,
         "%s. Nor is it under CUDA_HOME or among python3's nvidia wheels; activate the environment "
         "that has it, or give libs=FOLDER",
         dlerror());
  library = open_in_toolkit(file);
  return library ? library : open_in_wheels(file);
}

om_status load_libraries(om_message *why) {
  char cublas_file[32];
  snprintf(cublas_file, sizeof cublas_file, "libcublas.so.%d", CUBLAS_VER_MAJOR);
  void *cudnn = open_library("libcudnn.so.9", why);
  void *cublas = cudnn ? open_library(cublas_file, why) : NULL;
  if (!cublas)
    return OM_UNSUPPORTED;

#define FROM_CUDNN(function) {cudnn, #function, (void **)&lib.function},
#define FROM_CUBLAS(function) {cublas, #function, (void **)&lib.function},
  const struct {
    void *library;
    const char *name;
    void **slot;
  } wanted[] = {CUDNN_FUNCTIONS(FROM_CUDNN) CUBLAS_FUNCTIONS(FROM_CUBLAS)};
  for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++)
    if (!(*wanted[i].slot = dlsym(wanted[i].library, wanted[i].name)))
      return om_say(why, OM_UNSUPPORTED, "%s", dlerror());
  if (lib.cudnnGetVersion() < OLDEST_CUDNN)
    return om_say(why, OM_UNSUPPORTED, "it needs cuDNN 9.2 or later, and found 9.%zu",
                  lib.cudnnGetVersion() / 100 % 100);

  /* cuDNN loads its parts on first use. Having them now puts their paths in the results. */
  cudnnStatus_t (*checks[])(void) = {lib.cudnnGraphVersionCheck, lib.cudnnOpsVersionCheck,
                                     lib.cudnnCnnVersionCheck, lib.cudnnAdvVersionCheck};
  for (size_t i = 0; i < sizeof checks / sizeof *checks; i++)
    if (checks[i]() != CUDNN_STATUS_SUCCESS)
      return om_say(why, OM_UNSUPPORTED, "cuDNN's parts are missing, or of different versions");

  /* cuDNN loads and unloads its compiler for each engine, and leaks each time. So hold on to it.
   * Without it there are only fewer engines. */
  char compiler_file[32];
  snprintf(compiler_file, sizeof compiler_file, "libnvrtc.so.%d", CUDART_VERSION / 1000);
  open_library(compiler_file, why);
  *why->text = '\0';
  return OM_OK;
}

void stand_in_for_driver(void) {
  /* The stub's soname is the driver's, so cuDNN's own dlopen then finds it loaded. */
  if (!dlopen("libcuda.so.1", RTLD_LAZY))
    open_in_toolkit("stubs/libcuda.so");
}
