/* Prints a suite of random definitions: random_graphs FIRST_SEED COUNT */
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/graphs/random_graph.h"

int main(int count, char **arguments) {
  static const char *const types[] = {"bf16", "f32", "f16", "bf16", "f32", "bf16", "f64"};
  if (count != 3)
    return 2;
  uint64_t first = strtoull(arguments[1], NULL, 10);
  for (uint64_t seed = first; seed < first + strtoull(arguments[2], NULL, 10); seed++) {
    g_autofree char *suite = g_strchomp(random_graph(seed, seed % 10 ? 40 : 300));
    const char *keys = strchr(strchr(suite, '\n'), ' ');
    printf("%.*s{,.bwd}%s dtype=%s\n", (int)(keys - suite), suite, keys,
           types[seed % G_N_ELEMENTS(types)]);
  }
  return 0;
}
