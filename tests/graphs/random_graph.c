/* It adds one line after another, and keeps each that leaves a valid case. */
#include "tests/graphs/random_graph.h"

#include <inttypes.h>

#include "core/base/random.h"
#include "core/base/text.h"
#include "tests/graphs/sampling.h"

/* A is the last value and B any earlier one. The other capitals are new inputs: S is shaped like A,
 * R like one of its rows, C has a value for each channel, W is a matrix, F and T are filters, and I
 * and J are indices. X is an axis. */
static const char *const STEPS[] = {
    "A + B",
    "A - S",
    "A * B",
    "A * R",
    "A * R[none]",
    "A + R",
    "A * 0.3",
    "A + 0.1",
    "1 - A",
    "-A",
    "A ** 2",
    "A / (1 + abs(B))",
    "A / 3",
    "maximum(A, B)",
    "minimum(A, S)",
    "where(A > B, A, 0.5 * B)",
    "where(S > 0, A, 0)",
    "A * (A < 0.5)",
    "clamp(A, -1, 1)",
    "abs(A)",
    "exp(-abs(A))",
    "exp(A / 4)",
    "log(1 + A * A)",
    "log1p(abs(A))",
    "expm1(tanh(A))",
    "sqrt(A * A + 1)",
    "rsqrt(abs(A) + 0.5)",
    "(abs(A) + 1) ** 1.5",
    "tanh(A)",
    "sigmoid(A)",
    "erf(A)",
    "sin(A)",
    "cos(A)",
    "relu(A)",
    "gelu(A)",
    "gelu_tanh(A)",
    "silu(A)",
    "leaky_relu(A, 0.2)",
    "softplus(A)",
    "mish(A)",
    "hardswish(A)",
    "elu(A)",
    "A + floor(B)",

    "sum(A, X)",
    "mean(A, X)",
    "max(A, X)",
    "min(A, X)",
    "A - mean(A, X)",
    "A - max(A, X)",
    "A / sum(abs(A) + 1, X)",
    "var(A, X)",
    "cumsum(A, X)",
    "logsumexp(A, X)",
    "softmax(A, X)",
    "softmax(A, -1)",
    "log_softmax(A, X)",
    "layernorm(A, R, R)",
    "rmsnorm(A, R)",
    "groupnorm(A, C, C, 2)",
    "batchnorm(A, C, C)",
    "topk(A, 2)",
    "A * mean(A * B, -1)",

    "A @ W",
    "A @ W",
    "A @ W + 1",
    "A @ B.T",
    "A.T @ B",
    "linear(A, T)",
    "conv(A, F, pad=1)",
    "conv(A, F, stride=2, pad=1)",
    "conv(A, F, pad=2, dilation=2)",
    "conv_transpose(A, transpose(F, 0, 1), stride=2)",
    "maxpool(A, 2)",
    "maxpool(A, 3, stride=2, pad=1, ceil=1)",
    "avgpool(A, 3, stride=2, pad=1, count_pad=0)",
    "avgpool(A, 2, ceil=1)",
    "attention(A, S, S, causal=1)",
    "attention(A, B, S)",

    "A.T",
    "transpose(A, 0, -1)",
    "flatten(A, 1)",
    "reshape(A, (2, -1))",
    "A[..., 1:]",
    "A[..., ::2]",
    "A[0]",
    "A[:, none]",
    "flip(A, X)",
    "cat([A, B], X)",
    "pad(A, 1, 2)",
    "A * iota(size(A, -1))",
    "where(iota(size(A, -2))[:, none] >= iota(size(A, -1)), A, -1)",
    "gather(A, I, -1)",
    "take(A, J, X)",
    "scatter_add(B, I, A, -1)",
};

typedef struct {
  uint64_t seed, drawn;
  int largest;
} dice;

static int64_t below(dice *d, int64_t limit) {
  return om_random_below(d->seed, d->drawn++, limit);
}

static int64_t some_size(dice *d, int most) {
  return below(d, 8) ? 2 + below(d, MAX(most - 1, 1)) : 1;
}

typedef struct {
  char inputs[400], shapes[600], lines[2000];
  int input_count, values;
  om_tensor last;
} sketch;

#define APPEND(buffer, ...)                                                                        \
  g_snprintf((buffer) + strlen(buffer), sizeof(buffer) - strlen(buffer), __VA_ARGS__)

static void add_input(sketch *g, dice *d, char kind, GString *line) {
  om_tensor shape = g->last;
  int64_t row = shape.dims[shape.rank - 1], channels = shape.dims[MIN(1, shape.rank - 1)];
  int64_t fresh = some_size(d, kind == 'F' ? MIN(d->largest, 12) : d->largest);
  if (kind == 'R' || kind == 'C' || kind == 'J')
    shape = (om_tensor){.rank = 1, .dims = {kind == 'R' ? row : kind == 'C' ? channels : fresh}};
  else if (kind == 'W' || kind == 'T')
    shape = (om_tensor){.rank = 2, .dims = {kind == 'W' ? row : fresh, kind == 'W' ? fresh : row}};
  else if (kind == 'F')
    shape = (om_tensor){.rank = shape.rank, .dims = {fresh, channels, 3, 2, 3, 1, 1, 1}};
  g_autoptr(GString) dims = g_string_new(NULL);
  om_append_integers(dims, shape.dims, shape.rank, "x");
  APPEND(g->inputs, ", p%d%s", g->input_count, kind == 'I' || kind == 'J' ? ": index" : "");
  APPEND(g->shapes, " p%d=%s", g->input_count, dims->str);
  g_string_append_printf(line, "p%d", g->input_count++);
}

static void add_line(sketch *g, dice *d) {
  g_autoptr(GString) line = g_string_new(NULL);
  const char *step;
  do
    step = STEPS[below(d, G_N_ELEMENTS(STEPS))];
  while (!g->values && strchr(step, 'B'));
  for (const char *at = step; *at; at++)
    if (*at == 'A' || *at == 'B')
      g_string_append_printf(line, "v%d",
                             *at == 'A' ? g->values : (int)below(d, MAX(g->values, 1)));
    else if (*at == 'X')
      g_string_append_printf(line, "%d", (int)below(d, g->last.rank));
    else if (g_ascii_isupper(*at) && (at == step || at[-1] != '.'))
      add_input(g, d, *at, line);
    else
      g_string_append_c(line, *at);
  APPEND(g->lines, "; v%d%s = %s", ++g->values, below(d, 10) ? "" : ": f32", line->str);
}

static char *spell(const sketch *g, uint64_t seed, int second_output) {
  g_autofree char *second = second_output ? g_strdup_printf(", v%d", second_output) : g_strdup("");
  return g_strdup_printf("op g%" PRIu64 "(v0%s) -> v%d%s%s; end\ng%" PRIu64 "%s\n", seed, g->inputs,
                         g->values, second, g->lines, seed, g->shapes);
}

static bool is_valid(sketch *g, int largest) {
  g_autofree char *suite = spell(g, 0, 0);
  g_autoptr(om_case) c = case_in(suite, "", "", NULL);
  if (c)
    g->last = c->tensors[c->tensor_count - 1];
  return c && g->input_count < 8 && om_element_count(&g->last) <= 8L * largest * largest;
}

char *random_graph(uint64_t seed, int largest) {
  dice d = {seed, 0, largest};
  sketch g = {.last = {.rank = 2 + (int)below(&d, 3)}};
  for (int axis = 0; axis < g.last.rank; axis++) {
    int most = g.last.rank == 2 ? largest : axis == g.last.rank - 1 ? largest / 2 : axis ? 8 : 3;
    g.last.dims[axis] = some_size(&d, MIN(most, largest));
    APPEND(g.shapes, "%s%" PRId64, axis ? "x" : " v0=", g.last.dims[axis]);
  }
  for (int64_t lines = 2 + below(&d, 6); g.values < lines;) {
    sketch longer = g;
    add_line(&longer, &d);
    g = is_valid(&longer, largest) ? longer : g;
  }
  return spell(&g, seed, below(&d, 4) ? 0 : 1 + (int)below(&d, g.values - 1));
}
