#include "core/import/benchdnn_problem.h"

#include "core/import/onednn_line.h"

enum { IN, OUT, KERNEL, STRIDE, PAD, GAPS, SIZES };

static const char LETTERS[SIZES + 1] = "iokspd";

/* Returns whether the descriptor has this axis, which is d, h or w. */
static bool read_axis(const om_onednn_line *r, char axis, bool transposed, double size[SIZES]) {
  static const double usual[SIZES] = {NAN, NAN, NAN, 1, NAN, 0};
  for (int i = 0; i < SIZES; i++)
    size[i] = om_onednn_size(r, (char[]){LETTERS[i], axis, 0}, usual[i]);
  double span = (size[KERNEL] - 1) * (size[GAPS] + 1) + 1;
  if (isnan(size[OUT])) {
    size[PAD] = isnan(size[PAD]) ? 0 : size[PAD];
    size[OUT] = transposed ? (size[IN] - 1) * size[STRIDE] + span - 2 * size[PAD]
                           : trunc((size[IN] - span + 2 * size[PAD]) / size[STRIDE]) + 1;
  } else if (isnan(size[PAD])) {
    double few = size[transposed ? IN : OUT], many = size[transposed ? OUT : IN];
    size[PAD] = trunc(((few - 1) * size[STRIDE] + span - many) / 2);
  }
  return !isnan(size[IN]);
}

char *om_benchdnn_problem(const char *descriptor, bool transposed, double batch, int *rank) {
  const om_onednn_line r = {.problem = descriptor};
  double groups = om_onednn_size(&r, "g", NAN), size[SIZES] = {0}, own[SIZES];
  double in = om_onednn_size(&r, "ic", NAN), out = om_onednn_size(&r, "oc", NAN);
  if (isnan(in + out))
    return NULL;
  GString *text = g_string_new(NULL);
  if (!isnan(groups))
    g_string_printf(text, "g%.0f", groups);
  g_string_append_printf(text, "mb%.0f_ic%.0foc%.0f",
                         batch > 0 ? batch : om_onednn_size(&r, "mb", 2), in, out);
  *rank = 2;
  /* An axis that is left out is like the one before it. */
  for (const char *axis = "dhw"; *axis; axis++) {
    if (read_axis(&r, *axis, transposed, own))
      memcpy(size, own, sizeof size);
    else if (*rank == 2)
      continue;
    ++*rank;
    for (int i = 0; i < SIZES; i++)
      if (!isnan(size[i]))
        g_string_append_printf(text, "_%c%c%.0f", LETTERS[i], *axis, size[i] + 0.0);
  }
  return g_string_free(text, FALSE);
}

/* x stands for all the axes after the last that is named, and after b at least. */
static char *expand_tag(const char *tag, int rank) {
  char last = 'b';
  for (const char *at = tag; *at; at++)
    last = *at != 'x' && *at > last ? *at : last;
  GString *plain = g_string_new(NULL);
  for (const char *at = tag; *at; at++)
    for (int axis = 0; axis < rank; axis++)
      if (*at == 'x' ? 'a' + axis > last : 'a' + axis == *at)
        g_string_append_c(plain, (char)('a' + axis));
  return g_string_free(plain, FALSE);
}

char *om_benchdnn_tag(const char *tag, int rank) {
  if (strchr(tag, 'x'))
    return expand_tag(tag, rank);
  const char *order = strchr(tag, 'o') ? "goidhw" : strchr(tag, 'n') ? "tncdhw" : "";
  char *plain = g_strdup(tag), next = 'a';
  for (; *order; order++)
    if (strchr(tag, *order))
      plain[strchr(tag, *order) - tag] = next++;
  return plain;
}
