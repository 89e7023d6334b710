#include "core/case/sweep.h"

#include "core/case/line.h"

/* Lets that quote each other could otherwise double a line many times over. */
enum { LONGEST_LINE = 1 << 20, MOST_PIECES = 1024 };

/* Plain text is a piece with one choice. Pieces that share their choices move together. */
struct om_sweep {
  GPtrArray *pieces; /* each a GPtrArray of strings */
  size_t length;     /* of all the choices together */
};

static void clear(void *sweep) {
  g_ptr_array_unref(((om_sweep *)sweep)->pieces);
}

om_sweep *om_sweep_ref(om_sweep *sweep) {
  return g_rc_box_acquire(sweep);
}

void om_sweep_unref(void *sweep) {
  g_rc_box_release_full(sweep, clear);
}

static GPtrArray *add_piece(om_sweep *sweep) {
  GPtrArray *choices = g_ptr_array_new_with_free_func(g_free);
  g_ptr_array_add(sweep->pieces, choices);
  return choices;
}

typedef struct {
  om_sweep *sweep;
  GHashTable *lets;
  GString *text;     /* read, and not yet in a piece */
  GPtrArray *braces; /* the piece whose braces are open */
} reader;

static void end_text(reader *r) {
  r->sweep->length += r->text->len;
  if (r->braces)
    g_ptr_array_add(r->braces, g_strstrip(g_strdup(r->text->str)));
  else if (r->text->len)
    g_ptr_array_add(add_piece(r->sweep), g_strdup(r->text->str));
  g_string_truncate(r->text, 0);
}

static bool read_reference(reader *r, const char **at, GError **error) {
  const char *close = strchr(*at, '}');
  if (!close)
    return om_fail(error, "a ${ is never closed");
  g_autofree char *name = g_strstrip(g_ascii_strdown(*at + 2, close - *at - 2));
  const om_sweep *value = r->lets ? g_hash_table_lookup(r->lets, name) : NULL;
  if (!value)
    return om_fail(error, "${%s} has no value; give it one with `let %s=` or `--with %s=`", name,
                   name, name);
  *at = close + 1;
  if (om_sweep_count(value) == 1) {
    g_autofree char *text = om_sweep_line(value, 0);
    g_string_append(r->text, text);
    return true;
  }
  if (r->braces)
    return om_fail(error, "braces do not nest, and ${%s} is a sweep", name);
  end_text(r);
  for (guint i = 0; i < value->pieces->len; i++)
    g_ptr_array_add(r->sweep->pieces, g_ptr_array_ref(value->pieces->pdata[i]));
  r->sweep->length += value->length;
  return true;
}

static bool read_brace(reader *r, char mark, GError **error) {
  if (mark == '{' && r->braces)
    return om_fail(error, "braces do not nest");
  if (mark == '}' && !r->braces)
    return om_fail(error, "a } has no { before it");
  end_text(r);
  if (mark != ',')
    r->braces = mark == '{' ? add_piece(r->sweep) : NULL;
  return true;
}

static bool read_all(reader *r, const char *text, GError **error) {
  const char *quotes_end = text;
  for (const char *at = text; *at;) {
    if (at >= quotes_end && om_opens_quotes(text, at))
      quotes_end = om_skip_quoted(at);
    if (g_str_has_prefix(at, "${")) {
      if (!read_reference(r, &at, error))
        return false;
    } else if (at >= quotes_end && (*at == '{' || *at == '}' || (*at == ',' && r->braces))) {
      if (!read_brace(r, *at++, error))
        return false;
    } else {
      if (at < quotes_end && *at == '\\' && at[1])
        g_string_append_c(r->text, *at++);
      g_string_append_c(r->text, *at++);
    }
    if (r->sweep->length + r->text->len > LONGEST_LINE || r->sweep->pieces->len > MOST_PIECES)
      return om_fail(error, "the line is too long: the limit is 1 MiB and %d sweeps",
                     MOST_PIECES / 2);
  }
  if (r->braces)
    return om_fail(error, "a { is never closed");
  end_text(r);
  return true;
}

om_sweep *om_sweep_parse(const char *text, GHashTable *lets, GError **error) {
  g_autoptr(om_sweep) sweep = g_rc_box_new0(om_sweep);
  g_autoptr(GString) pending = g_string_new(NULL);
  sweep->pieces = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
  return read_all(&(reader){sweep, lets, pending}, text, error) ? g_steal_pointer(&sweep) : NULL;
}

size_t om_sweep_size(const om_sweep *sweep) {
  return sweep->length;
}

static guint first_use(const om_sweep *sweep, guint piece) {
  guint first = piece;
  g_ptr_array_find(sweep->pieces, sweep->pieces->pdata[piece], &first);
  return first;
}

static guint choice_count(const om_sweep *sweep, guint piece) {
  return first_use(sweep, piece) == piece ? ((GPtrArray *)sweep->pieces->pdata[piece])->len : 1;
}

double om_sweep_count(const om_sweep *sweep) {
  double count = 1;
  for (guint i = 0; i < sweep->pieces->len; i++)
    count *= choice_count(sweep, i);
  return count;
}

char *om_sweep_line(const om_sweep *sweep, int64_t index) {
  g_autofree int64_t *chosen = g_new(int64_t, sweep->pieces->len);
  for (guint i = sweep->pieces->len; i-- > 0;) {
    guint count = choice_count(sweep, i);
    chosen[i] = index % count;
    index /= count;
  }
  GString *line = g_string_new(NULL);
  for (guint i = 0; i < sweep->pieces->len; i++)
    g_string_append(line,
                    ((GPtrArray *)sweep->pieces->pdata[i])->pdata[chosen[first_use(sweep, i)]]);
  return g_string_free(line, FALSE);
}
