#include "dsl/trace/site.h"

#include "dsl/trace/operands.h"
#include "dsl/trace/stack_guard.h"

namespace kiln::dsl {

Trace& Site::current_trace(std::string_view operation, const Location& where) {
  if (Trace* trace = Trace::current()) return *trace;
  throw ValueError(
      concat(prefix(where), operation, ": tiles exist only inside a kernel's body, on the thread that runs it"));
}

Site::Site(std::string_view operation, const Location& where)
    : trace_(current_trace(operation, where)),
      operation_(trace_.caller ? trace_.caller->operation : operation),
      where_(trace_.caller ? trace_.caller->where : where),
      location_(trace_.location(where_)),
      reads_for_caller_(trace_.caller && trace_.caller->operands.empty()) {
  trace_.check_is_whole();
  if (trace_.operations() > compiler::max_traced_operations) {
    fail<ValueError>("the kernel has passed the limit of ", compiler::max_traced_operations,
                     " operations. A C++ loop is unrolled as it is traced; use range() for a run-time one");
  }
  // Asking for the main thread's stack reads a file, so that is done once.
  static thread_local const StackGuard stack;
  if (stack.is_nearly_full())
    fail<ValueError>("the thread's stack is nearly full. A C++ recursion is unrolled as it is traced, and must end");
  if (trace_.thread_operations() > compiler::max_thread_operations) {
    fail<ValueError>("the kernel has passed the limit of ", compiler::max_thread_operations,
                     " operations on elements in one thread; use smaller tiles, more warps or less unrolling");
  }
}

std::string Site::worded(const std::string& problem) const {
  const ArrayRef<Traced> operands = trace_.caller ? trace_.caller->operands : operands_;
  const auto is_named = [&](const Traced& operand) { return problem.find(concat(operand)) != std::string::npos; };
  return concat(prefix(where_), operation_, ": ", problem,
                llvm::all_of(operands, is_named) ? "" : concat(" (it was given ", listed(operands), ")"));
}

OnBehalf::OnBehalf(std::string_view operation, const Location& where)
    : trace_(Site(operation, where).trace()), is_outermost_(!trace_.caller) {
  if (is_outermost_) trace_.caller = {operation, where, {}};
}

OnBehalf::~OnBehalf() {
  if (is_outermost_) trace_.caller.reset();
}

Traced Site::read(const Tile& tile) const {
  if (tile.trace_ != 0 && tile.trace_ != trace_.id()) {
    fail<ValueError>("a tile has escaped from another kernel, or from another variant of this one; compute it here");
  }
  if (tile.trace_ == 0 || !trace_.variables[tile.variable_].value)
    fail<ValueError>("a tile is used before it is given a value on every path");
  const Traced& value = trace_.variables[tile.variable_];
  if (value.rank() > 0) (reads_for_caller_ ? trace_.caller->operands : operands_).push_back(value);
  return value;
}

Traced Site::read(const Operand& operand) const {
  return operand.tile_ != nullptr ? read(*operand.tile_) : constant(operand.literal_);
}

Value Site::read(const View& view) const {
  if (view.trace_ != trace_.id())
    fail<ValueError>("a view has escaped from another kernel; pass its tensor to this one");
  return trace_.kernel().getBody()->getArgument(view.parameter_);
}

Tile Site::tile(const Traced& value) const {
  Tile result;
  trace_.variables[result.variable_] = value;
  return result;
}

View Site::view(mlir::BlockArgument parameter, DType dtype) const {
  return {trace_.id(), parameter.getArgNumber(), dtype,
          llvm::cast<tile::ViewType>(parameter.getType()).getFacts().rank};
}

mlir::Type Site::element_type(DType dtype) const {
  switch (dtype) {
    case boolean: return builder().getI1Type();
    case f16: return builder().getF16Type();
    case bf16: return builder().getBF16Type();
    case f32: return builder().getF32Type();
    case f64: return builder().getF64Type();
    case e4m3: return builder().getType<mlir::Float8E4M3FNType>();
    case e5m2: return builder().getType<mlir::Float8E5M2Type>();
    case e8m0: return builder().getType<mlir::Float8E8M0FNUType>();
    default: break;
  }
  if (!llvm::is_contained(all_dtypes, dtype)) fail<TypeError>("DType(", static_cast<int>(dtype), ") is not a dtype");
  return builder().getIntegerType(8 * size_of(dtype));
}

mlir::Type Site::tile_type(ArrayRef<int64_t> shape, DType dtype) const {
  if (shape.size() > max_rank)
    fail<ValueError>("a tile has at most ", max_rank, " axes, and ", bracketed(shape), " has more");
  if (llvm::any_of(shape, [](int64_t size) { return size < 1; })) {
    fail<ValueError>("a tile's sizes must be positive, and these are ", bracketed(shape));
  }
  const int64_t warps = trace_.warps, limit = compiler::max_elements_per_thread * compiler::warp_size * warps;
  if (compiler::TileIndex(shape).bits() > std::countr_zero(static_cast<uint64_t>(limit))) {
    fail<ValueError>("a tile of ", bracketed(shape), " is too large: with each size rounded up to a power of two, ",
                     warps, " warps hold at most ", limit, " elements; use a smaller tile or more warps");
  }
  return compiler::tile_type(shape, element_type(dtype));
}

int Site::axis(int axis, int rank) const {
  if (axis < -rank || axis >= rank)
    fail<ValueError>("there is no axis ", axis, rank == 0 ? " in a scalar" : concat(" among ", rank));
  return axis < 0 ? axis + rank : axis;
}

Traced Site::constant(Literal literal) const {
  const mlir::Type type = element_type(literal.dtype());
  const llvm::APInt bits(type.getIntOrFloatBitWidth(), literal.bits());
  const auto attribute =
      literal.dtype() == f64
          ? mlir::TypedAttr(builder().getFloatAttr(type, llvm::APFloat(llvm::APFloat::IEEEdouble(), bits)))
          : builder().getIntegerAttr(type, bits);
  return {create<arith::ConstantOp>(attribute), literal.dtype(), true};
}

std::optional<Literal> Site::literal(const Traced& value) {
  auto constant = value.value.getDefiningOp<arith::ConstantOp>();
  if (!value.weak || !constant) return std::nullopt;
  if (value.dtype == f64) return llvm::cast<mlir::FloatAttr>(constant.getValue()).getValueAsDouble();
  const llvm::APInt bits = llvm::cast<mlir::IntegerAttr>(constant.getValue()).getValue();
  if (value.dtype == boolean) return !bits.isZero();
  return value.dtype == i64 ? Literal(bits.getSExtValue()) : Literal(bits.getZExtValue());
}

}  // namespace kiln::dsl
