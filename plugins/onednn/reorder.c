/* copy, quantize and dequantize, as oneDNN's reorder. */
#include "plugins/onednn/grids.h"

enum { X, Y };

static int own_formats(const om_problem *problem, formats *tries) {
  plain_formats(problem, tries);
  return 1;
}

static dnnl_status_t create(dnnl_primitive_desc_t *primitive, const ingredients *in) {
  return dnnl_reorder_primitive_desc_create(primitive, in->md[X], in->engine, in->md[Y], in->engine,
                                            in->attributes);
}

static om_status refuse_copy(const om_problem *problem, om_message *why) {
  if (om_tensor_at(problem, Y)->dtype == OM_E8M0 && om_tensor_at(problem, X)->dtype != OM_E8M0)
    return om_say(why, OM_UNSUPPORTED, "oneDNN rounds down to y.dtype=e8m0, and not to nearest");
  return OM_OK;
}

/* Its casts to fp8 go through f16. */
static const char *habits_of_copy(const om_problem *problem) {
  int32_t from = om_tensor_at(problem, X)->dtype, to = om_tensor_at(problem, Y)->dtype;
  return from == OM_F32 && (to == OM_E4M3 || to == OM_E5M2) ? "inputs=f16" : NULL;
}

static om_status refuse_quantize(const om_problem *problem, om_message *why) {
  int32_t codes = om_tensor_named(problem, "y")->dtype;
  if (strcmp(om_word(problem, "scales"), "given") != 0)
    return om_say(why, OM_UNSUPPORTED, "oneDNN's reorder needs scales=given");
  if ((codes == OM_E4M3 || codes == OM_E5M2) && om_integer(problem, "saturate"))
    return om_say(why, OM_UNSUPPORTED, "oneDNN's casts to fp8 overflow, so they need saturate=0");
  return OM_OK;
}

#define X_AND_Y [X] = {DNNL_ARG_FROM, "x", DATA}, [Y] = {DNNL_ARG_TO, "y", DATA}
#define REORDER .most_axes = OM_MAX_RANK, .single = true, .formats = own_formats, .create = create

const recipe copy_recipe = {
    "copy", {X_AND_Y}, .habits = habits_of_copy, .refuse = refuse_copy, REORDER};

const recipe quantize_recipe = {"quantize",
                                {X_AND_Y, GRIDS_OF(DNNL_ARG_TO, "scale", "zero")},
                                .refuse = refuse_quantize,
                                REORDER};

const recipe dequantize_recipe = {
    "dequantize", {X_AND_Y, GRIDS_OF(DNNL_ARG_FROM, "scale", "zero")}, REORDER};
