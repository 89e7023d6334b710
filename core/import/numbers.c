#include "core/import/numbers.h"

#include <glib.h>

om_numbers om_numbers_parse(const char *text, const char *separators) {
  om_numbers list = {0};
  while (text && *(text += strspn(text, separators))) {
    char *end;
    om_numbers_push(&list, (double)g_ascii_strtoll(text, &end, 10));
    text = end > text ? end : NULL;
  }
  return text ? list : OM_UNKNOWN;
}

char *om_numbers_spell(om_numbers list, const char *separator) {
  GString *text = g_string_new(NULL);
  for (int i = 0; i < list.count; i++) {
    char word[32];
    g_snprintf(word, sizeof word, "%.17g", list.at[i] + 0.0); /* the sum turns -0 into 0 */
    g_string_append(g_string_append(text, i ? separator : ""), word);
  }
  return g_string_free(text, FALSE);
}

void om_numbers_push(om_numbers *list, double value) {
  if (list->count < OM_NUMBERS_ROOM)
    list->at[list->count++] = value;
  else
    list->at[0] = NAN;
}

om_numbers om_numbers_repeat(double value, int count) {
  om_numbers list = {0};
  for (int i = 0; i < count; i++)
    om_numbers_push(&list, value);
  return list;
}

om_numbers om_numbers_join(om_numbers a, om_numbers b) {
  for (int i = 0; i < b.count; i++)
    om_numbers_push(&a, b.at[i]);
  return a;
}

om_numbers om_numbers_part(om_numbers list, int first, int end) {
  om_numbers part = {0};
  for (int i = MAX(first, 0); i < MIN(end, list.count); i++)
    om_numbers_push(&part, list.at[i]);
  return part;
}

om_numbers om_numbers_from(om_numbers list, int first) {
  return om_numbers_part(list, first, list.count);
}

double om_number_at(om_numbers list, int place) {
  place = om_axis_of(place, list.count);
  return place < 0 ? NAN : list.at[place];
}

double om_numbers_product(om_numbers list) {
  double product = 1;
  for (int i = 0; i < list.count; i++)
    product *= list.at[i];
  return product;
}

bool om_numbers_known(om_numbers list) {
  for (int i = 0; i < list.count; i++)
    if (isnan(list.at[i]))
      return false;
  return true;
}

bool om_numbers_equal(om_numbers a, om_numbers b) {
  for (int i = 0; i < a.count; i++)
    if (a.at[i] != b.at[i])
      return false;
  return a.count == b.count;
}

om_numbers om_broadcast(om_numbers a, om_numbers b) {
  if (a.count < b.count)
    return om_broadcast(b, a);
  double *sizes = a.at + a.count - b.count;
  for (int i = 0; i < b.count; i++)
    if (sizes[i] != b.at[i] && b.at[i] != 1)
      sizes[i] = sizes[i] == 1 ? b.at[i] : NAN;
  return a;
}

int om_axis_of(double axis, int rank) {
  return axis >= -rank && axis < rank ? ((int)axis + rank) % rank : -1;
}
