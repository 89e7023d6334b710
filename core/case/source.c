#include "core/case/source.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/base/file.h"
#include "core/base/file_kind.h"
#include "core/base/machine.h"
#include "core/base/text.h"
#include "core/case/cross.h"
#include "core/ops/catalogue.h"

enum { MOST_BYTES = 256 << 20, MOST_FILES = 10000, DEEPEST_INCLUDE = 64, MOST_CROSSED = 1000 };

static const char SUITES[] = "share/opmatch/suites", ENDING[] = ".suite";

typedef struct {
  GArray *overrides, *lines;
  GHashTable *lets;
  om_definitions *definitions;
  guint64 overridden_lets;
  struct stat open_files[DEEPEST_INCLUDE];
  int depth, files, crossed;
  size_t bytes;
} reader;

void om_source_line_clear(void *line) {
  g_free(((om_source_line *)line)->place);
  om_sweep_unref(((om_source_line *)line)->sweep);
}

static void cut_comment(char *line) {
  for (const char *at = line; *at; at = om_opens_quotes(line, at) ? om_skip_quoted(at) : at + 1)
    if (*at == '#' && (at == line || g_ascii_isspace(at[-1]))) {
      line[at - line] = '\0';
      return;
    }
}

/* The rest of the line, if it starts with this word. */
static const char *after_word(const char *line, const char *word) {
  size_t length = strlen(word);
  if (g_ascii_strncasecmp(line, word, length) != 0)
    return NULL;
  const char *rest = om_skip_space(line + length);
  return rest > line + length || !*rest ? rest : NULL;
}

/* Marks each override that the text refers to as one that stands for a let. */
static bool meet_overrides(reader *r, const char *text) {
  bool met = false;
  for (guint i = 0; i < r->overrides->len; i++) {
    om_override *override = &g_array_index(r->overrides, om_override, i);
    g_autofree char *reference = g_strdup_printf("${%s}", override->key);
    if (strcasestr(text, reference)) {
      met = override->used = true;
      r->overridden_lets |= 1ULL << i;
    }
  }
  return met;
}

static om_sweep *parse_sweep(reader *r, const char *text, GError **error) {
  g_autoptr(om_sweep) sweep = om_sweep_parse(text, r->lets, error);
  r->bytes += sweep ? MAX(om_sweep_size(sweep), strlen(text)) - strlen(text) : 0;
  if (!sweep || r->bytes <= MOST_BYTES)
    return g_steal_pointer(&sweep);
  om_set_error(error, "with its lets filled in, the suite is past the limit of %d MiB",
               MOST_BYTES >> 20);
  return NULL;
}

static bool read_let(reader *r, const char *text, GError **error) {
  size_t length = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
  const char *equals = om_skip_space(text + length);
  if (!length || *equals != '=' || !*om_skip_space(equals + 1))
    return om_fail(error, "expected let NAME=VALUE, with letters, digits and _ in the name");
  g_autofree char *name = g_ascii_strdown(text, (gssize)length);
  g_autofree char *reference = g_strdup_printf("${%s}", name);
  if (meet_overrides(r, reference))
    return true;
  om_sweep *value = parse_sweep(r, om_skip_space(equals + 1), error);
  if (value)
    g_hash_table_replace(r->lets, g_steal_pointer(&name), value);
  return value != NULL;
}

static bool read_case(reader *r, const char *text, const char *place, GError **error) {
  if (r->lines->len >= OM_MOST_CASES)
    return om_fail(error, "there are more than a million cases, which is the limit");
  om_sweep *sweep = parse_sweep(r, text, error);
  if (sweep)
    g_array_append_vals(r->lines, &(om_source_line){g_strdup(place), sweep}, 1);
  return sweep != NULL;
}

static bool add_crossed(reader *r, const char *text, const char *place, GError **error) {
  if (++r->crossed > MOST_CROSSED)
    return om_fail(error, "at most %d cases may be crossed", MOST_CROSSED);
  const om_op *op = om_find_op(r->definitions, text, NULL);
  if (op && !om_has_example(op))
    return om_fail(error, "%s has no example to cross; write cross %s", op->name, op->example);
  const char *example = !op ? text : op->small_example ? op->small_example : op->example;
  g_autoptr(om_line) parsed = om_line_parse(r->definitions, example, error);
  g_autoptr(om_case) c = parsed ? om_case_resolve(parsed, error) : NULL;
  g_auto(GStrv) lines = c ? om_cross(c) : NULL;
  bool ok = c != NULL;
  for (char **line = lines; ok && *line; line++)
    ok = read_case(r, *line, place, error);
  return ok;
}

static bool read_cross(reader *r, const char *text, const char *place, GError **error) {
  if (!*text)
    return om_fail(error, "expected cross CASE, cross OP or cross all");
  bool ok = true;
  if (g_ascii_strcasecmp(text, "all") == 0) {
    for (const om_op *const *op = om_ops; ok && *op; op++)
      ok = add_crossed(r, (*op)->name, place, error);
    return ok;
  }
  g_autoptr(om_sweep) sweep = parse_sweep(r, text, error);
  for (int64_t i = 0; sweep && ok && (double)i < om_sweep_count(sweep); i++) {
    g_autofree char *line = om_sweep_line(sweep, i);
    ok = add_crossed(r, line, place, error);
  }
  return sweep && ok;
}

static bool read_file(reader *r, const char *path, const char *place, GError **error);

static void copy_let(void *name, void *value, void *lets) {
  g_hash_table_replace(lets, g_strdup(name), om_sweep_ref(value));
}

static GHashTable *new_lets(void) {
  return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, om_sweep_unref);
}

static bool read_include(reader *r, const char *name, const char *from, const char *place,
                         GError **error) {
  g_autofree char *unquoted = om_opens_quotes(name, name) ? g_shell_unquote(name, NULL) : NULL;
  name = unquoted ? unquoted : name;
  if (!*name)
    return om_fail(error, "%s: expected include FILE", place);
  g_autofree char *folder = g_path_get_dirname(from);
  bool as_it_is = g_path_is_absolute(name) || om_same(folder, ".");
  g_autofree char *path = g_build_filename(as_it_is ? "" : folder, name, NULL);
  /* The included file may add lets, but its changes to this one's end with it. */
  g_autoptr(GHashTable) ours = new_lets();
  g_hash_table_foreach(r->lets, copy_let, ours);
  bool ok = read_file(r, path, place, error);
  g_hash_table_foreach(ours, copy_let, r->lets);
  return ok;
}

static bool read_line(reader *r, char *line, const char *file, const char *place, GError **error) {
  cut_comment(line);
  if (!g_utf8_validate(line, -1, NULL))
    return om_fail(error, "%s: the line is not UTF-8 text", place);
  const char *text = om_skip_space(g_strchomp(line));
  const char *included = after_word(text, "include"), *let = after_word(text, "let");
  if (!*text)
    return true;
  if (after_word(text, "end"))
    return om_fail(error, "%s: this `end` follows no `op NAME(...) -> OUTPUT`", place);
  if (included)
    return read_include(r, included, file, place, error);
  meet_overrides(r, text);
  const char *crossed = after_word(text, "cross");
  return (let       ? read_let(r, let, error)
          : crossed ? read_cross(r, crossed, place, error)
                    : read_case(r, text, place, error)) ||
         om_fail_at(error, "%s: ", place);
}

static bool starts_definition(const char *line) {
  g_autofree char *start = g_utf8_make_valid(line, (gssize)MIN(strcspn(line, "\r\n"), 1000));
  return after_word(om_skip_space(start), "op");
}

/* `label`, unless it is NULL, is the place of every line. */
static bool read_text(reader *r, GString *text, const char *file, const char *label,
                      GError **error) {
  static const char mark[] = "\xef\xbb\xbf";
  if (strlen(text->str) != text->len)
    return om_fail(error, "%s:1: not a text file. Save a suite as UTF-8, not UTF-16", file);
  int number = 1;
  for (char *line = text->str, *next; *line; line = next, number++) {
    while (starts_definition(line += g_str_has_prefix(line, mark) ? strlen(mark) : 0))
      if (!om_definitions_read(r->definitions, (const char **)&line, label ? label : file,
                               label ? &(int){0} : &number, error))
        return false;
    char *end = line + strcspn(line, "\r\n");
    next = end + (g_str_has_prefix(end, "\r\n") ? 2 : *end != '\0');
    *end = '\0';
    g_autofree char *place = !*line  ? NULL
                             : label ? g_strdup(label)
                                     : g_strdup_printf("%s:%d", file, number);
    if (place && !read_line(r, line, file, place, error))
      return false;
  }
  return true;
}

static bool slurp(reader *r, FILE *stream, GString *text, GError **error) {
  struct stat status;
  if (!stream || fstat(fileno(stream), &status) != 0)
    return om_fail(error, "%s", g_strerror(errno));
  for (int i = 0; i < r->depth; i++)
    if (r->open_files[i].st_dev == status.st_dev && r->open_files[i].st_ino == status.st_ino)
      return om_fail(error, "it is already being read, so this is an include loop");
  if (r->depth == DEEPEST_INCLUDE || ++r->files > MOST_FILES)
    return om_fail(error, "too many includes: the limit is %d, %d deep", MOST_FILES,
                   DEEPEST_INCLUDE);
  r->open_files[r->depth] = status;

  char block[BUFSIZ];
  while (!feof(stream) && !ferror(stream) && r->bytes + text->len <= MOST_BYTES)
    g_string_append_len(text, block, (gssize)fread(block, 1, sizeof block, stream));
  r->bytes += text->len;
  if (r->bytes > MOST_BYTES)
    return om_fail(error, "a suite may hold at most %d MiB", MOST_BYTES >> 20);
  return !ferror(stream) || om_fail(error, "%s", g_strerror(errno));
}

/* `place` is that of the include, or NULL. */
static bool read_file(reader *r, const char *path, const char *place, GError **error) {
  bool piped = !place && om_same(path, "-");
  g_autoptr(GString) text = g_string_new(NULL);
  om_protect_input(piped ? "/dev/stdin" : path);
  FILE *stream = piped ? stdin : fopen(path, "re");
  bool ok = slurp(r, stream, text, error);
  if (stream && !piped)
    fclose(stream);
  if (!ok)
    return place ? om_fail_at(error, "%s: cannot include %s: ", place, path)
                 : om_fail_at(error, "%s: ", path);
  r->depth++;
  ok = read_text(r, text, piped ? "<stdin>" : path, NULL, error);
  r->depth--;
  return ok;
}

GStrv om_shipped_suites(void) {
  g_autofree char *folder = om_installed(SUITES);
  return om_files_ending(folder, ENDING);
}

bool om_names_an_input(const char *word) {
  g_auto(GStrv) shipped = om_shipped_suites();
  return !om_find_op(NULL, word, NULL) &&
         (om_same(word, "-") || strpbrk(word, "=/") || g_str_has_suffix(word, ENDING) ||
          g_file_test(word, G_FILE_TEST_IS_REGULAR) ||
          g_strv_contains((const char *const *)shipped, word));
}

static bool read_input(reader *r, const char *input, GError **error) {
  bool is_folder = g_file_test(input, G_FILE_TEST_IS_DIR);
  if (om_same(input, "-") || (g_file_test(input, G_FILE_TEST_EXISTS) && !is_folder))
    return read_file(r, input, NULL, error);

  g_auto(GStrv) shipped = om_shipped_suites();
  g_autofree char *name = g_ascii_strdown(input, -1);
  if (g_strv_contains((const char *const *)shipped, name)) {
    g_autofree char *folder = om_installed(SUITES);
    g_autofree char *path = g_strconcat(folder, "/", name, ENDING, NULL);
    return read_file(r, path, NULL, error);
  }
  if (starts_definition(input)) {
    g_autoptr(GString) text = g_string_new(input);
    return read_text(r, text, ".", "the command line", error);
  }
  if (after_word(input, "cross") ||
      (strchr(input, '=') && (strpbrk(input, " \t\n") || !strchr(input, '/')))) {
    g_autofree char *place = g_strdup_printf("\"%s\"", input);
    g_autoptr(GString) text = g_string_new(input);
    return read_text(r, text, ".", place, error);
  }
  const om_op *op = om_find_op(r->definitions, input, NULL);
  if (op)
    return om_fail(error, "%s: a case is one argument, in quotes, as in \"%s\"", input,
                   op->example);
  g_autofree char *hint = om_suggest(name, (const char *const *)shipped);
  om_set_error(error, "%s: no such file, and no such shipped suite; %s", input, hint);
  return om_explain_wrong_kind(input, OM_SUITE_FILE, error);
}

bool om_source_read(const char *input, GArray *overrides, om_definitions *definitions,
                    GArray *lines, GError **error) {
  g_autoptr(GHashTable) lets = new_lets();
  for (guint i = 0; i < overrides->len; i++) {
    const om_override *override = &g_array_index(overrides, om_override, i);
    copy_let(override->key, override->value, lets);
  }
  reader r = {overrides, lines, lets, definitions};
  guint first = lines->len;
  bool ok = read_input(&r, input, error);
  for (guint i = first; i < lines->len; i++)
    g_array_index(lines, om_source_line, i).overridden_lets = r.overridden_lets;
  return ok;
}
