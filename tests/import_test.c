/* `import`, on models and logs that are written here. tools/fuzz-readers starts from these files.
 */
#include "tests/support/model.h"
#include "tests/support/support.h"

static const char *numbered(const char *ending) {
  static int count;
  g_autofree char *name = g_strdup_printf("%d.%s", ++count, ending);
  return g_intern_string(name);
}

#define MODEL(opset, text) write_model(numbered("onnx"), (opset), (text))
#define ONEDNN(text) write_text(numbered("onednn"), (text))
#define CUDNN(text) write_text(numbered("cudnn"), (text))

/* The file gives just this suite, and each of the remarks that follow. */
#define assert_imports(file, with, suite, ...)                                                     \
  check_import((file), (with), (suite), (const char *[]){"", ##__VA_ARGS__, NULL}, G_STRLOC)
static void check_import(const char *file, const char *with, const char *suite,
                         const char **remarks, const char *where) {
  g_auto(ran) r = shell(OPMATCH " import %s %s", file, with);
  check_status(&r, *suite ? 0 : 2, where);
  g_assert_cmpstr(r.out, ==, suite);
  for (; *remarks; remarks++)
    assert_text(r.err, *remarks, true, where);
}

TEST(a_model_gives_named_and_counted_cases_without_its_weights) {
  assert_imports(MODEL(17, "x:2x4x8x8; w@4x4x3x3; b@4; f@10x64; c@10; "
                           "Conv x,w,b one pads=1,1,1,1; Relu one r; Conv r,w,b two pads=1,1,1,1; "
                           "LRN two n; MaxPool n p kernel_shape=2,2 strides=2,2; Flatten p v; "
                           "Gemm v,f,c fc transB=1"),
                 "",
                 "conv.fwd x=2x4x8x8 w=4x4x3x3 pad=1 bias=1 constant=w name=one count=2\n"
                 "act.fwd x=2x4x8x8 fn=relu name=r\n"
                 "maxpool.fwd x=2x4x8x8 kernel=2 name=p\n"
                 "gemm a=2x64 b=64x10 tb=1 bias=1 constant=b name=fc\n",
                 "left out 1 x LRN: opmatch has no such op", "left out 1 x Flatten",
                 "4 cases, from 5 ops: 83% of those that do work");
}

TEST(padding_is_even_wherever_that_gives_the_size) {
  assert_imports(MODEL(17, "x:1x2x8x8; w@2x2x3x3; Conv x,w even pads=1,1,0,0 strides=2,2; "
                           "Conv x,w same auto_pad=SAME_UPPER strides=2,2; "
                           "MaxPool x up auto_pad=SAME_UPPER kernel_shape=3,3 strides=2,2; "
                           "MaxPool x no auto_pad=SAME_UPPER kernel_shape=2,2"),
                 "",
                 "conv.fwd x=1x2x8x8 w=2x2x3x3 stride=2 pad=1 constant=w name=even\n"
                 "conv.fwd x=1x2x8x8 w=2x2x3x3 stride=2 pad_end=1 constant=w name=same\n"
                 "maxpool.fwd x=1x2x8x8 kernel=3 stride=2 ceil=1 name=up\n",
                 "left out 1 x MaxPool: opmatch pools with the same padding at both ends");
}

TEST(a_transposed_convolution_is_a_gradient) {
  assert_imports(MODEL(17, "x:1x4x5x5; w@4x3x3x3; b@6; ConvTranspose x,w,b y group=2 strides=2,2 "
                           "pads=1,1,1,1 output_padding=1,1"),
                 "", "conv.dgrad x=1x6x10x10 w=4x3x3x3 stride=2 pad=1 groups=2 constant=w name=y\n",
                 "changed 1 x ConvTranspose: its bias is not carried over");
}

TEST(symbolic_sizes_are_set_or_spoken_of) {
  const char *model = MODEL(17, "x:NxTx6; i=0; rest=-1; Shape x s; Gather s,i n; "
                                "Concat n,rest to axis=0; Reshape x,to flat; Tanh flat y");
  assert_imports(model, "--with batch=3 --with t=5", "act.fwd x=3x30 fn=tanh name=y\n",
                 "left out 3 x node: it computes only a constant or a shape");
  assert_imports(model, "--with T=5", "act.fwd x=1x30 fn=tanh name=y\n",
                 "N: this symbolic size is taken as 1");
  assert_imports(model, "", "", ".onnx:1: the model's inputs have symbolic sizes; add --with T=N");
  assert_imports(model, "--with T=5 --with depth=2", "", "--with depth: no model's input has");
  assert_imports(model, "--with T=five", "", "--with T=five: expected");
  assert_imports(MODEL(17, "x:Txbatch_sizex?; Tanh x y"), "--with batch=2 --with T=3 --with x.2=4",
                 "act.fwd x=3x2x4 fn=tanh name=y\n");
}

TEST(an_unknown_op_hides_only_the_shapes_that_are_not_declared) {
  assert_imports(MODEL(17, "x:Nx4; a~Nx7; Odd x a; Odd x b; Relu a c; Tanh b d; Tanh d e"),
                 "--with batch=2", "act.fwd x=2x7 fn=relu name=c\n",
                 "left out 2 x Tanh: shapes are unknown after Odd");
}

TEST(products_of_integers_keep_their_zero_points_and_scales) {
  assert_imports(
      MODEL(21, "a:2:2x5x8; az:2:1; b@3:8x6; bz@3:6; s@1; bs@6; x:2:1x4x5; w@3:6x4x3; wz@3:1; "
                "c@6:6; MatMulInteger a,b,az,bz i; QLinearMatMul a,s,az,b,bs,bz,s,az q; "
                "ConvInteger x,w,,wz j pads=1,1; QLinearConv x,s,az,w,bs,bz,s,az,c k"),
      "",
      "gemm a=2x5x8 b=8x6 a_zero=1x1x1 b_zero=1x6 a.dtype=u8 b.dtype=i8 a_zero.dtype=u8 "
      "b_zero.dtype=i8 c.dtype=i32 constant=b,b_zero name=i\n"
      "gemm a=2x5x8 b=8x6 a_scale=1x1x1 b_scale=1x6 a_zero=1x1x1 b_zero=1x6 a.dtype=u8 b.dtype=i8 "
      "a_zero.dtype=u8 b_zero.dtype=i8 constant=b,a_scale,b_scale,b_zero name=q\n"
      "conv.fwd x=1x4x5 w=6x4x3 pad=1 w_zero=1x1x1 x.dtype=u8 w.dtype=i8 w_zero.dtype=i8 "
      "y.dtype=i32 constant=w,w_zero name=j\n"
      "conv.fwd x=1x4x5 w=6x4x3 bias=1 x_scale=1x1x1 w_scale=6x1x1 x_zero=1x1x1 w_zero=6x1x1 "
      "x.dtype=u8 w.dtype=i8 x_zero.dtype=u8 w_zero.dtype=i8 constant=w,x_scale,w_scale,w_zero "
      "name=k\n",
      "changed 1 x QLinearMatMul: the case's output is f32", "its bias becomes f32");
}

TEST(zero_points_that_are_all_zero_are_dropped) {
  assert_imports(MODEL(21, "a:3:5x8; b@3:8x2; none=3:0,0; some=3:0,1; "
                           "MatMulInteger a,b,,none i; MatMulInteger a,b,,some j"),
                 "",
                 "gemm a=5x8 b=8x2 a.dtype=i8 b.dtype=i8 c.dtype=i32 constant=b name=i\n"
                 "gemm a=5x8 b=8x2 b_zero=1x2 a.dtype=i8 b.dtype=i8 b_zero.dtype=i8 c.dtype=i32 "
                 "constant=b,b_zero name=j\n");
}

TEST(packed_weights_are_transposed_with_their_grids) {
  assert_imports(
      MODEL(21, "a:10:5x96; b@2:6x3x16; s@10:18; z@2:12; c@10:6; g@6:96; "
                "com.microsoft.MatMulNBits a,b,s,z,,c y K=96 N=6 bits=4 block_size=16; "
                "com.microsoft.MatMulNBits a,b,s,z odd K=96 N=6 bits=4 block_size=32; "
                "com.microsoft.MatMulNBits a,b,s middle K=96 N=6 bits=8 block_size=32; "
                "com.microsoft.MatMulNBits a,b,s ragged K=96 N=6 bits=4 block_size=64; "
                "com.microsoft.MatMulNBits a,b,s,z,g mixed K=96 N=6 bits=4 block_size=32"),
      "",
      "gemm a=5x96 b=96x6 tb=1 bias=1 b_scale=6x6 b_zero=6x6 dtype=f16 b.dtype=u4 "
      "b_scale.dtype=f16 b_scale.strides=1,6 b_zero.dtype=u4 b_zero.strides=1,6 "
      "constant=b,b_scale,b_zero name=y\n"
      "gemm a=5x96 b=96x6 tb=1 b_scale=3x6 b_zero=3x6 dtype=f16 b.dtype=u4 b_scale.dtype=f16 "
      "b_scale.strides=1,3 b_zero.dtype=u8 b_zero.strides=1,3 constant=b,b_scale,b_zero name=odd\n"
      "gemm a=5x96 b=96x6 tb=1 b_scale=3x6 b_zero=1x1 dtype=f16 b.dtype=u8 b_scale.dtype=f16 "
      "b_scale.strides=1,3 b_zero.dtype=u8 constant=b,b_scale,b_zero name=middle\n",
      "its block_size does not divide its K", "no groups that are given by indices");
}

TEST(a_product_takes_in_the_dequantizing_before_it) {
  assert_imports(
      MODEL(21, "x:5x64; s@1; z@3:1; w@22:6x64; ws@6x2; ws2@5x2; QuantizeLinear x,s,z q; "
                "DequantizeLinear q,s,z a; DequantizeLinear w,ws b axis=1 block_size=32; "
                "Gemm a,b y transB=1; i:3:1x4x5; k@17:6x4x3; ks@6; DequantizeLinear i,s d; "
                "DequantizeLinear k,ks f axis=0; Conv d,f c; Relu d r; "
                "QuantizeLinear x,ws2 ragged block_size=48"),
      "",
      "quantize x=5x64 zero=1 zero.dtype=i8 name=q\n"
      "gemm a=5x64 b=64x6 tb=1 a_scale=1x1 b_scale=2x6 a_zero=1x1 a.dtype=i8 b.dtype=i4 "
      "b_scale.strides=1,2 a_zero.dtype=i8 constant=b,a_scale,b_scale,a_zero name=y\n"
      "dequantize x=1x4x5 name=d\n"
      "conv.fwd x=1x4x5 w=6x4x3 x_scale=1x1x1 w_scale=6x1x1 x.dtype=i8 w.dtype=e4m3 "
      "constant=w,x_scale,w_scale name=c\n"
      "act.fwd x=1x4x5 fn=relu name=r\n",
      "1 x DequantizeLinear: it is part of the products that read it",
      "1 x QuantizeLinear: opmatch has only codes of eight or four bits, in equal blocks");
}

TEST(a_log_of_onednn_gives_scales_and_zero_points) {
  assert_imports(
      ONEDNN("onednn_verbose,v1,primitive,exec,cpu,matmul,ref,undef,src:f32::blocked:abc::f0 "
             "wei:u4::blocked:abc::f0 dst:f32::blocked:abc::f0,attr-scales:wei:6:f16:32x1 "
             "attr-zero-points:wei:4:u8,,2x5x64:1x64x16,1\n"
             "onednn_verbose,v1,primitive,exec,cpu,convolution,ref,forward_inference,"
             "src:u8::blocked:abc::f0 wei:s8::blocked:abc::f0 dst:f32::blocked:abc::f0,"
             "attr-scales:src0:0:f32+dst:0:f32+wei:1:f32,alg:convolution_direct,"
             "mb1_ic4oc6_iw5ow3kw3sw1dw0pw0,1\n"),
      "",
      "gemm a=2x5x64 b=64x16 b_scale=2x16 b_zero=1x16 b.dtype=u4 b_scale.dtype=f16 "
      "b_zero.dtype=u8\n"
      "conv.fwd x=1x4x5 w=6x4x3 x_scale=1x1x1 w_scale=6x1x1 x.dtype=u8 w.dtype=i8 constant=w\n",
      "changed 1 x convolution: its attr-scales is not carried over");
}

TEST(shapes_pass_through_random_and_quantised_ops) {
  const char *before[] = {
      "RandomNormalLike x r; Add x,r z", "DynamicQuantizeLinear x q,s,p; DequantizeLinear q,s,p z",
      "DynamicQuantizeLinear x q,s,p; m@50x50; MatMulInteger q,m i; Cast i z to=1",
      "NonZero x at; ScatterND x,at,x z", "m@50x50; Einsum x,m z equation=bct,tu->bcu"};
  for (size_t i = 0; i < G_N_ELEMENTS(before); i++) {
    g_autofree char *text = g_strdup_printf("x:1x8x50; w@8x8x3; %s; Conv z,w y", before[i]);
    g_auto(ran) r = shell(OPMATCH " import %s", MODEL(17, text));
    assert_contains(r.out, "conv.fwd x=1x8x50 w=8x8x3");
  }
}

TEST(a_length_that_depends_on_data_can_be_given) {
  const char *model = MODEL(17, "n:1; one=1; Range one,n,one r; Cast r f to=1; Tanh f y");
  assert_imports(model, "", "", "give it with --with Range=N");
  assert_imports(model, "--with Range=9 | grep act", "act.fwd x=9 fn=tanh name=y\n");
  assert_imports(model, "--with r=7 | grep act", "act.fwd x=7 fn=tanh name=y\n");
}

TEST(a_declared_symbol_takes_its_size_from_an_inferred_shape_or_from_the_user) {
  const char *model = MODEL(17, "x:3x4; a~unkx4; b~unkxother; Identity x a; Odd a b; Tanh b y");
  assert_imports(model, "--with other=5", "act.fwd x=3x5 fn=tanh name=y\n");
}

#define assert_unchanged(file, with) check_unchanged((file), (with), G_STRLOC)
static void check_unchanged(const char *file, const char *with, const char *where) {
  g_auto(ran) r = shell(OPMATCH " import %s %s", file, with);
  check_status(&r, 0, where);
  assert_text(r.err, "changed", false, where);
}

TEST(an_expression_is_not_the_batch) {
  const char *model = MODEL(17, "x:batchx4; z:batch*2x4; Relu z y");
  assert_imports(model, "--with batch=8", "", "add --with 'batch*2=N'");
  assert_imports(model, "--with batch=8 --with 'batch*2=16'", "act.fwd x=16x4 fn=relu name=y\n");
  assert_imports(MODEL(17, "x:batch*headsx4; Relu x y"), "--with batch=8", "", "'batch*heads=N'");
}

TEST(a_guess_at_the_batch_is_listed) {
  assert_imports(MODEL(17, "x:Nx3; z:countx4; Relu z y"), "--with batch=8",
                 "act.fwd x=8x4 fn=relu name=y\n",
                 "changed 1 x N: this symbolic size is taken as the batch, since it is a first",
                 "changed 1 x count: this symbolic size is taken as the batch");
  assert_imports(MODEL(17, "x:batchxbatches; Relu x y"), "--with batch=8",
                 "act.fwd x=8x8 fn=relu name=y\n", "batches: this symbolic size is one of several");
  assert_unchanged(MODEL(17, "x:batch_sizex3; Relu x y"), "--with batch=8");
}

TEST(letter_case_tells_symbols_apart) {
  const char *model = MODEL(17, "x:1xNxn; Relu x y");
  assert_imports(model, "--with N=8", "", "add --with n=N");
  assert_imports(model, "--with N=8 --with n=2", "act.fwd x=1x8x2 fn=relu name=y\n");
  assert_imports(MODEL(17, "x:1xAbxaB; Relu x y"), "--with ab=2", "", "--with Ab=N --with aB=N");
}

TEST(a_declared_shape_is_listed_where_it_is_used) {
  assert_imports(MODEL(17, "x:batchx4; t~1x4; Odd x t; Relu t y"), "--with batch=8",
                 "act.fwd x=1x4 fn=relu name=y\n",
                 "changed 1 x Odd: its output's shape is taken as the model declares it");
  assert_unchanged(MODEL(17, "x:8x4; t~1x4; Tanh x t; Relu t y"), "");
  assert_unchanged(MODEL(17, "x:8x4; t~1x4; Odd x t; Relu x y"), "");
}

TEST(a_window_that_differs_from_the_reference_is_listed) {
#define MEAN "AveragePool x y kernel_shape=3,3 strides=2,2 ceil_mode=1 count_include_pad=1 "
  assert_imports(MODEL(19, "x:1x1x5x5; " MEAN "pads=1,1,0,0"), "",
                 "avgpool.fwd x=1x1x5x5 kernel=3 stride=2 pad=1 name=y\n",
                 "the case counts padding at the end that it lacks");
  assert_unchanged(MODEL(19, "x:1x1x6x6; " MEAN "pads=1,1,1,1"), "");
  assert_imports(
      MODEL(19, "x:1x1x5x5; MaxPool x y kernel_shape=2,2 strides=2,2 auto_pad=VALID ceil_mode=1"),
      "", "maxpool.fwd x=1x1x5x5 kernel=2 name=y\n", "its ceil_mode gives way to its auto_pad");
  assert_imports(MODEL(19, "x:1x1x5x5; w@1x1x3x3; Conv x,w y auto_pad=VALID pads=1,1,1,1"), "",
                 "conv.fwd x=1x1x5x5 w=1x1x3x3 constant=w name=y\n",
                 "its pads give way to its auto_pad");
}

TEST(an_invalid_window_is_left_out_with_what_follows_it) {
  assert_imports(MODEL(17, "x:1x1x8x8; w@1x1x3x3; Conv x,w a auto_pad=SAME; Relu a r; "
                           "MaxPool x b kernel_shape=2,2 auto_pad=same_upper; "
                           "Conv x,w c kernel_shape=5,5; c~1x1x6x6"),
                 "", "", "left out 1 x Conv: its auto_pad is none of",
                 "left out 1 x MaxPool: its auto_pad", "Relu: shapes are unknown after Conv",
                 "left out 1 x Conv: its kernel_shape is not that of its weights");
}

TEST(what_a_case_lacks_of_a_node_is_listed) {
  assert_imports(MODEL(17, "x:2x4x4; s@4x1; b@2x4x4; LayerNormalization x,s,b y"), "",
                 "layernorm.fwd x=2x4x4 name=y\n", "its scale gets the shape",
                 "its bias gets the shape");
  assert_unchanged(MODEL(17, "x:2x4x4; s@1x4; LayerNormalization x,s,s y"), "");
  assert_imports(MODEL(23, "q:2x3x4x8; Attention q,q,q y,,,s"), "",
                 "attention.fwd q=2x3x4x8 k=2x3x4x8 name=\"y,,,s\"\n", "its output of scores");
  assert_imports(MODEL(23, "q:2x3x4x8; v:2x3x4x5; m:4x4; Attention q,q,v,m y softcap=30.0"), "",
                 "attention.fwd q=2x3x4x8 k=2x3x4x8 v=2x3x4x5 softcap=30 mask=1x1x4x4 name=y\n");
  assert_imports(MODEL(6, "x:2x3x4; s@3; BatchNormalization x,s,s,s,s y is_test=0"), "",
                 "batchnorm.infer x=2x3x4 name=y\n", "its is_test and its outputs disagree");
  assert_imports(MODEL(17, "x:9; i:6:2; Gather x,i y"), "", "gather x=9 indices=2 axis=0 name=y\n",
                 "its indices become int64");
}

TEST(softmax_spans_the_last_axes_before_opset_13) {
  assert_imports(MODEL(12, "x:2x3x4; Softmax x y axis=1"), "", "softmax.fwd x=2x12 name=y\n");
  assert_imports(MODEL(13, "x:2x3x4; Softmax x y axis=1"), "",
                 "softmax.fwd x=2x3x4 axis=1 name=y\n");
}

TEST(moves_of_data_keep_their_strides_and_types) {
  assert_imports(MODEL(17, "x:10:2x3x4; i:7:5; Transpose x t perm=2,0,1; Concat x,x c axis=1; "
                           "Cast x f to=1; Gather x,i g axis=1; Add i,i j"),
                 "",
                 "copy x=4x2x3 dtype=f16 x.strides=1,12,4 name=t\n"
                 "copy x=2x3x4 dtype=f16 y.strides=24,4,1 name=c\n"
                 "copy x=2x3x4 dtype=f16 y.strides=24,4,1 y.offset=12 name=c\n"
                 "copy x=2x3x4 dtype=f16 y.dtype=f32 name=f\n"
                 "gather x=2x3x4 indices=2x5x4 axis=1 dtype=f16 indices.strides=0,1,0 name=g\n",
                 "left out 1 x Add: opmatch has no type int64");
}

TEST(other_ops_of_a_model_become_their_cases) {
  assert_imports(
      MODEL(23, "x:2x4x3x8; m@8x5; s@8; k=2; a=1,-1; MatMul x,m p; RMSNormalization x,s n; "
                "ReduceMean x,a r; TopK x,k t,i; Attention x,x,x o is_causal=1; Sum x,s,s u"),
      "",
      "gemm a=8x3x8 b=8x5 constant=b name=p\n"
      "rmsnorm.fwd x=2x4x3x8 eps=1e-5 name=n\n"
      "reduce x=2x4x3x8 fn=mean axes=1,3 name=r\n"
      "topk x=2x4x3x8 k=2 name=\"t,i\"\n"
      "attention.fwd q=2x4x3x8 k=2x4x3x8 causal=1 name=o\n"
      "binary a=2x4x3x8 b=8 fn=add name=u count=2\n");
}

TEST(names_stay_text) {
  const char *model =
      MODEL(17, "x:4; Relu x a\ncopy\tx={1,2}\"${b}#\033[2J\xff\\; B\033[2J\nad x y");
  g_auto(ran) once = shell(OPMATCH " import %s", model);
  g_auto(ran) twice = shell(OPMATCH " import %s | " OPMATCH " cases -", model);
  g_assert_cmpstr(once.out, ==, twice.out);
  g_assert_cmpstr(strchr(once.out, '\n'), ==, "\n");
  assert_lacks(once.out, "\033");
  assert_contains(once.err, "left out 1 x B\\x1b[2J\\x0aad:");
  g_autofree char *name = g_strnfill(5000, 'n'), *text = g_strconcat("x:4; Relu x ", name, NULL);
  g_auto(ran) cut = shell(OPMATCH " import %s | " OPMATCH " cases -", MODEL(17, text));
  assert_status(cut, 0);
  assert_contains(cut.err, "its name is cut to 1000 bytes");
}

TEST(huge_sizes_are_left_out) {
  assert_imports(MODEL(17, "x:99999999x99999999x99999999; y:1x1x4x4; w@1x1x2x2; Relu x a; "
                           "Conv y,w b strides=0,0; Conv y,w c dilations=9223372036854775807,1"),
                 "", "", "left out 1 x Relu: x=99999999x99999999x99999999: the size overflows",
                 "left out 2 x Conv", "nothing could be imported");
}

TEST(a_view_that_is_too_large_to_count_is_left_out) {
  assert_imports(MODEL(17, "x:1; s=99999999999,99999999999; Expand x,s y"), "", "",
                 "the size overflows");
}

TEST(a_model_that_unpacks_to_too_much_is_refused) {
  enum { GRAPH = 1 << 23 };
  g_autoptr(GString) model = g_string_new("\x08\x09\x3a\x80\x80\x80\x04");
  for (int i = 0; i < GRAPH / 2; i++)
    g_string_append_len(model, "\x0a", 2); /* an empty node */
  assert_imports(write_bytes("bomb", model->str, model->len), "", "",
                 "unpacks to more than 256 MiB");
}

#define V3 "onednn_verbose,v1,primitive,exec,cpu,"
#define PLAIN(name, tag) name ":f32::blocked:" tag "::f0"
#define IMAGES(weights) PLAIN("src", "abcd") " " PLAIN("wei", weights) " " PLAIN("dst", "abcd")
#define RELU                                                                                       \
  V3 "eltwise,jit,forward_training," PLAIN("data", "ab") ",,alg:eltwise_relu alpha:0 "             \
                                                         "beta:0,2x3,0.1"

TEST(each_form_of_a_onednn_line_gives_the_same_case) {
#define REST ",alg:convolution_direct,g2mb1_ic4oc6_ih9oh5kh3sh2dh0ph1_iw9ow7kw3sw1dw1pw1,0.5\n"
  assert_imports(
      ONEDNN(
          "dnnl_verbose,exec,cpu,convolution,jit,forward_training,src_bf16::blocked:acdb:f0 "
          "wei_bf16::blocked:abdec:f0 bia_undef::undef::f0 dst_bf16::blocked:acdb:f0," REST "epoch "
          "1\ronednn_verbose,1700000.5,primitive,exec,gpu:0,convolution,jit,forward_inference,"
          "src_bf16:a:blocked:acdb::f0 wei_bf16:a:blocked:abdec::f0 "
          "dst_bf16::blocked:acdb::f0," REST "onednn_verbose,v1,primitive,create:cache_miss,cpu,"
          "convolution,jit,forward_training,," REST "[rank 0] " V3
          "convolution,jit,forward_training,src:bf16::blocked:acdb::f0 "
          "wei:bf16:ap:blocked:aBdec8b::f0 dst:bf16::blocked:acdb::f0,attr-scratchpad:user" REST),
      "",
      "conv.fwd x=1x4x9x9 w=6x2x3x3 stride=2,1 pad=1 dilation=1,2 groups=2 dtype=bf16 layout=nhwc "
      "count=2\n"
      "conv.fwd x=1x4x9x9 w=6x2x3x3 stride=2,1 pad=1 dilation=1,2 groups=2 dtype=bf16 layout=nhwc "
      "constant=w\n",
      ".onednn:4: changed 1 x convolution: its blocked layout is not carried over");
}

TEST(executions_that_share_a_line_all_count) {
  assert_imports(ONEDNN("onednn_verbose,v1,info,oneDNN v3" RELU RELU "\n"
                        "dnnl_verbose,ex" RELU "\n"
                        "onednn_verbose,v1,primitive,exec:external,cpu,kernel,1\n"),
                 "", "act.fwd x=2x3 fn=relu count=3\n", ":2: left out 1 x line of oneDNN's",
                 ":3: left out 1 x exec:external");
}

TEST(what_was_asked_for_and_never_ran_counts_once) {
#define STEP(what) "onednn_verbose,v1,primitive," what
#define SMALL(format, size, end)                                                                   \
  "cpu,convolution,jit,forward_training,src:f32::" format                                          \
  "::f0 wei:f32::any:any::f0 dst:f32::any:any::f0,,,mb" size                                       \
  "_ic1oc1_ih4oh4kh1sh1dh0ph0_iw4ow4kw1sw1dw0pw0," end "\n"
#define DECLINED(size)                                                                             \
  STEP("create:dispatch,convolution,") SMALL("any:any", size, "unsupported isa,a.cpp:1")
#define CREATED(size) STEP("create:cache_miss,") SMALL("blocked:acdb", size, "0.5")
  assert_imports(ONEDNN(DECLINED("9") DECLINED("1") CREATED("1") STEP("exec,")
                            SMALL("blocked:abcd", "1", "0.5") DECLINED("2") CREATED("2")
                                STEP("exec:trace,") SMALL("blocked:acdb", "2", "start_id:2")
                                    DECLINED("3") DECLINED("3") "Segmentation fault\n"),
                 "",
                 "conv.fwd x=1x1x4x4 w=1x1x1x1\nconv.fwd x=2x1x4x4 w=1x1x1x1 layout=nhwc\nconv.fwd "
                 "x=3x1x4x4 w=1x1x1x1\n",
                 "changed 2 x convolution: the log shows it asked for but not run");
}

TEST(fused_attention_of_the_graph_interface_is_a_case) {
#define PARTITION(ops, tensors)                                                                    \
  "onednn_verbose,v1,graph,exec,gpu,1,sdp," ops ",," tensors ",fpm:strict,k,dnnl_backend,1\n"
#define DENSE(name, dims, strides) name "_f16:0:strided:undef:" dims ":" strides " "
  assert_imports(
      ONEDNN(PARTITION("a;b;c;d",
                       DENSE("in0", "1x2x6x4", "48s24s4s1") DENSE("in1", "1x2x4x5", "40s20s1s4")
                           DENSE("in2", "1", "1") DENSE("in3", "1x2x5x4", "40s20s4s1")
                               DENSE("out0", "1x2x6x4", "48s24s4s1"))
                 PARTITION("a;b;mask;c;d",
                           DENSE("in0", "1x2x3x6x4", "144s72s24s4s1")
                               DENSE("in1", "1x2x1x5x4", "40s20s20s4s1")
                                   DENSE("in2", "1x1x1x6x5", "30s30s30s5s1")
                                       DENSE("in3", "1x2x1x5x4", "40s20s20s4s1")
                                           DENSE("out0", "1x2x3x6x4", "144s72s24s4s1"))),
      "",
      "attention.fwd q=1x2x6x4 k=1x2x5x4 dtype=f16\nattention.fwd q=1x6x6x4 k=1x2x5x4 dtype=f16\n",
      ":2: changed 1 x sdp: its mask");
}

#define COMMANDS(text) write_text(numbered("txt"), (text))

TEST(commands_of_benchdnn_become_their_cases) {
  assert_imports(
      COMMANDS(
          "$ ./benchdnn --matmul --mode=P --wtag=ba --attr-post-ops=sum 1x20:20x3 2>&1 | tee log\n"
          "benchdnn --conv --dt=bf16 --dir=FWD_I,BWD_D --stag=axb --wtag=ohwi \\\r\n"
          "  --dtag=nhwc --mb=4 ic3ih9oc8oh5kh3sh2n\"first\"\n"
          "0:FAILED (errors:1) __REPRO: --conv --dir=BWD_WB g2mb1_ic4oc4_iw8kw3dw1pw2\n"
          "--deconv --dir=FWD_D ic2id4oc3kd2sd2\n"
          "benchdnn --ip --cfg=bf16bf16f32 --dir=FWD_D mb5ic6oc7 --reset mb1ic2oc3\n"
          "benchdnn --matmul --strides=::9x1 --bia-dt=f32 2x3:3x4 --dt=u8:s8:u8 2x3:3x4 "
          "--batch=shapes\n"
          "benchdnn --softmax 4x4\n"),
      "",
      "gemm a=1x20 b=20x3 tb=1 beta=1\n"
      "conv.fwd x=4x3x9x9 w=8x3x3x3 stride=2 pad=1 dtype=bf16 layout=nhwc constant=w name=first\n"
      "conv.dgrad x=4x3x9x9 w=8x3x3x3 stride=2 pad=1 dtype=bf16 layout=nhwc name=first\n"
      "conv.wgrad x=1x4x8 w=4x2x3 pad=2 dilation=2 groups=2 bias=1\n"
      "conv.dgrad x=2x3x8x8x8 w=2x3x2x2x2 stride=2\n"
      "gemm a=5x6 b=6x7 tb=1 dtype=bf16 c.dtype=f32\n"
      "gemm a=1x2 b=2x3 tb=1 bias=1\n"
      "gemm a=2x3 b=3x4 bias=1 c.strides=9,1\n",
      ":7: left out 1 x matmul: gemm's c cannot be u8", "--batch: its file is not read",
      ":8: left out 1 x command of benchdnn's");
}

TEST(commands_of_miopen_become_their_cases) {
  assert_imports(
      COMMANDS("MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver convfp16 -n 2 -c 4 -H "
               "9 -W 8 -k 6 -y 3 -x 1 "
               "-p 1 -q 0 -u 2 -v 1 -l 1 -j 1 --in_layout NHWC --fil_layout NHWC --out_layout NHWC "
               "-m conv -g 2 -F 5 -t 1\n"
               "['MIOpenDriver', 'conv', '-n', '1', '-m', 'trans', '-u', '2', '-v', '2', '-Y', "
               "'1', '-X', '1', '-F', '1']\n"
               "MIOpenDriver convbfp16 -n 1 --spatial_dim 3 --in_d 4 --pad_mode same -F 2\n"
               "MIOpenDriver gemm -m 2 -n 3 -k 4 --transB 1 -b 5 --alpha 2\n"
               "MIOpenDriver\u00a0gemmfp16 -m\u00a02 -n 3 -k 4 -u 1 -C 1\n"
               "MIOpenDriver bnorm -n 1\nMIOpenDriver conv -n 1 -c\n"),
      "",
      "conv.fwd x=2x4x9x8 w=6x2x3x1 stride=2,1 pad=1,0 groups=2 dtype=f16 layout=nhwc\n"
      "conv.wgrad x=2x4x9x8 w=6x2x3x1 stride=2,1 pad=1,0 groups=2 dtype=f16 layout=nhwc\n"
      "conv.dgrad x=1x32x66x66 w=3x32x3x3 stride=2\n"
      "conv.dgrad x=1x3x4x32x32 w=32x3x3x3x3 pad=1 dtype=bf16\n"
      "gemm a=5x2x4 b=5x4x3 tb=1 alpha=2\n"
      "gemm a=3x4 b=4x2 tb=1 dtype=f16\n",
      ":6: left out 1 x bnorm: only convolutions",
      ":7: left out 1 x conv: its flag -c has no value");
}

TEST(a_log_without_strides_says_so) {
  assert_imports(ONEDNN("dnnl_verbose,exec,cpu,eltwise,jit,forward_training,"
                        "data_f32::blocked:ab:f0,,alg:eltwise_relu alpha:0,2x3,1\n"),
                 "", "act.fwd x=2x3 fn=relu\n", "its strides are not in the log");
  assert_unchanged(ONEDNN(RELU), "");
}

TEST(each_pass_of_a_deconvolution_is_the_matching_one) {
#define DECONVOLUTION(pass)                                                                        \
  V3 "deconvolution,jit," pass                                                                     \
     "," IMAGES("bacd") ",,,mb1_ic2oc3_ih4oh8kh3sh2dh0ph1_iw4ow8kw3sw2dw0pw0,1\n"
#define SAME " x=1x3x8x8 w=2x3x3x3 stride=2 pad=1,0 pad_end=1\n"
  assert_imports(ONEDNN(DECONVOLUTION("forward_training") DECONVOLUTION("backward_data")
                            DECONVOLUTION("backward_weights")),
                 "", "conv.dgrad" SAME "conv.fwd" SAME "conv.wgrad" SAME);
}

TEST(a_fused_sum_is_beta_and_other_post_ops_are_spoken_of) {
  assert_imports(
      ONEDNN(V3 "matmul,jit,undef," PLAIN("src", "abc") " " PLAIN("wei", "acb") " " PLAIN(
          "bia",
          "abc") "_mask4 " PLAIN("dst",
                                 "abc") ",attr-fpmath:bf16 "
                                        "attr-post-ops:sum:0.5+eltwise_relu,,2x3x4:1x4x5,1\n"),
      "", "gemm a=2x3x4 b=4x5 tb=1 beta=0.5 bias=1\n", "its fused eltwise_relu is not carried over",
      "its attr-fpmath is not carried over");
}

TEST(other_primitives_become_their_cases) {
  /* clang-format off */
  assert_imports(ONEDNN(
      V3 "inner_product,jit,backward_weights," PLAIN("src", "abc") " " PLAIN("wei", "abc") " " PLAIN("dst", "ab") ",,,mb2ic3iw4oc5,1\n"
      V3 "concat,jit,undef," PLAIN("src", "ab") " " PLAIN("src", "ab") " " PLAIN("dst", "ab") ",,axis:1,2x3:2x4,1\n"
      V3 "pooling,jit,backward_data," PLAIN("src", "abc") " " PLAIN("dst", "abc") ",,alg:pooling_avg_exclude_padding,mb1ic2_iw8ow5kw3sw2dw0pw1,1\n"
      V3 "layer_normalization,jit,forward_training," PLAIN("src", "ab") " " PLAIN("dst", "ab") ",,flags:CM,2x8,1\n"
      V3 "reorder,jit,undef,src:f32::blocked:ab:9x1:f0 dst:f16::blocked:ba::f0,,,2x3,1\n"
      V3 "reorder,jit,undef,src:f32::blocked:ab::f0 dst:s8::blocked:ab::f0,,,2x3,1\n"
      V3 "reorder,jit,undef,src:f32::blocked:ab::f0 dst:f32::blocked:aB8b::f0,,,2x8,1\n"
      V3 "lrn,jit,forward_training," PLAIN("data", "ab") ",,,mb1ic2,1\n"), "",
      "gemm a=5x2 b=2x12 ta=1\n"
      "copy x=2x3 y.strides=7,1\n"
      "copy x=2x4 y.strides=7,1 y.offset=3\n"
      "avgpool.bwd x=1x2x8 kernel=3 stride=2 pad=1 ceil=1 count_pad=0\n"
      "rmsnorm.fwd x=2x8\n"
      "copy x=2x3 x.strides=9,1 y.dtype=f16 y.strides=1,2\n",
      ":4: changed 1 x layer_normalization: its eps is not in the log",
      ":6: left out 1 x reorder: y.dtype=i8 needs x of that type too",
      ":7: left out 1 x reorder: it copies to or from a blocked layout", ":8: left out 1 x lrn");
  /* clang-format on */
}

TEST(cases_come_back_from_the_onednn_backend) {
  const char *suite =
      write_text("round.suite", "conv.{fwd,dgrad,wgrad} x=2x4x9x8 w=6x2x3x2 stride=2,1 pad=1,0 "
                                "dilation=1,2 groups=2\n"
                                "gemm a=3x4 b=4x5 ta=1 bias=1\n batchnorm.{fwd,infer,bwd} "
                                "x=4x3x5\n layernorm.{fwd,bwd} x=4x8\n"
                                "softmax.{fwd,bwd} x=4x5x6 axis=1 log=1\n {max,avg}pool.{fwd,bwd} "
                                "x=1x2x7x7 kernel=3 stride=2 pad=1\n"
                                "act.{fwd,bwd} x=9 fn={gelu,silu,leaky_relu}\n binary a=2x3 b=1x3 "
                                "fn=div\n reduce x=2x3 fn=max axes=0\n");
  g_auto(ran) wanted = shell(OPMATCH " cases %s", suite);
  g_auto(ran) found =
      shell(OPMATCH " check --shrink=0 -b onednn,env.ONEDNN_VERBOSE=1 %s 2>&1 | " OPMATCH
                    " import - | sed 's/ count=.*//'",
            suite);
  for (const char *line = wanted.out; *line; line = strchr(line, '\n') + 1) {
    g_autofree char *one = g_strndup(line, strcspn(line, "\n") + 1);
    assert_contains(found.out, one);
  }
}

/* clang-format off */
#define RECORD(function, fields) "\nI! CuDNN (v91900 56) function " function "() called:\n" fields \
  "i! Time: 2026-01-01T00:00:00 (0d+0h+0m+0s since start)\ni! Process=1; Thread=1; GPU=0.\n\n"
#define IN "    "
#define VALUE(in, name, value) "i!     " in name ": type=int; val=" value ";\n"
#define GROUP(in, name, type) "i!     " in name ": type=" type ":\n"
#define POINTER(name, address) "i!     " name ": location=dev; addr=" address ";\n"
#define TENSOR(in, name, dims, strides) GROUP(in, name, "cudnnTensorDescriptor_t") \
  VALUE(in IN, "dataType", "CUDNN_DATA_HALF (2)") VALUE(in IN, "dimA", dims) VALUE(in IN, "strideA", strides)
#define X(in, name) TENSOR(in, name, "[1,2,4,4]", "[32,1,8,2]")
#define Y(in, name) TENSOR(in, name, "[1,2,2,2]", "[8,1,4,2]")
#define CONVOLUTION X("", "xDesc") GROUP("", "wDesc", "cudnnFilterDescriptor_t") \
  VALUE(IN, "dataType", "CUDNN_DATA_HALF (2)") VALUE(IN, "dimA", "[2,1,3,3]") "\nloss: 0.5\n" \
  VALUE(IN, "format", "CUDNN_TENSOR_NHWC (1)") GROUP("", "convDesc", "cudnnConvolutionDescriptor_t") \
  VALUE(IN, "padA", "[1,1]") VALUE(IN, "strideA", "[2,2]") VALUE(IN, "dilationA", "[1,1]") \
  VALUE("", "beta", "0.000000") Y("", "yDesc")
#define ENGINE RECORD("cudnnBackendExecuteInternal", VALUE("", "operation", "CONV_FORWARD") CONVOLUTION)
#define GRAPH GROUP("", "opGraph", "CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR") \
  GROUP(IN, "operation", "CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR") X(IN IN, "xDesc") \
  TENSOR(IN IN, "wDesc", "[2,1,3,3]", "[9,1,3,1]") GROUP(IN IN, "convDesc", "CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR") \
  VALUE(IN IN IN, "upperPadA", "[0,0]") VALUE(IN IN IN, "lowerPadA", "[1,1]") \
  VALUE(IN IN IN, "strideA", "[2,2]") VALUE(IN IN IN, "dilationA", "[1,1]") Y(IN IN, "yDesc")
#define RUN RECORD("cudnnBackendExecute", GRAPH) ENGINE \
  RECORD("cudnnBackendExecute", VALUE("", "status", "CUDNN_STATUS_SUCCESS (0)"))
#define CASE "conv.fwd x=1x2x4x4 w=2x1x3x3 stride=2 pad=1 groups=2 dtype=f16 layout=nhwc"
#define JSON_TENSOR(name, dims, strides, virtual) "{\"name\":\"" name "\",\"dataType\":\"CUDNN_DATA_FLOAT\"," \
  "\"dim\":" dims ",\"stride\":" strides ",\"isVirtual\":" virtual "}"
#define JSON(end) "i!     apiLog: type=json; val={\"cudnnVersion\":91900,\"operationGraph\":{\"tensors\":[" \
  JSON_TENSOR("1", "[1,2,3]", "[6,3,1]", "false") "," JSON_TENSOR("2", "[1,3,4]", "[12,1,3]", "false") "," \
  JSON_TENSOR("3", "[1,2,4]", "[8,1,2]", "true") "],\"nodes\":[" \
  "{\"operation\":\"CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR\",\"matA\":\"1\",\"matB\":\"2\",\"matC\":\"3\"}," \
  "{\"operation\":\"CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR\",\"pointwiseMode\":\"CUDNN_POINTWISE_EXP\"}]}" end "};\n"

TEST(a_cudnn_call_counts_once_however_often_it_is_logged) {
  assert_imports(CUDNN(RECORD("cudnnGetConvolutionForwardWorkspaceSize", CONVOLUTION)
                       RECORD("cudnnConvolutionForward", CONVOLUTION) ENGINE
                       "W! CuDNN (v91900 56) function cudnnConvolutionForward() called:\n"
                       "w!     Info: Traceback contains 1 message(s)\n\nw! Time: 2026\n"),
                 "", CASE "\n");
  assert_imports(CUDNN(RECORD("cudnnBackendFinalize", GRAPH) RUN RUN), "", CASE " count=2\n");
}

TEST(an_engine_counts_where_its_call_says_nothing) {
  assert_imports(CUDNN(VALUE(IN, "dimA", "[1,2]") "i! Time: 2026\n" ENGINE), "", CASE "\n",
                 ":1: left out 1 x record of cuDNN's: its start is cut off");
#define BARE RECORD("cudnnBackendExecute", VALUE("", "executionPlan", "0x1"))
  assert_imports(CUDNN(RUN BARE ENGINE BARE), "", CASE " count=2\n",
                 "left out 1 x cudnnBackendExecute: its graph is not in its record");
}

TEST(a_graph_that_is_only_planned_is_imported) {
  assert_imports(CUDNN(RECORD("cudnnBackendFinalize", GRAPH)), "", CASE "\n", "planned but not run");
  assert_imports(CUDNN(RECORD("cudnnBackendFinalizeGraphVisualize", JSON("")) JSON(",\"engine\":{}")), "",
                 "gemm a=1x2x3 b=1x3x4 tb=1\n", "left out 1 x CUDNN_POINTWISE_EXP: it is fused");
}

TEST(a_graph_in_json_is_a_repeat_only_by_its_content) {
  g_auto(ran) r = shell("(cat %s; sed 's/FLOAT/HALF/g' %s) | " OPMATCH " import -",
                        CUDNN(RECORD("cudnnBackendFinalize", GRAPH) JSON("") JSON(",\"engine\":{}")),
                        CUDNN(JSON(",\"engine\":{}") JSON(",\"engine\":{}")));
  g_assert_cmpstr(r.out, ==, CASE "\ngemm a=1x2x3 b=1x3x4 tb=1\ngemm a=1x2x3 b=1x3x4 tb=1 dtype=f16\n");
}

#define FORWARD RECORD("cudnnConvolutionForward", CONVOLUTION)
#define HEAD "I! CuDNN (v91900 56) function cudnnConvolutionForward() called:\n"
#define END "i! Time: 2026\n"

TEST(records_that_overlap_are_left_out) {
  assert_imports(CUDNN(HEAD HEAD CONVOLUTION END CONVOLUTION END FORWARD), "", CASE "\n",
                 ":1: left out 3 x record of cuDNN's: it is mixed with another", "one file per process");
  assert_imports(CUDNN(HEAD HEAD END HEAD CONVOLUTION END END FORWARD), "", CASE "\n", "it is mixed");
  assert_imports(CUDNN(HEAD FORWARD FORWARD FORWARD), "", CASE "\n", "left out 3 x record");
}

TEST(the_lines_of_a_record_may_differ_in_their_times_but_not_their_ranks) {
  const char *log = CUDNN(FORWARD);
  g_auto(ran) timed = shell("awk '{ print \"[rank0] 12:00:\" NR \",\" NR, $0 }' %s | " OPMATCH " import -", log);
  g_assert_cmpstr(timed.out, ==, CASE "\n");
  g_auto(ran) mixed = shell("awk '{ print (NR > 6) \": \" $0 }' %s | " OPMATCH " import -", log);
  assert_status(mixed, 2);
  assert_contains(mixed.err, "log one file per process");
}

TEST(records_are_found_inside_other_frames) {
  const char *log = CUDNN(FORWARD RELU "\n"), *frames[] = {
      "sed 's/^I!/┌ Debug:/; s/^i! */│ /'",           /* Julia's logger */
      "sed 's/^I!/[info]/; s/^i!/[info]/'",           /* one that keeps the indentation */
      "sed 's/  */ /g; s/^/> /'",                     /* pasted into a web page */
      "sed 's/.*/    \"&\\\\n\",/'",                   /* a notebook */
      "sed 's/.*/{\"log\":\"&\\\\n\",\"n\":1}/'",       /* a container's log */
      "sed 's/$/\\\\n/' | tr -d '\\n'"};
  for (size_t i = 0; i < G_N_ELEMENTS(frames); i++) {
    g_auto(ran) r = shell("cat %s | %s | " OPMATCH " import -", log, frames[i]);
    g_assert_cmpstr(r.out, ==, CASE "\nact.fwd x=2x3 fn=relu\n");
  }
}

TEST(what_a_case_lacks_of_a_cudnn_call_is_listed) {
  assert_imports(CUDNN(FORWARD), "", CASE "\n", "its alpha is not in the log", "its mode is not in the log");
  assert_imports(CUDNN(RECORD("cudnnTransformTensor", X("", "srcDesc") VALUE(IN, "isRagged", "true") X("", "destDesc"))),
                 "", "copy x=1x2x4x4 dtype=f16 layout=nhwc\n", "its beta is not in the log", "its ragged layout is not");
}

TEST(other_cudnn_calls_become_their_cases) {
  assert_imports(CUDNN(
      RECORD("cudnnPoolingBackward", GROUP("", "poolingDesc", "cudnnPoolingDescriptor_t")
             VALUE(IN, "mode", "CUDNN_POOLING_MAX (0)") VALUE(IN, "windowDimA", "[2,2]") VALUE(IN, "paddingA", "[0,0]")
             VALUE(IN, "strideA", "[2,2]") Y("", "srcDesc") Y("", "srcDiffDesc") X("", "destDesc") X("", "destDiffDesc"))
      RECORD("cudnnActivationForward", GROUP("", "activationDesc", "cudnnActivationDescriptor_t")
             VALUE(IN, "mode", "CUDNN_ACTIVATION_TANH (2)") VALUE("", "alpha", "2.000000")
             X("", "srcDesc") POINTER("srcData", "0x10") X("", "destDesc") POINTER("destData", "0x10"))
      RECORD("cudnnSoftmaxForward", VALUE("", "algorithm", "CUDNN_SOFTMAX_LOG (2)")
             VALUE("", "mode", "CUDNN_SOFTMAX_MODE_CHANNEL (1)") X("", "srcDesc") X("", "destDesc"))
      RECORD("cudnnBatchNormalizationForwardTrainingEx", VALUE("", "bnOps", "CUDNN_BATCHNORM_OPS_BN_ACTIVATION (1)")
             X("", "xDesc") X("", "yDesc") VALUE("", "exponentialAverageFactor", "0.2") VALUE("", "epsilon", "0.001"))
      RECORD("cudnnOpTensor", GROUP("", "opDesc", "cudnnOpTensorDescriptor_t") VALUE(IN, "op", "CUDNN_OP_TENSOR_ADD (0)")
             X("", "aDesc") VALUE("", "alpha2", "-1.000000") X("", "biasDesc") X("", "destDesc"))
      RECORD("cudnnConvolutionBackwardBias", X("", "srcDesc") TENSOR("", "destDesc", "[1,2,1,1]", "[2,1,2,2]"))
      RECORD("cudnnCTCLossInternal", TENSOR("", "probsDesc", "[9,2,5]", "[10,5,1]")
             VALUE("", "labelLengths", "[3,2]") VALUE("", "inputLengths", "[9,7]"))
      RECORD("cudnnRNNForward", VALUE("", "fwdMode", "0"))), "",
      "maxpool.bwd x=1x2x4x4 kernel=2 dtype=f16 layout=nhwc\n"
      "act.fwd x=1x2x4x4 fn=tanh inplace=1 dtype=f16 layout=nhwc\n"
      "softmax.fwd x=1x2x4x4 axis=1 log=1 dtype=f16 layout=nhwc\n"
      "batchnorm.fwd x=1x2x4x4 eps=0.001 momentum=0.2 dtype=f16 layout=nhwc\n"
      "binary a=1x2x4x4 b=1x2x4x4 fn=sub dtype=f16 layout=nhwc\n"
      "reduce x=1x2x4x4 fn=sum axes=2,3 dtype=f16 layout=nhwc\n"
      "ctc x=9x2x5 target_lengths=3,2 input_lengths=9,7 dtype=f16\n",
      "its alpha is not carried over", "its fused activation is not carried over",
      "left out 1 x cudnnRNNForward: opmatch has no such op");
}
/* clang-format on */

TEST(a_log_reads_the_same_however_it_was_saved) {
  g_auto(ran) r = shell(
      "(printf '\\357\\273\\277'; sed 's/$/\\r\\n\\r/' %s | head -c -4) | " OPMATCH " import - %s",
      CUDNN(RUN RELU "\n"), ONEDNN(RELU));
  g_assert_cmpstr(r.out, ==, CASE "\nact.fwd x=2x3 fn=relu count=2\n");
  assert_lacks(r.err, "left out");
}

TEST(what_is_cut_off_is_named_with_its_line) {
  assert_imports(
      ONEDNN(RELU "\n" V3
                  "eltwise,jit,forward_training," PLAIN("data", "ab") ",,alg:eltwise_relu,2x3"),
      "", "act.fwd x=2x3 fn=relu\n", ".onednn:2: left out 1 x line of oneDNN's: it is cut off");
  assert_imports(CUDNN("\nI! CuDNN (v8) function cudnnConvolutionForward() called:\n" CONVOLUTION),
                 "", "", ".cudnn:2: left out 1 x record of cuDNN's: it is cut off",
                 "nothing could be imported");
  for (int lost = 1; lost <= 8; lost++) {
    g_auto(ran) r =
        shell("head -c -%d %s | " OPMATCH " import -", lost, MODEL(17, "x:4; Relu x y"));
    assert_status(r, 2);
    assert_contains(r.err, "<stdin>:1: this starts as an ONNX model does, but is cut off");
  }
}

TEST(a_foreign_file_is_refused_with_its_cause) {
  assert_imports(write_text("a.csv", "w,h\n1,2\n"), ONEDNN(RELU), "",
                 "a.csv:1: this is no ONNX model, and no log");
  assert_imports(write_bytes("wide", "\xff\xfeo\0n\0", 6), "", "", "wide:1: this is UTF-16");
  assert_imports(write_text("packed", "\x1f\x8b\x08"), "", "", "packed:1: this is compressed");
  assert_imports(write_text("empty", ""), "", "", "empty:1: the file is empty");
  assert_imports(ONEDNN("onednn_verbose,info,oneDNN v3\n"), "", "", "since no op ran");
  assert_refused("import /dev/zero", "/dev/zero:1: this is no ONNX model");
  assert_refused("import .", ".: a folder");
  assert_refused("import absent.log", "absent.log: No such file");
}

TEST(remarks_and_lines_take_a_bounded_room) {
  g_auto(ran) r =
      shell("(seq 1000 | sed 's/.*/" V3 "op&,,,,,,,1/'; printf %%2000000s; echo; echo '" RELU
            "') | " OPMATCH " import -");
  g_assert_cmpstr(r.out, ==, "act.fwd x=2x3 fn=relu\n");
  assert_contains(r.err, "left out 801 x other ops: there are too many reasons to list");
}
