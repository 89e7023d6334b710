#include "core/proxy/roster.h"

#include "core/base/file.h"
#include "core/base/file_kind.h"
#include "core/base/machine.h"
#include "core/base/text.h"
#include "core/ops/catalogue.h"
#include "core/ops/resemblance.h"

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
  if (om_is_caller(plugin))
    return plugin;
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

static bool open_for(om_proxy *proxy, om_purpose purpose, om_outcome *outcome) {
  return om_proxy_open(proxy, outcome) &&
         (purpose != OM_TO_RUN || !proxy->list_only ||
          om_conclude(outcome, OM_UNSUPPORTED_CASE,
                      "on this machine it can only list its algorithms, which `explain` shows"));
}

/* A function under a name that is no op would never run. One that is like none may be meant for
 * another suite. */
static bool check_named_ops(om_roster *roster, const om_proxy *proxy, GError **error) {
  g_autoptr(GString) unknown = g_string_new(NULL);
  for (char **name = proxy->named_ops; *name; name++) {
    if (om_op_named(*name, NULL) || g_strv_contains((const char *const *)roster->defined, *name))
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
        g_strdup_printf("%s has functions that never run, since no case here has such an op: %s",
                        proxy->label, unknown->str));
  return true;
}

/* Takes the proxy. */
static bool enrol(om_roster *roster, om_proxy *proxy, GError **error) {
  bool taken = om_same(proxy->label, "stored"); /* a recording's own outputs */
  for (guint i = 0; i < roster->proxies->len; i++)
    taken |= om_same(((om_proxy *)roster->proxies->pdata[i])->label, proxy->label);
  g_ptr_array_add(roster->proxies, proxy);
  om_protect_input(proxy->path);
  for (char **value = proxy->spec->values; *value; value++)
    om_protect_input(*value); /* module=, say */
  for (char **library = proxy->libraries; *library; library++)
    om_protect_input(*library);
  return !taken || om_fail(error, "the label %s is taken; give another, as in -b other=%s",
                           proxy->label, proxy->spec->plugin);
}

static bool add_named(om_roster *roster, const char *text, om_purpose purpose, GPtrArray *names,
                      GPtrArray *paths, GError **error) {
  g_autoptr(om_spec) spec = om_spec_parse(text, error);
  const char *path = spec ? locate(spec->plugin, names, paths, error) : NULL;
  if (!path)
    return false;
  g_autoptr(om_proxy) proxy = om_proxy_new(g_steal_pointer(&spec), path, roster->arena);
  proxy->wrapper = roster->wrapper;
  g_auto(om_outcome) outcome = {0};
  if (!om_proxy_load(proxy, &outcome) || !open_for(proxy, purpose, &outcome)) {
    om_set_error(error, "%s", outcome.reason);
    return om_explain_wrong_kind(path, OM_PLUGIN_FILE, error);
  }
  return check_named_ops(roster, proxy, error) && enrol(roster, g_steal_pointer(&proxy), error);
}

static bool add_found(om_roster *roster, const char *name, const char *path, om_purpose purpose,
                      GError **error) {
  if (om_is_python(path)) { /* no interpreter is started unasked */
    g_ptr_array_add(roster->in_python, g_strdup(name));
    return true;
  }
  g_autoptr(om_proxy) proxy = om_proxy_new(om_spec_new(name), path, roster->arena);
  g_auto(om_outcome) outcome = {0};
  bool loaded = om_proxy_load(proxy, &outcome);
  if (loaded && proxy->flags & OM_ONLY_WHEN_NAMED && purpose != OM_TO_DESCRIBE)
    return true;
  if (loaded && open_for(proxy, purpose, &outcome))
    return enrol(roster, g_steal_pointer(&proxy), error) || om_fail_at(error, "%s: ", path);
  om_absentee absentee = {g_strdup(proxy->label), g_steal_pointer(&outcome.reason)};
  g_array_append_val(roster->absentees, absentee);
  return true;
}

static void clear_absentee(void *absentee) {
  g_free(((om_absentee *)absentee)->label);
  g_free(((om_absentee *)absentee)->reason);
}

om_roster *om_roster_new(char **specs, char **wrapper, om_purpose purpose,
                         om_definitions *definitions, GError **error) {
  g_autoptr(om_roster) roster = g_new(om_roster, 1);
  *roster = (om_roster){om_arena_new(error),
                        g_ptr_array_new_with_free_func(om_proxy_free),
                        g_array_new(FALSE, FALSE, sizeof(om_absentee)),
                        g_ptr_array_new_with_free_func(g_free),
                        g_ptr_array_new_with_free_func(g_free),
                        wrapper,
                        om_defined_names(definitions)};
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
  g_ptr_array_unref(roster->proxies);
  g_array_unref(roster->absentees);
  g_ptr_array_unref(roster->in_python);
  g_ptr_array_unref(roster->warnings);
  g_clear_pointer(&roster->arena, om_arena_free);
  g_strfreev(roster->defined);
  g_free(roster);
}
