#include "compiler/codegen/conversion.h"

#include "compiler/codegen/batches.h"
#include "compiler/codegen/minifloat.h"
#include "runtime/text.h"

namespace kiln::compiler {
namespace {

using llvm::ArrayRef;
using llvm::isa;
using runtime::Architecture;

std::optional<Fp8> fp8_of(mlir::Type type) {
  if (isa<mlir::Float8E4M3FNType>(type)) return Fp8::e4m3;
  if (isa<mlir::Float8E5M2Type>(type)) return Fp8::e5m2;
  return std::nullopt;
}

/// "f32", "s64" or "u32".
std::string ptx_type(llvm::Type* type, bool is_unsigned) {
  return concat(type->isFloatingPointTy() ? "f" : is_unsigned ? "u" : "s", type->getScalarSizeInBits());
}

Register from_integer(Instructions& ptx, Register value, bool is_unsigned, llvm::Type* to) {
  return is_unsigned ? ptx.CreateUIToFP(value, to) : ptx.CreateSIToFP(value, to);
}

Register to_f32_rounded_to_odd(Instructions& ptx, Register value, bool is_unsigned) {
  const std::string from = ptx_type(value->getType(), is_unsigned);
  Register truncated = ptx.apply("cvt.rz.f32." + from, ptx.getFloatTy(), value);
  if (value->getType()->isDoubleTy()) {
    return made_odd(ptx, truncated, ptx.CreateFCmpONE(ptx.CreateFPExt(truncated, ptx.getDoubleTy()), value));
  }
  return made_odd(ptx, truncated,
                  ptx.CreateICmpNE(ptx.apply("cvt.rzi." + from + ".f32", value->getType(), truncated), value));
}

/// `value` is f32 or f64.
Register to_integer(Instructions& ptx, Register value, bool is_unsigned, unsigned bits) {
  llvm::Type* wide = ptx.getIntNTy(std::max(bits, 32U));
  Register result =
      ptx.apply(concat("cvt.rzi.", ptx_type(wide, is_unsigned), ".", ptx_type(value->getType(), false)), wide, value);
  if (bits == 64 || value->getType()->isDoubleTy()) {  // These turn NaN into the sign bit, and the others into 0.
    result = ptx.CreateSelect(ptx.CreateFCmpUNO(value, value), llvm::ConstantInt::get(wide, 0), result);
  }
  if (bits >= 32) return result;
  if (is_unsigned) {
    result = ptx.CreateBinaryIntrinsic(llvm::Intrinsic::umin, result, ptx.getInt32((1U << bits) - 1));
  } else {
    const uint32_t largest = (1U << (bits - 1)) - 1;
    result = ptx.CreateBinaryIntrinsic(llvm::Intrinsic::smin, result, ptx.getInt32(largest));
    result = ptx.CreateBinaryIntrinsic(llvm::Intrinsic::smax, result, ptx.getInt32(~largest));
  }
  return ptx.CreateTrunc(result, ptx.getIntNTy(bits));
}

/// Two f32 to a bf16x2.
Register bf16_pair_in_software(Instructions& ptx, ArrayRef<Register> two) {
  const Registers rounded = for_each_register(two, [&](Register value) {
    Register bits = ptx.CreateBitCast(value, ptx.getInt32Ty());
    // Adding 0x7FFF and the lowest bit that stays rounds to even. `dp2a` adds both halves of a word, without a shift.
    Register halves = ptx.compute("lop3.b32 $0, $1, 0x10000, 0x7FFF, 0xEA;", ptx.getInt32Ty(), bits);  // a & b | c
    Register sum = ptx.compute("dp2a.lo.u32.u32 $0, $1, 0x0101, $2;", ptx.getInt32Ty(), {halves, bits});
    return ptx.CreateSelect(ptx.CreateFCmpUNO(value, value), ptx.getInt32(0x7FFF'0000), sum);
  });
  return ptx.permute_bytes(rounded[0], rounded[1], 0x7632);
}

Registers narrowed(Instructions& ptx, const Conversion& conversion, ArrayRef<Register> values) {
  if (const std::optional<Fp8> format = fp8_of(conversion.to))
    return encode_fp8(ptx, *format, values, conversion.overflows);
  if (isa<mlir::Float8E8M0FNUType>(conversion.to)) {
    return for_each_register(values, [&](Register value) { return encode_e8m0(ptx, value, conversion.overflows); });
  }
  const bool is_bf16 = conversion.to.isBF16();
  return in_batches(values, 2, [&](ArrayRef<Register> two) {
    if (ptx.use(&Architecture::bf16)) {  // Which brought the packed form for f16 as well.
      return ptx.unpack(
          ptx.apply(is_bf16 ? "cvt.rn.bf16x2.f32" : "cvt.rn.f16x2.f32", ptx.getInt32Ty(), {two[1], two[0]}), 16);
    }
    if (is_bf16) return ptx.unpack(bf16_pair_in_software(ptx, two), 16);
    return for_each_register(two, [&](Register value) { return ptx.apply("cvt.rn.f16.f32", ptx.getInt16Ty(), value); });
  });
}

}  // namespace

llvm::Type* register_type(Instructions& ptx, mlir::Type element) {
  if (element.isF32()) return ptx.getFloatTy();
  if (element.isF64()) return ptx.getDoubleTy();
  return ptx.getIntNTy(element.getIntOrFloatBitWidth());
}

Register made_odd(Instructions& ptx, Register truncated, Register inexact) {
  Register bits =
      ptx.CreateOr(ptx.CreateBitCast(truncated, ptx.getInt32Ty()), ptx.CreateZExt(inexact, ptx.getInt32Ty()));
  return ptx.CreateBitCast(bits, ptx.getFloatTy());
}

Registers to_f32_for_narrowing(Instructions& ptx, mlir::Type from, bool is_unsigned, ArrayRef<Register> values) {
  if (const std::optional<Fp8> format = fp8_of(from)) {
    return to_f32_for_narrowing(ptx, mlir::Float16Type::get(from.getContext()), false,
                                decode_fp8(ptx, *format, values));
  }
  return for_each_register(values, [&](Register value) -> Register {
    if (from.isF32()) return value;
    if (from.isF16()) return ptx.apply("cvt.f32.f16", ptx.getFloatTy(), value);
    if (from.isBF16())
      return ptx.CreateBitCast(ptx.CreateShl(ptx.CreateZExt(value, ptx.getInt32Ty()), 16), ptx.getFloatTy());
    if (isa<mlir::Float8E8M0FNUType>(from)) return decode_e8m0(ptx, value);
    if (from.getIntOrFloatBitWidth() <= 16) return from_integer(ptx, value, is_unsigned, ptx.getFloatTy());
    return to_f32_rounded_to_odd(ptx, value, is_unsigned);
  });
}

Registers convert(Instructions& ptx, const Conversion& conversion, ArrayRef<Register> values) {
  const auto [from, to, is_unsigned, overflows] = conversion;
  if (from == to) return Registers(values);
  if (const std::optional<Fp8> format = fp8_of(from); format && to.isF16()) return decode_fp8(ptx, *format, values);
  if (isa<mlir::FloatType>(to) && to.getIntOrFloatBitWidth() < 32) {
    return narrowed(ptx, conversion, to_f32_for_narrowing(ptx, from, is_unsigned, values));
  }
  llvm::Type* type = register_type(ptx, to);
  if (from.isInteger()) {
    return for_each_register(values, [&](Register value) { return from_integer(ptx, value, is_unsigned, type); });
  }
  const Registers exact = from.isF64() ? Registers(values) : to_f32_for_narrowing(ptx, from, false, values);
  return for_each_register(exact, [&](Register value) {
    return to.isInteger() ? to_integer(ptx, value, is_unsigned, to.getIntOrFloatBitWidth())
                          : ptx.CreateFPCast(value, type);
  });
}

}  // namespace kiln::compiler
