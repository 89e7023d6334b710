/* Writing small ONNX models from a line of text. */
#pragma once

/* Parts are parted by "; ", and are one of these:
 *
 *   x:Nx3x8x8      an f32 input, whose sizes may be symbols or "?"; x:10:4x4 gives ONNX's type 10
 *   w@4x3x3x3      f32 weights, whose data are in a file that does not exist; w@3:4x4 gives type 3
 *   s=0,-1         a list of int64; s=3:0,1 gives type 3
 *   y~2x3          the declared shape of a node's output
 *   Conv x,w y strides=2,2 group=2 alpha=0.5 auto_pad=VALID
 *                  a node, which is named for its outputs
 *
 * Returns the path of the file. */
const char *write_model(const char *name, int opset, const char *text);
