#include "compiler/codegen/nvptx.h"

#include <kiln/error.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Transforms/IPO/AlwaysInliner.h>
#include <llvm/Transforms/IPO/GlobalDCE.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>

#include "compiler/codegen/protect_counters.h"
#include "runtime/user_text.h"

namespace kiln::compiler {
namespace {

constexpr const char* user_version_flag = "kiln.user_text_version";

llvm::Triple nvptx_triple() { return llvm::Triple("nvptx64-nvidia-cuda"); }

const llvm::Target& nvptx_target() {
  static const llvm::Target* const target = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    llvm::install_fatal_error_handler(
        [](void*, const char* reason, bool) { throw InternalError(std::string("LLVM: ") + reason); });
    std::string error;
    return llvm::TargetRegistry::lookupTarget(nvptx_triple(), error);
  }();
  return *target;
}

void throw_if_error(const llvm::DiagnosticInfo* diagnostic, void* /*context*/) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  std::string message = "LLVM: ";
  llvm::raw_string_ostream out(message);
  llvm::DiagnosticPrinterRawOStream printer(out);
  diagnostic->print(printer);
  throw InternalError(message);
}

/// Drops the lines that LLVM puts around every inline instruction, and the labels that only debug sections use, and
/// moves `no_unrolling` to its place. The user's text stays as it is.
std::string tidied(llvm::StringRef ptx) {
  std::string text;
  size_t block_start = 0;
  bool is_users = false;
  for (const llvm::StringRef line : llvm::split(ptx, '\n')) {
    const llvm::StringRef content = line.trim();
    const bool is_debug_label = content.starts_with("$L__tmp") || content.starts_with("$L__func_");
    if (content.starts_with(runtime::user_text_begin)) is_users = true;
    if (!is_users && content == no_unrolling) {
      text.insert(block_start, line.str() + '\n');
    } else if (is_users || (!content.empty() && !content.starts_with("//") && !is_debug_label)) {
      text.append(line).push_back('\n');
    }
    if (!is_users && content.starts_with("$L__BB")) block_start = text.size();
    if (content == llvm::StringRef(runtime::user_text_end)) is_users = false;
  }
  return text;
}

/// 0 without user text.
runtime::PtxVersion user_text_version(const llvm::Module& module) {
  const auto* flag = llvm::mdconst::extract_or_null<llvm::ConstantInt>(module.getModuleFlag(user_version_flag));
  return flag != nullptr ? static_cast<runtime::PtxVersion>(flag->getZExtValue()) : 0;
}

/// Two of the back end's passes look for sums to reuse, in a time that grows with the square of the integer additions,
/// and faster still with the computed addresses. So many are a tile's data, as in a scan, or come from it.
class WithoutSearchesForSums : public llvm::OptPassGate {
 public:
  static bool suits(const llvm::Module& module) {
    constexpr int64_t most_additions = 2048, most_addresses = 128;
    const auto adds = [](const llvm::Instruction& each) { return each.getOpcode() == llvm::Instruction::Add; };
    const auto computes_address = [](const llvm::Instruction& each) {
      const auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(&each);
      return address != nullptr && !address->hasAllConstantIndices();
    };
    return llvm::any_of(module, [&](const llvm::Function& function) {
      return llvm::count_if(llvm::instructions(function), adds) > most_additions ||
             llvm::count_if(llvm::instructions(function), computes_address) > most_addresses;
    });
  }

  bool isEnabled() const override { return true; }
  bool shouldRunPass(llvm::StringRef pass, llvm::StringRef /*function*/) const override {
    return pass != "slsr" && pass != "nary-reassociate";
  }
};

/// The back end's passes, with `protect_counters` after the last of them that changes a comparison's operands.
class BackEndPasses : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    const bool is_last = pass->getPassName() == "CodeGen Prepare";
    PassManager::add(pass);
    if (is_last) PassManager::add(new ProtectCounters);
    is_complete_ |= is_last;
  }
  bool is_complete() const { return is_complete_; }

 private:
  struct ProtectCounters : llvm::FunctionPass {
    ProtectCounters() : FunctionPass(id) {}
    bool runOnFunction(llvm::Function& function) override {
      protect_counters(function);
      return true;
    }
    static inline char id = 0;
  };

  bool is_complete_ = false;
};

}  // namespace

std::unique_ptr<llvm::Module> create_module(llvm::LLVMContext& context) {
  context.setDiagnosticHandlerCallBack(throw_if_error);
  auto module = std::make_unique<llvm::Module>("kiln", context);
  module->setTargetTriple(nvptx_triple());
  module->setDataLayout(nvptx_triple().computeDataLayout());
  return module;
}

void declare_version_for_user_text(llvm::Module& module, runtime::PtxVersion version) {
  module.setModuleFlag(llvm::Module::Max, user_version_flag, std::max(version, user_text_version(module)));
}

Nvptx::Nvptx(const runtime::Architecture& architecture, runtime::PtxVersion version) {
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;  // Prints `.rn`, which also forbids the assembler to fuse.
  machine_.reset(nvptx_target().createTargetMachine(nvptx_triple(), architecture.name, "+ptx" + std::to_string(version),
                                                    options, std::nullopt, std::nullopt, llvm::CodeGenOptLevel::Less));
}

void Nvptx::optimise(llvm::Module& module) const {
  std::string problems;
  llvm::raw_string_ostream out(problems);
  if (llvm::verifyModule(module, &out)) throw InternalError("invalid LLVM IR: " + problems);

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine_.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);

  // The code is already unrolled and vectorised, and the assembler optimises again, so cleaning up is all that pays.
  llvm::FunctionPassManager clean_up;
  clean_up.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  clean_up.addPass(llvm::EarlyCSEPass());
  clean_up.addPass(llvm::InstCombinePass());
  clean_up.addPass(llvm::SimplifyCFGPass());
  clean_up.addPass(llvm::EarlyCSEPass());
  llvm::ModulePassManager passes;
  passes.addPass(llvm::AlwaysInlinerPass());
  passes.addPass(llvm::createModuleToFunctionPassAdaptor(std::move(clean_up)));
  passes.addPass(llvm::GlobalDCEPass());
  passes.run(module, modules);
}

std::string Nvptx::print(llvm::Module& module) const {
  llvm::SmallString<0> ptx;
  llvm::raw_svector_ostream out(ptx);
  BackEndPasses passes;
  if (machine_->addPassesToEmitFile(passes, out, nullptr, llvm::CodeGenFileType::AssemblyFile) || !passes.is_complete())
    throw InternalError("LLVM cannot print PTX");
  static WithoutSearchesForSums gate;
  if (WithoutSearchesForSums::suits(module)) module.getContext().setOptPassGate(gate);
  passes.run(module);
  const runtime::PtxVersion version = std::max(runtime::declared_version(ptx.str()), user_text_version(module));
  return runtime::with_declared_version(tidied(ptx), version);
}

}  // namespace kiln::compiler
