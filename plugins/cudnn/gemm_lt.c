/* gemm in int8 and fp8, on cuBLASLt. */
#include <inttypes.h>
#include <opmatch/elements.h>

#include "plugins/cudnn/blas.h"

enum { PLAIN, FAST };

enum { BLOCK = 128, ALIGNMENT = 256, FIRST_WITH_GRIDS = 120900 };

#if CUBLAS_VERSION >= 120900
enum {
  ROW_SCALES = CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F,
  SCALES_1X128 = CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F,
  SCALES_128X128 = CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F,
  A_SCALE_MODE = CUBLASLT_MATMUL_DESC_A_SCALE_MODE,
  B_SCALE_MODE = CUBLASLT_MATMUL_DESC_B_SCALE_MODE
};
#else /* the library that is loaded may be newer than its headers */
enum { ROW_SCALES = 3, SCALES_1X128, SCALES_128X128, A_SCALE_MODE = 31, B_SCALE_MODE };
#endif

typedef struct {
  const char *name, *scale;
  cublasLtMatrixLayout_t layout;
  int32_t mode;
  cudnnTensorDescriptor_t copy; /* of the scales, if cuBLASLt needs them laid out otherwise */
  size_t copy_at;               /* in the workspace */
} factor;

typedef struct {
  factor factors[2]; /* cuBLASLt's A and B */
  cublasLtMatrixLayout_t result;
  cublasLtMatmulDesc_t product;
  cublasLtMatmulHeuristicResult_t choice;
  bool chosen, integers;
  char declares[32];
} job;

#define SET(p, Kind, object, attribute, type, value)                                               \
  BLAS(p, cublasLt##Kind##SetAttribute, object, attribute, &(type){value}, sizeof(type))

static void destroy_layout(void *layout) {
  lib.cublasLtMatrixLayoutDestroy(layout);
}

static void destroy_product(void *product) {
  lib.cublasLtMatmulDescDestroy(product);
}

static bool is_fp8(int32_t dtype) {
  return dtype == OM_E4M3 || dtype == OM_E5M2;
}

static void require_types(plan *p, bool integers) {
  int32_t a = view_of(p, "a").dtype, b = view_of(p, "b").dtype, c = view_of(p, "c").dtype;
  require(p, integers ? b == OM_I8 : is_fp8(a) && is_fp8(b) && (a == OM_E4M3 || b == OM_E4M3),
          "this plugin has no product of a.dtype=%s and b.dtype=%s, only of i8 and i8, or of e4m3 "
          "and either fp8",
          om_format_of(a)->name, om_format_of(b)->name);
  require(p, integers ? c == OM_I32 : c == OM_F32 || is_half(c), "cuBLASLt needs c.dtype=%s here",
          integers ? "i32" : "f32, f16 or bf16");
  for (const char *const *name = (const char *[]){"a_zero", "b_zero", "bias", NULL};
       integers && *name; name++)
    require(p, !om_tensor_named(p->problem, *name), "cuBLASLt's product in i32 takes no %s", *name);
}

static cublasLtMatrixLayout_t layout_of(plan *p, const om_tensor *m, int64_t batch) {
  cublasLtMatrixLayout_t layout = NULL;
  require(p, batch <= INT32_MAX, "cuBLASLt counts the batch of c in 32 bits");
  BLAS(p, cublasLtMatrixLayoutCreate, &layout, blas_type(m->dtype), m->dims[1], m->dims[2],
       leading_size(m));
  own(p, layout, destroy_layout);
  SET(p, MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, (int32_t)batch);
  SET(p, MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, m->strides[0]);
  return layout;
}

static cudnnTensorDescriptor_t describe_grid(plan *p, om_tensor grid) {
  insert_axis(&grid, 0, 1, 0);
  settle_strides(&grid, OM_NCHW);
  describe(p, &grid);
  return described(p, grid.name);
}

/* Scales of 128x128 blocks run along the terms, in rows padded to 16 bytes. Others run across. */
static void place_scales(plan *p, factor *f, om_tensor grid) {
  om_tensor wanted = grid;
  bool along = f->mode == SCALES_128X128;
  wanted.strides[1] = along ? 1 : grid.dims[2];
  wanted.strides[2] = along ? (grid.dims[1] + 3) / 4 * 4 : 1;
  size_t bytes =
      sizeof(float) * (along ? wanted.strides[2] * grid.dims[2] : om_element_count(&grid));
  bool in_place = grid.offset % 4 == 0 && (!along || grid.dims[1] % 4 == 0);
  for (int axis = 1; axis < 3; axis++)
    in_place &= grid.dims[axis] == 1 || grid.strides[axis] == wanted.strides[axis];
  if (in_place)
    return;
  f->copy = describe_grid(p, wanted);
  describe_grid(p, grid);
  f->copy_at = p->workspace;
  p->workspace += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  p->suffix = "+copy";
}

/* A factor's scales, with the axes that it has in `build`. One block if it has none. */
static om_tensor grid_of(plan *p, const factor *f) {
  if (!om_tensor_named(p->problem, f->scale))
    return (om_tensor){.rank = 3, .dims = {1, 1, 1}};
  om_tensor grid = view_of(p, f->scale);
  require(p, grid.dtype == OM_F32, "this plugin needs %s.dtype=f32", f->scale);
  require(p, om_element_count(&grid) == grid.dims[grid.rank - 2] * grid.dims[grid.rank - 1],
          "cuBLASLt needs %s to be the same for the whole batch", f->scale);
  while (grid.rank > 2)
    remove_axis(&grid, 0);
  insert_axis(&grid, 0, 1, 0);
  if (*f->name == 'a')
    move_axis(&grid, 2, 1);
  return grid;
}

static void describe_scales(plan *p, job *j, const om_tensor *codes, int64_t batch) {
  om_tensor grids[] = {grid_of(p, &j->factors[0]), grid_of(p, &j->factors[1])};
  if (om_element_count(&grids[0]) * om_element_count(&grids[1]) == 1)
    return;
  require(p, batch == 1, "with a batch, this plugin needs a_scale and b_scale to be one number");
  require(p, *grids[0].name && *grids[1].name,
          "cuBLASLt needs both a_scale and b_scale, unless they are one number");
  require(p, lib.cublasLtGetVersion() >= FIRST_WITH_GRIDS,
          "more than one number in a_scale or b_scale needs cuBLAS 12.9");
  bool rows = true;
  for (int i = 0; i < 2; i++)
    rows &= grids[i].dims[1] == 1 && grids[i].dims[2] == codes[i].dims[2];
  for (int i = 0; i < 2 && going(p); i++) {
    factor *f = &j->factors[i];
    int64_t terms = codes[i].dims[1] / grids[i].dims[1],
            lines = codes[i].dims[2] / grids[i].dims[2];
    require(p, rows || (terms == BLOCK && (lines == 1 || lines == BLOCK)),
            "cuBLASLt needs a_scale and b_scale both to be for the tensor, both for each row and "
            "column, or both for blocks of 1x128 or 128x128");
    f->mode = rows ? ROW_SCALES : lines == 1 ? SCALES_1X128 : SCALES_128X128;
    place_scales(p, f, grids[i]);
    SET(p, MatmulDesc, j->product,
        (cublasLtMatmulDescAttributes_t)(i ? B_SCALE_MODE : A_SCALE_MODE), int32_t, f->mode);
  }
  require(p, j->factors[0].mode != SCALES_128X128 || j->factors[1].mode != SCALES_128X128,
          "cuBLASLt takes blocks of 128x128 in only one of a_scale and b_scale");
  applies(p, rows || p->method->variant == PLAIN);
}

static void describe_bias(plan *p, const job *j, bool flipped) {
  om_tensor bias = view_of(p, "bias");
  require(p, flipped && (bias.dims[0] == 1 || bias.strides[0] == 1),
          "cuBLASLt needs a dense bias, and with it dense rows in c");
  SET(p, MatmulDesc, j->product, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, CUBLASLT_EPILOGUE_BIAS);
  SET(p, MatmulDesc, j->product, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, int32_t,
      blas_type(bias.dtype));
}

/* Up to Hopper, the tensor cores add fp8 products in 14 bits. Their sum moves to f32 after every
 * 128 terms, unless the accumulation is fast. */
static void declare_sums(plan *p, job *j, int64_t terms) {
  bool fast = p->method->variant == FAST;
  SET(p, MatmulDesc, j->product, CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t, fast);
  snprintf(j->declares, sizeof j->declares, "short_sums=%" PRId64, fast ? terms : BLOCK);
  p->declares = p->backend->cuda.properties.major <= 9 ? j->declares : "truncating";
}

static void build(plan *p) {
  job *j = p->settings = plan_memory(p, sizeof *j);
  j->integers = view_of(p, "a").dtype == OM_I8;
  applies(p, has_small_factor(p) && (!j->integers || p->method->variant == PLAIN));
  require_types(p, j->integers);
  om_tensor a = batch_of(p, "a"), b = batch_of(p, "b"), c = batch_of(p, "c");
  /* The product must be stored by columns. If it is by rows, compute its transpose: b' times a'. */
  move_axis(&c, 2, 1);
  bool flipped = leading_size(&c);
  if (!flipped)
    move_axis(&c, 2, 1);
  move_axis(&a, 2, 1);
  require(p, leading_size(&c), "cuBLASLt needs the rows or the columns of c to be dense");
  require(p, leading_size(&a) && leading_size(&b),
          "in eight bits, cuBLASLt needs each sum's terms side by side, as with ta=0 tb=1");
  if (!going(p))
    return;

  om_tensor codes[] = {flipped ? b : a, flipped ? a : b};
  j->factors[flipped] = (factor){"a", "a_scale", layout_of(p, &a, c.dims[0])};
  j->factors[!flipped] = (factor){"b", "b_scale", layout_of(p, &b, c.dims[0])};
  j->result = layout_of(p, &c, c.dims[0]);
  BLAS(p, cublasLtMatmulDescCreate, &j->product,
       j->integers ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F,
       j->integers ? CUDA_R_32I : CUDA_R_32F);
  own(p, j->product, destroy_product);
  SET(p, MatmulDesc, j->product, CUBLASLT_MATMUL_DESC_TRANSA, int32_t, CUBLAS_OP_T);
  p->workspace = BLAS_WORKSPACE;
  if (j->integers)
    return;
  describe_scales(p, j, codes, c.dims[0]);
  if (om_tensor_named(p->problem, "bias"))
    describe_bias(p, j, flipped);
  declare_sums(p, j, a.dims[1]);
}

/* A cuBLAS handle holds one of cuBLASLt's, and may stand for it. */
static cublasLtHandle_t handle_of(const plan *p) {
  return (cublasLtHandle_t)p->backend->blas;
}

static uint32_t alignment_of(const plan *p, const char *name) {
  om_tensor t = view_of(p, name);
  uint32_t address = (uint32_t)(t.offset * om_format_of(t.dtype)->size) | ALIGNMENT;
  return address & -address;
}

/* The heuristic looks at the addresses of the scales and the bias, so it waits for the rehearsal.
 */
static void choose(plan *p, job *j) {
  cublasLtMatmulPreference_t wish = NULL;
  if (!BLAS(p, cublasLtMatmulPreferenceCreate, &wish))
    return;
  SET(p, MatmulPreference, wish, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
      BLAS_WORKSPACE);
  SET(p, MatmulPreference, wish, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
      CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  const char *names[] = {j->factors[0].name, j->factors[1].name, "c", "c"};
  for (int i = 0; i < 4; i++)
    SET(p, MatmulPreference, wish, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, uint32_t,
        alignment_of(p, names[i]));
  int found = 0;
  cublasStatus_t status =
      going(p) ? lib.cublasLtMatmulAlgoGetHeuristic(handle_of(p), j->product, j->factors[0].layout,
                                                    j->factors[1].layout, j->result, j->result,
                                                    wish, 1, &j->choice, &found)
               : CUBLAS_STATUS_SUCCESS;
  /* It calls a mix of types and scales that it lacks invalid. */
  if (status != CUBLAS_STATUS_INVALID_VALUE && status != CUBLAS_STATUS_NOT_SUPPORTED)
    check_blas(p, "cublasLtMatmulAlgoGetHeuristic", status);
  j->chosen = require(p, status == CUBLAS_STATUS_SUCCESS && found > 0,
                      "cuBLASLt has no kernel for these sizes, types and scales of a and b on this "
                      "GPU (it says: %s)",
                      lib.cublasGetStatusString(status));
  lib.cublasLtMatmulPreferenceDestroy(wish);
}

static void run(plan *p, const om_call *call) {
  job *j = p->settings;
  const factor *f = j->factors;
  for (int i = 0; i < 2 && !j->integers; i++) {
    void *scales = f[i].copy ? (char *)call->workspace + f[i].copy_at : om_data(call, f[i].scale);
    if (f[i].copy)
      CUDNN(p, cudnnTransformTensor, p->backend->handle, &(float){1}, OPERAND(p, call, f[i].scale),
            &(float){0}, f[i].copy, scales);
    if (om_tensor_named(p->problem, f[i].scale))
      SET(p, MatmulDesc, j->product,
          i ? CUBLASLT_MATMUL_DESC_B_SCALE_POINTER : CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, void *,
          scales);
  }
  if (om_data(call, "bias"))
    SET(p, MatmulDesc, j->product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, void *,
        om_data(call, "bias"));
  if (!j->chosen)
    choose(p, j);
  union {
    float real;
    int32_t whole;
  } alpha = {(float)om_real(p->problem, "alpha")}, beta = {(float)om_real(p->problem, "beta")};
  if (j->integers)
    alpha.whole = (int32_t)alpha.real, beta.whole = (int32_t)beta.real;
  void *c = om_data(call, "c");
  BLAS(p, cublasLtMatmul, handle_of(p), j->product, &alpha, om_data(call, f[0].name), f[0].layout,
       om_data(call, f[1].name), f[1].layout, &beta, c, j->result, c, j->result, &j->choice.algo,
       call->workspace, BLAS_WORKSPACE, call->stream);
}

const method gemm_lt_methods[] = {
    {"gemm", "cublaslt", build, run, PLAIN},
    {"gemm", "cublaslt:fast", build, run, FAST},
    {NULL},
};
