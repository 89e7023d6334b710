#include "core/host/roster.h"

#include "core/base/file.h"
#include "core/base/file_kind.h"
#include "core/base/machine.h"
#include "core/base/text.h"
#include "core/ops/catalogue.h"
#include "core/ops/resemblance.h"

#define REFERENCE "cpu_ref"

static const char PLUGINS[] = "lib/opmatch/plugins", ENDING[] = ".so";

static void find_in(const char *folder, const char *ending, GPtrArray *names, GPtrArray *paths) {
  g_auto(GStrv) found = om_files_ending(folder, ending);
  for (char **name = found; *name; name++)
    if (!g_ptr_array_find_with_equal_func(names, *name, g_str_equal, NULL)) {
      g_ptr_array_add(names, g_strdup(*name));
      g_ptr_array_add(paths, g_strconcat(folder, "/", *name, ending, NULL));
    }
}

/* Fills in the names and paths of the plugins. One on the path hides a shipped one of its name. */
static void find_plugins(GPtrArray *names, GPtrArray *paths) {
  g_autofree char *shipped = om_installed(PLUGINS);
  const char *variable = g_getenv("OPMATCH_PLUGIN_PATH");
  g_auto(GStrv) extra = g_strsplit(variable ? variable : "", ":", -1);
  for (guint i = 0, count = g_strv_length(extra); i <= count; i++) {
    const char *folder = i < count ? extra[i] : shipped;
    find_in(folder, ENDING, names, paths);
    find_in(folder, OM_PYTHON_ENDING, names, paths);
  }
}

static const char *locate(const char *plugin, GPtrArray *names, GPtrArray *paths, GError **error) {
  guint index;
  if (g_ptr_array_find_with_equal_func(names, plugin, g_str_equal, &index))
    return paths->pdata[index];
  if (strchr(plugin, '/') || g_str_has_suffix(plugin, ENDING) || om_is_python(plugin)) {
    if (g_file_test(plugin, G_FILE_TEST_EXISTS))
      return plugin;
    om_set_error(error, "no such file");
    return NULL;
  }
  g_autofree char *hint = om_suggest(plugin, (const char *const *)names->pdata);
  om_set_error(error, "there is no plugin '%s'; %s", plugin, hint);
  om_explain_wrong_kind(plugin, OM_PLUGIN_FILE, error);
  return NULL;
}

static bool open_for(om_host *host, om_purpose purpose, om_outcome *outcome) {
  return om_host_open(host, outcome) &&
         (purpose != OM_TO_RUN || !host->list_only ||
          om_conclude(outcome, OM_UNSUPPORTED_CASE,
                      "on this machine it can only list its algorithms, which `explain` shows"));
}

/* A function under a name that is no op would never run. One that is like none may be meant for a
 * later release. */
static bool check_named_ops(om_roster *roster, const om_host *host, GError **error) {
  g_autoptr(GString) unknown = g_string_new(NULL);
  for (char **name = host->named_ops; *name; name++) {
    if (om_op_named(*name, NULL))
      continue;
    g_autofree char *meant = om_op_meant_by(*name);
    if (meant)
      return om_fail(error, "it has a function for '%s', which is no op; did you mean %s?", *name,
                     meant);
    g_string_append_printf(unknown, "%s%s", unknown->len ? ", " : "", *name);
  }
  if (unknown->len)
    g_ptr_array_add(
        roster->warnings,
        g_strdup_printf("%s has functions that never run, since there is no such op: %s",
                        host->label, unknown->str));
  return true;
}

/* Takes the host. */
static bool enrol(om_roster *roster, om_host *host, GError **error) {
  bool taken = om_same(host->label, "stored"); /* a recording's own outputs */
  for (guint i = 0; i < roster->hosts->len; i++)
    taken |= om_same(((om_host *)roster->hosts->pdata[i])->label, host->label);
  g_ptr_array_add(roster->hosts, host);
  om_protect_input(host->path);
  for (char **value = host->spec->values; *value; value++)
    om_protect_input(*value); /* module=, say */
  for (char **library = host->libraries; *library; library++)
    om_protect_input(*library);
  return !taken || om_fail(error, "the label %s is taken; give another, as in -b other=%s",
                           host->label, host->spec->plugin);
}

static bool add_named(om_roster *roster, const char *text, om_purpose purpose, GPtrArray *names,
                      GPtrArray *paths, GError **error) {
  g_autoptr(om_spec) spec = om_spec_parse(text, error);
  const char *path = spec ? locate(spec->plugin, names, paths, error) : NULL;
  if (!path)
    return false;
  g_autoptr(om_host) host = om_host_new(g_steal_pointer(&spec), path, roster->arena);
  host->wrapper = roster->wrapper;
  g_auto(om_outcome) outcome = {0};
  if (!om_host_load(host, &outcome) || !open_for(host, purpose, &outcome)) {
    om_set_error(error, "%s", outcome.reason);
    return om_explain_wrong_kind(path, OM_PLUGIN_FILE, error);
  }
  return check_named_ops(roster, host, error) && enrol(roster, g_steal_pointer(&host), error);
}

static bool add_found(om_roster *roster, const char *name, const char *path, om_purpose purpose,
                      GError **error) {
  if (om_is_python(path)) { /* no interpreter is started unasked */
    g_ptr_array_add(roster->in_python, g_strdup(name));
    return true;
  }
  g_autoptr(om_host) host = om_host_new(om_spec_new(name), path, roster->arena);
  g_auto(om_outcome) outcome = {0};
  bool loaded = om_host_load(host, &outcome);
  if (loaded && host->flags & OM_ONLY_WHEN_NAMED && purpose != OM_TO_DESCRIBE)
    return true;
  if (loaded && open_for(host, purpose, &outcome))
    return enrol(roster, g_steal_pointer(&host), error) || om_fail_at(error, "%s: ", path);
  om_absentee absentee = {g_strdup(host->label), g_steal_pointer(&outcome.reason)};
  g_array_append_val(roster->absentees, absentee);
  return true;
}

static void clear_absentee(void *absentee) {
  g_free(((om_absentee *)absentee)->label);
  g_free(((om_absentee *)absentee)->reason);
}

om_roster *om_roster_new(char **specs, char **wrapper, om_purpose purpose, GError **error) {
  g_autoptr(om_roster) roster = g_new(om_roster, 1);
  *roster = (om_roster){om_arena_new(error),
                        g_ptr_array_new_with_free_func(om_host_free),
                        g_array_new(FALSE, FALSE, sizeof(om_absentee)),
                        g_ptr_array_new_with_free_func(g_free),
                        g_ptr_array_new_with_free_func(g_free),
                        wrapper};
  g_array_set_clear_func(roster->absentees, clear_absentee);
  g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, g_free, TRUE);
  g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
  find_plugins(names, paths);

  bool ok = roster->arena != NULL;
  for (char **spec = specs; ok && spec && *spec; spec++)
    ok = add_named(roster, *spec, purpose, names, paths, error) ||
         om_fail_at(error, "-b %s: ", *spec);
  for (guint i = 0; ok && !specs && i < names->len; i++)
    ok = add_found(roster, names->pdata[i], paths->pdata[i], purpose, error);
  return ok ? g_steal_pointer(&roster) : NULL;
}

void om_roster_free(om_roster *roster) {
  g_ptr_array_unref(roster->hosts);
  g_array_unref(roster->absentees);
  g_ptr_array_unref(roster->in_python);
  g_ptr_array_unref(roster->warnings);
  g_clear_pointer(&roster->arena, om_arena_free);
  g_free(roster);
}

bool om_roster_check_globs(const om_roster *roster, GError **error) {
  for (guint i = 0; i < roster->hosts->len; i++) {
    const om_host *host = roster->hosts->pdata[i];
    if (host->choices_asked && !host->choices_met)
      return om_fail(error,
                     "nothing could be checked on %s: algo=%s matches none of its algorithms",
                     host->label, om_spec_option(host->spec, "algo"));
  }
  return true;
}

om_host *om_open_reference(const om_arena *arena, GError **error) {
  g_autofree char *folder = om_installed(PLUGINS);
  g_autofree char *path = g_strconcat(folder, "/" REFERENCE, ENDING, NULL);
  /* It is never timed, so its threads need not spin while the harness waits for a core. */
  g_autoptr(om_host) host =
      om_host_new(om_spec_parse(REFERENCE ",env.OMP_WAIT_POLICY=passive", NULL), path, arena);
  g_auto(om_outcome) outcome = {0};
  if (om_host_load(host, &outcome) && om_host_open(host, &outcome))
    return g_steal_pointer(&host);
  om_set_error(error, "the reference, %s, cannot run: %s", path, outcome.reason);
  return NULL;
}
