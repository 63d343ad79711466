#include "kernels/nvfp4_weight.h"

#include "kernels/nvfp4_tiling.h"

namespace kiln::ops {
namespace {

bool is_transposed(const ArgumentChecks& check, const Tensor& packed, const Tensor& scale) {
  const bool as_given = packed.size(0) == scale.size(0), transposed = packed.size(1) == scale.size(0);
  if (!as_given && !transposed) {
    check.fail<ValueError>("scale needs a row for each row of packed, and they are ", scale, " and ", packed,
                           "; pass this weight's own scale, whole and not transposed");
  }
  return transposed && (!as_given || (packed.stride(0) == 1 && packed.stride(1) != 1));
}

}  // namespace

CheckedWeight CheckedWeight::of(const ArgumentChecks& check, const Tensor& packed, const Tensor& scale,
                                const Tensor& global_scale) {
  check.dtype("packed", packed.dtype(), {u8, e2m1x2});
  check.dtype("scale", scale.dtype(), {e4m3});
  check.dtype("global_scale", global_scale.dtype(), {f32});
  check.rank("packed", packed, 2);
  check.rank("scale", scale, 2);
  check.same_device(packed, {&scale, &global_scale});
  if (global_scale.numel() != 1) check.fail<ValueError>("global_scale must be one value, and is ", global_scale);
  const bool transposed = is_transposed(check, packed, scale);
  const Tensor codes = (transposed ? packed.transpose(0, 1) : packed).view(e2m1x2);
  const int64_t groups = cdiv(codes.size(1), group_size / 2);
  if (scale.size(1) < groups) {
    check.fail<ValueError>("rows of ", 2 * codes.size(1), " values need ", groups, " scales each, and scale is ", scale,
                           "; pass this weight's own scale, whole, with a column for each 16 values");
  }
  return {codes, scale.size(1) == groups ? scale : scale.slice(1, 0, groups), global_scale.as_strided({}, {}),
          transposed};
}

CheckedWeight CheckedWeight::example(const ArgumentChecks& check, const Shape& shape) {
  if (shape.size() != 2 || shape[1] % 2 != 0) {
    check.fail<ValueError>("the shape is rows by an even number of columns, and ", bracketed(shape), " is not");
  }
  const Device meta = Device::meta();
  return of(check, Tensor::empty({shape[0], shape[1] / 2}, u8, meta),
            Tensor::empty({shape[0], cdiv(shape[1], group_size)}, e4m3, meta), Tensor::empty({}, f32, meta));
}

}  // namespace kiln::ops
