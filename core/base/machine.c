#include "core/base/machine.h"

#include <glib.h>
#include <math.h>
#include <sys/resource.h>

/* The rest of the first line that starts with `label`, in one of the kernel's text files. */
static char *read_field(const char *path, const char *label) {
  g_autofree char *text = NULL;
  if (!g_file_get_contents(path, &text, NULL, NULL))
    return NULL;
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  for (char **line = lines; *line; line++)
    if (g_str_has_prefix(*line, label)) {
      const char *rest = *line + strlen(label);
      return g_strdup(rest + strspn(rest, " \t:"));
    }
  return NULL;
}

static double read_number(const char *folder, const char *file, const char *label, double absent) {
  g_autofree char *path = g_build_filename(folder, file, NULL);
  g_autofree char *field = read_field(path, label);
  return field && g_ascii_isdigit(*field) ? g_ascii_strtod(field, NULL) : absent;
}

typedef struct {
  const char *membership, *root, *limit, *usage, *cache;
} cgroup_version;

/* The room left in this process's control group, and in each group above it. */
static double cgroup_room(const cgroup_version *version) {
  g_autofree char *groups = NULL;
  const char *line = NULL;
  if (g_file_get_contents("/proc/self/cgroup", &groups, NULL, NULL))
    line = strstr(groups, version->membership);
  if (!line)
    return INFINITY;
  line = strchr(line, '/');
  g_autofree char *folder =
      g_strdup_printf("%s%.*s", version->root, (int)strcspn(line, "\n"), line);
  double room = INFINITY;
  for (; g_str_has_prefix(folder, version->root); *strrchr(folder, '/') = '\0')
    room = fmin(room, read_number(folder, version->limit, "", INFINITY) -
                          read_number(folder, version->usage, "", 0) +
                          read_number(folder, "memory.stat", version->cache, 0));
  return room;
}

double om_available_memory(void) {
  static const cgroup_version versions[] = {
      {"0::/", "/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"},
      {":memory:/", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
       "total_inactive_file"},
  };
  double room = 1024 * read_number("/proc", "meminfo", "MemAvailable", INFINITY);
  for (size_t i = 0; i < G_N_ELEMENTS(versions); i++)
    room = fmin(room, cgroup_room(&versions[i]));
  /* The harness maps half as much again as it ever touches. */
  struct rlimit cap;
  if (getrlimit(RLIMIT_AS, &cap) == 0 && cap.rlim_cur != RLIM_INFINITY)
    room = fmin(room,
                ((double)cap.rlim_cur - 1024 * read_number("/proc/self", "status", "VmSize", 0)) /
                    1.5);
  return fmax(room, 0);
}

char *om_processor_name(void) {
  char *name = read_field("/proc/cpuinfo", "model name");
  return name ? name : g_strdup("unknown");
}

char *om_installed(const char *path) {
  g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
  g_autofree char *beside = g_build_filename(program ? program : "", "..", "..", path, NULL);
  return g_canonicalize_filename(beside, NULL);
}

char **om_files_ending(const char *folder, const char *ending) {
  GPtrArray *names = g_ptr_array_new();
  g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
  for (const char *name; dir && (name = g_dir_read_name(dir));)
    if (g_str_has_suffix(name, ending))
      g_ptr_array_add(names, g_strndup(name, strlen(name) - strlen(ending)));
  g_ptr_array_sort_values(names, (GCompareFunc)strcmp);
  g_ptr_array_add(names, NULL);
  return (char **)g_ptr_array_free(names, FALSE);
}

double om_now(void) {
  return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}
