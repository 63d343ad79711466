#include "compiler/codegen/emit_user_code.h"

#include "compiler/analysis/warp_groups.h"
#include "compiler/codegen/conversion.h"
#include "compiler/codegen/device_function.h"
#include "compiler/codegen/nvptx.h"
#include "compiler/ir/tile_type.h"
#include "compiler/path_text.h"
#include "compiler/ptx_tokens.h"
#include "runtime/text.h"
#include "runtime/user_text.h"

namespace kiln::compiler {
namespace {

/// "gelu.cpp:14: inline_ptx".
std::string origin_of(Operation* op) {
  auto call = dyn_cast<tile::DeviceCallOp>(op);
  const std::string what = call ? call.getFunction().str() : "inline_ptx";
  const auto line = dyn_cast<mlir::FileLineColLoc>(op->getLoc());
  return line ? concat(line.getFilename().str(), ":", line.getLine(), ": ", what) : what;
}

std::string marked(std::string_view text, Operation* op) {
  return concat(runtime::user_text_begin, escape_path(origin_of(op)), "\n", text, "\n\t", runtime::user_text_end);
}

template <class Op>
UserCode code_of(Op op) {
  UserCode code;
  code.version = static_cast<runtime::PtxVersion>(op.getVersion());
  for (const std::string_view token : ptx_tokens(op.getText())) {
    const std::optional<size_t> operand = operand_number(token);
    code.statements += operand ? operand_register(*operand) : std::string(token == "$$" ? "$" : token);
  }
  return code;
}

/// Compiles the function and adds its declarations to the module, which remembers it for the kernel's other calls.
UserCode code_of(Instructions& ptx, tile::DeviceCallOp op) {
  const auto dtypes = llvm::map_to_vector(op.getDtypes(), [](int8_t number) { return static_cast<DType>(number); });
  const auto text = [&](llvm::StringRef string) { return llvm::MDString::get(ptx.getContext(), string); };
  llvm::MDTuple* key = llvm::MDTuple::get(
      ptx.getContext(),
      {text(op.getFunction()), text(op.getSource()), text(std::string(op.getDtypes().begin(), op.getDtypes().end()))});
  llvm::NamedMDNode* compiled = ptx.module().getOrInsertNamedMetadata("kiln.device_functions");
  for (const llvm::MDNode* earlier : compiled->operands()) {
    if (earlier->getOperand(0) == key) return {cast<llvm::MDString>(earlier->getOperand(1))->getString().str(), "", 0};
  }
  UserCode code = compile_device_function(op.getFunction(), op.getSource(), dtypes, ptx.target_name(), origin_of(op));
  compiled->addOperand(llvm::MDTuple::get(ptx.getContext(), {key, text(code.statements)}));
  if (!llvm::StringRef(code.declarations).trim().empty())
    ptx.module().appendModuleInlineAsm(marked(code.declarations, op));
  return code;
}

/// How some elements of one operand or result sit in the registers that the user's code sees.
struct Packing {
  llvm::Type* element;
  unsigned elements_per_word;
  unsigned word_bits;
  std::string declared_type;
};

class UserCodeEmitter {
 public:
  UserCodeEmitter(Thread& thread, Operation* op) : thread_(thread), ptx_(thread.ptx), op_(op) {
    if (op->getNumOperands() > 0) model_ = op->getOperand(0);
    if (auto call = dyn_cast<tile::DeviceCallOp>(op)) {
      code_ = code_of(ptx_, call);
    } else if (auto pure = dyn_cast<tile::InlinePtxOp>(op)) {
      code_ = code_of(pure);
      pack_ = pure.getPack();
    } else {
      code_ = code_of(cast<tile::PtxEffectOp>(op));
      has_effects_ = true;
    }
    declare_version_for_user_text(ptx_.module(), code_.version);
  }

  void emit() {
    const size_t count = model_ ? thread_[model_].size() : 1;
    SmallVector<Registers, 2> results(op_->getNumResults());
    // Nothing is known of the memory that it touches, so it waits for every access before it, and holds up all after.
    if (has_effects_) ptx_.barrier();
    for (size_t first = 0; first < count; first += pack_) run_on(first, count, results);
    if (has_effects_) ptx_.barrier();
    for (auto [result, elements] : llvm::zip_equal(op_->getResults(), results)) {
      elements.truncate(count);
      if (has_effects_ && copies() != 0 && !result.use_empty()) {
        for (Register& element : elements) element = from_owner(element);
      }
      thread_.define(result, elements);
    }
  }

 private:
  Packing packing_of(Value value) const {
    llvm::Type* element = register_type(ptx_, element_of(value));
    const unsigned bits = element->getScalarSizeInBits(), per_word = std::clamp(32 / bits, 1U, pack_);
    const bool is_call = isa<tile::DeviceCallOp>(op_);
    if (bits == 1 && !is_call) return {element, 1, 1, ".pred"};
    const unsigned word_bits = std::max(bits * per_word, is_call ? 32U : 16U);
    // With a float's own type, the assembler refuses integer arithmetic on it.
    return {element, per_word, word_bits, concat(element->isFloatingPointTy() && !is_call ? ".f" : ".b", word_bits)};
  }

  /// The bits of a thread's number that choose between copies of the same elements.
  uint32_t copies() const {
    if (model_ && is_tensor(model_)) return layout_of(model_).threads().ignored_inputs();
    return (1U << thread_bits_at(op_)) - 1;
  }

  /// Whether a register holds an element of the tile, and not padding.
  Register is_real(size_t number) {
    if (thread_.combines_elements != nullptr) return thread_.combines_elements;
    return model_ && is_tensor(model_) ? thread_.is_real(model_, static_cast<int>(number)) : ptx_.getTrue();
  }

  /// Padding holds anything, on which even a pure function might fault or never end.
  Register is_active(size_t number) {
    if (pack_ > 1) return ptx_.getTrue();
    if (!has_effects_ || copies() == 0) return is_real(number);
    return ptx_.CreateAnd(ptx_.CreateIsNull(ptx_.CreateAnd(ptx_.thread_id(), copies())), is_real(number));
  }

  /// Where a pack has no real element to take, it has a zero.
  Registers input_words(Value operand, size_t first, size_t count) {
    const Packing packing = packing_of(operand);
    Register nothing = llvm::Constant::getNullValue(packing.element);
    Registers elements(pack_, nothing);
    for (size_t number = first; number < std::min(first + pack_, count); ++number) {
      Register element = thread_[operand][number];
      elements[number - first] = pack_ == 1 ? element : ptx_.CreateSelect(is_real(number), element, nothing);
    }
    Registers words = packing.word_bits == 1 ? elements : to_words(ptx_, elements);
    for (Register& word : words) word = ptx_.CreateZExt(word, ptx_.getIntNTy(packing.word_bits));
    return words;
  }

  /// Appends to each result the elements for the registers from `first`.
  void run_on(size_t first, size_t count, llvm::MutableArrayRef<Registers> results) {
    SmallVector<Packing> words;
    const auto add_words = [&](Value value) {
      const Packing packing = packing_of(value);
      words.append(pack_ / packing.elements_per_word, packing);
    };
    llvm::for_each(op_->getResults(), add_words);
    const auto outputs =
        llvm::map_to_vector(words, [&](const Packing& word) -> llvm::Type* { return ptx_.getIntNTy(word.word_bits); });
    llvm::for_each(op_->getOperands(), add_words);
    Registers inputs;
    for (const Value operand : op_->getOperands()) inputs.append(input_words(operand, first, count));
    Register active = is_active(first);
    const bool is_guarded = active != ptx_.getTrue();
    if (is_guarded) inputs.push_back(active);

    Register all = ptx_.assembly(wrapped(words, outputs.size(), is_guarded), outputs, inputs, has_effects_);
    unsigned next = 0;
    for (Registers& elements : results) {
      for (const size_t end = elements.size() + pack_; elements.size() < end; ++next) {
        const Packing& packing = words[next];
        Register word = outputs.size() == 1 ? all : ptx_.CreateExtractValue(all, next);
        word =
            ptx_.CreateTrunc(word, ptx_.getIntNTy(packing.elements_per_word * packing.element->getScalarSizeInBits()));
        elements.append(packing.element->isIntegerTy(1) ? Registers{word} : from_words(ptx_, word, packing.element));
      }
    }
  }

  /// The code works on registers of its own, in a scope of its own. So it may overwrite an input, or write a result
  /// before it has read every input, and its names and labels clash neither with LLVM's nor with its other copies'.
  std::string wrapped(ArrayRef<Packing> words, size_t outputs, bool is_guarded) const {
    std::string before, after;
    for (const auto& [number, word] : llvm::enumerate(words)) {
      const std::string name = operand_register(number);
      const std::string move = word.word_bits == 1 ? "\tmov.pred " : concat("\tmov.b", word.word_bits, " ");
      before += concat("\t.reg ", word.declared_type, " ", name, ";\n");
      if (number >= outputs) before += concat(move, name, ", $", number, ";\n");
      if (number < outputs) after += concat(move, "$", number, ", ", name, ";\n");
    }
    std::string statements;
    for (const char c : marked(concat("\t{\n\t", code_.statements, "\n\t}"), op_))
      statements.append(c == '$' ? 2 : 1, c);
    if (is_guarded) statements = concat("@!$", words.size(), " bra $$L__inactive;\n\t", statements, "\n$$L__inactive:");
    return concat("{\n", before, "\t", statements, "\n", after, "\t}");
  }

  /// Of the threads that hold an element, only the first ran the code. It hands the result to the others.
  Register from_owner(Register element) {
    constexpr int slot_bytes = 8;
    constexpr unsigned shared_address_space = 3;
    llvm::GlobalVariable* slots = ptx_.module().getNamedGlobal("ptx_results");
    if (slots == nullptr) {
      auto* type = llvm::ArrayType::get(ptx_.getInt64Ty(), WarpGroups(op_->getParentOfType<tile::KernelOp>()).threads);
      slots = new llvm::GlobalVariable(ptx_.module(), type, false, llvm::GlobalValue::InternalLinkage,
                                       llvm::UndefValue::get(type), "ptx_results", nullptr,
                                       llvm::GlobalValue::NotThreadLocal, shared_address_space);
    }
    Register owner = ptx_.CreateAnd(ptx_.thread_id(), ~copies());
    Register in_block = ptx_.CreateAdd(owner, ptx_.getInt32(ptx_.group().first_thread));
    Register slot = ptx_.CreateAdd(ptx_.CreatePtrToInt(slots, ptx_.getInt32Ty()),
                                   ptx_.CreateMul(in_block, ptx_.getInt32(slot_bytes)));
    const Registers words = to_words(ptx_, element);
    ptx_.store(Space::shared, slot, 0, ptx_.CreateICmpEQ(owner, ptx_.thread_id()), words);
    ptx_.barrier();
    const Registers shared = ptx_.load(Space::shared, slot, 0, ptx_.getTrue(), words);
    ptx_.barrier();
    return from_words(ptx_, shared, element->getType())[0];
  }

  Thread& thread_;
  Instructions& ptx_;
  Operation* op_;
  /// An operand, which has the shape and the layout of them all. Without one, the results are scalars.
  Value model_;
  UserCode code_;
  unsigned pack_ = 1;
  bool has_effects_ = false;
};

}  // namespace

void emit_user_code(Thread& thread, Operation* op) { UserCodeEmitter(thread, op).emit(); }

}  // namespace kiln::compiler
