#include "core/import/miopen.h"

#include "core/import/families.h"
#include "core/import/words.h"

/* The words after the driver's name: each flag, and then its value. */
typedef char *const *flags;

/* `names` are the flag's short and long ones. The last value counts. */
static const char *word_of(flags given, const char *names, const char *usual) {
  for (; given[0] && given[1]; given += 2)
    usual = om_among(given[0] + strspn(given[0], "-"), names) ? given[1] : usual;
  return usual;
}

static double number_of(flags given, const char *names, double usual) {
  const char *word = word_of(given, names, NULL);
  char *end = NULL;
  double number = word ? g_ascii_strtod(word, &end) : usual;
  return end && *end ? NAN : number;
}

/* A setting's flags for the depth, the height and the width. */
static om_numbers spatial(flags given, const char *depth, const char *height, const char *width,
                          double usual) {
  om_numbers all = OM_NUMBERS(number_of(given, depth, usual), number_of(given, height, usual),
                              number_of(given, width, usual));
  return om_numbers_from(all, number_of(given, "_ spatial_dim", 2) != 3);
}

static om_operand stored(om_layer *layer, flags given, const char *layout_flag, const char *type,
                         om_numbers channels, om_numbers sizes) {
  om_operand t = {type, om_numbers_join(channels, sizes)};
  g_autofree char *layout = g_ascii_strup(word_of(given, layout_flag, "NCHW"), -1);
  if (om_among(layout, "NHWC NDHWC"))
    t.strides = om_channels_last_strides(t.dims);
  else if (om_among(layout, "NCHW NCDHW"))
    t.strides = om_dense_strides(t.dims);
  else
    om_layer_drop(layer, "blocked layout");
  return t;
}

/* The driver heeds a padding mode only in an ordinary convolution with no gaps. */
static void apply_pad_mode(flags given, om_numbers in, om_window *window) {
  const char *mode = word_of(given, "z pad_mode", "default");
  if (!om_among(mode, "same valid") ||
      (om_numbers_product(window->dilation) != 1 && om_numbers_product(window->kernel) != 1))
    return;
  for (int axis = 0; axis < in.count; axis++) {
    double stride = window->stride.at[axis], rest = fmod(in.at[axis], stride);
    double total = fmax(window->kernel.at[axis] - (rest != 0 ? rest : stride), 0);
    window->pad.at[axis] = om_same(mode, "same") ? floor(total / 2) : 0;
  }
}

enum { FORWARD = 1, DATA_GRADIENT = 2, WEIGHT_GRADIENT = 4 };

static void convolution_pass(om_layer *layer, flags given, const char *type, int pass) {
  bool transposed = om_same(word_of(given, "m mode", "conv"), "trans");
  om_numbers in = spatial(given, "! in_d", "H in_h", "W in_w", 32), out = in;
  om_numbers extra =
      spatial(given, "% trans_output_pad_d", "Y trans_output_pad_h", "X trans_output_pad_w", 0);
  om_window window = {
      .kernel = spatial(given, "@ fil_d", "y fil_h", "x fil_w", 3),
      .stride = spatial(given, "# conv_stride_d", "u conv_stride_h", "v conv_stride_w", 1),
      .pad = spatial(given, "$ pad_d", "p pad_h", "q pad_w", 0),
      .dilation = spatial(given, "^ dilation_d", "l dilation_h", "j dilation_w", 1)};
  if (!transposed)
    apply_pad_mode(given, in, &window);
  for (int axis = 0; axis < in.count; axis++) {
    double reach = om_window_span(&window, axis) - 2 * window.pad.at[axis],
           stride = window.stride.at[axis];
    out.at[axis] = transposed ? (in.at[axis] - 1) * stride + reach + extra.at[axis]
                              : floor((in.at[axis] - reach) / stride) + 1;
  }
  double batch = number_of(given, "n batchsize", 100),
         groups = fmax(number_of(given, "g group_count", 1), 1);
  om_operand src = stored(layer, given, "I in_layout", type,
                          OM_NUMBERS(batch, number_of(given, "c in_channels", 3)), in);
  om_operand dst = stored(layer, given, "O out_layout", type,
                          OM_NUMBERS(batch, number_of(given, "k out_channels", 32)), out);
  om_operand x = transposed ? dst : src, y = transposed ? src : dst;
  om_operand w = stored(layer, given, "f fil_layout", type,
                        OM_NUMBERS(y.dims.at[1], x.dims.at[1] / groups), window.kernel);
  const om_op *op = pass == WEIGHT_GRADIENT           ? &om_conv_wgrad
                    : (pass == FORWARD) == transposed ? &om_conv_dgrad
                                                      : &om_conv_fwd;
  om_import_conv(layer, op, x, w, y, window);
  if (pass == DATA_GRADIENT || number_of(given, "b bias", 0) == 0)
    return;
  if (transposed)
    om_layer_drop(layer, "bias");
  else
    om_layer_integer(layer, "bias", 1);
}

static void convolution(om_layer *layer, flags given, const char *type) {
  double passes = number_of(given, "F forw", 0);
  if (!(passes >= 0 && passes <= 7)) {
    om_layer_refuse(layer, "its -F is none of 0 to 7");
    return;
  }
  for (int pass = FORWARD, done = 0; pass <= WEIGHT_GRADIENT; pass *= 2)
    if (!(int)passes || (int)passes & pass) {
      if (done++)
        om_layer_again(layer);
      convolution_pass(layer, given, type, pass);
    }
}

static om_operand matrices(const char *type, double batch, double rows, double columns,
                           bool transposed) {
  om_numbers dims = OM_NUMBERS(batch, rows, columns);
  om_numbers strides = transposed ? OM_NUMBERS(rows * columns, 1, rows) : om_dense_strides(dims);
  return (om_operand){type, om_numbers_from(dims, batch == 1),
                      om_numbers_from(strides, batch == 1)};
}

/* In the same memory, a column-major a * b is a row-major b * a. */
static void product(om_layer *layer, flags given, const char *type) {
  bool swapped = number_of(given, "C isColMajor", 0) != 0;
  double outer[] = {number_of(given, "m a_h", 256), number_of(given, "n b_w", 256)};
  bool transposed[] = {number_of(given, "u transA", 0) != 0, number_of(given, "v transB", 0) != 0};
  double batch = number_of(given, "b batch_count", 1), inner = number_of(given, "k a_w", 256);
  om_import_gemm(layer, matrices(type, batch, outer[swapped], inner, transposed[swapped]),
                 matrices(type, batch, inner, outer[!swapped], transposed[!swapped]),
                 matrices(type, batch, outer[swapped], outer[!swapped], false));
  om_layer_real(layer, "alpha", number_of(given, "A alpha", 1));
  om_layer_real(layer, "beta", number_of(given, "B beta", 0));
}

bool om_miopen_read(om_imported *imported, const char *line) {
  static const om_synonym types[] = {{"conv gemm", "f32"},
                                     {"convfp16 gemmfp16", "f16"},
                                     {"convbfp16 gemmbfp16", "bf16"},
                                     {"convint8", "int8"},
                                     {"convfp8 convbfp8", "f8"}};
  const char *start = strstr(line, "MIOpenDriver");
  g_auto(GStrv) words = start ? om_command_words(start, " \t=,[]") : NULL;
  if (!words || !words[1] || !words[2] || *words[2] != '-')
    return false;
  om_layer layer = om_layer_begin(imported, words[1], NULL);
  const char *type = OM_OUR_WORD(words[1], types, NULL);
  for (guint i = 2, count = g_strv_length(words); type && i < count; i += 2)
    if (*words[i] == '-' &&
        (i + 1 == count || (*words[i + 1] == '-' && !g_ascii_isdigit(words[i + 1][1]))))
      om_layer_refuse(&layer, "its flag %.40s has no value", words[i]);
  if (!type)
    om_layer_refuse(&layer, "only convolutions and matrix products are read");
  else if (!layer.refusal)
    (g_str_has_prefix(words[1], "conv") ? convolution : product)(&layer, words + 2, type);
  om_layer_end(&layer);
  return true;
}
