#include "dsl/traced_kernel.h"

#include <llvm/Support/FileSystem.h>

#include "compiler/pipeline.h"
#include "dsl/trace/stages.h"
#include "dsl/trace/weak_uses.h"

namespace kiln::dsl {
namespace {

detail::Binding bind(Site& site, const Specialization& call, size_t position) {
  const Argument& argument = call.arguments()[position];
  const detail::Parameter::Kind kind = call.definition().signature.parameters[position].kind;
  const auto add_parameter = [&](mlir::Type type) {
    return site.trace().kernel().getBody()->addArgument(type, site.trace().kernel().getLoc());
  };
  std::vector<View> views;
  for (const Tensor& tensor : argument.tensors()) {
    const compiler::ViewFacts facts = call.facts(position, views.size());
    const auto type = site.builder().getType<tile::ViewType>(site.element_type(tensor.dtype()), facts);
    views.push_back(site.view(add_parameter(type), tensor.dtype()));
  }
  if (kind == detail::Parameter::Kind::view) return views.front();
  if (kind == detail::Parameter::Kind::view_list) return views;
  if (kind != detail::Parameter::Kind::scalar) return argument.literal();
  const DType dtype = argument.literal().dtype();
  Value value = add_parameter(site.element_type(argument.is_f32() ? f32 : dtype));
  if (argument.is_f32()) value = site.create<tile::ConvertOp>(site.element_type(f64), value);
  site.trace().scalar_arguments[value] = position;
  return Scalar(site.tile({value, dtype, true}));
}

std::string save_reproducer(const std::string& text) {
  int descriptor = -1;
  llvm::SmallString<128> path;
  if (llvm::sys::fs::createTemporaryFile("kiln", "mlir", descriptor, path)) return "its IR could not be saved";
  llvm::raw_fd_ostream file(descriptor, true);
  file << text;
  file.close();
  file.clear_error();  // Or else a full disk would end the process.
  return "please report it with " + path.str().str();
}

}  // namespace

TracedKernel::TracedKernel(const Specialization& call)
    : trace_(std::make_unique<Trace>(call.definition(), call.options())) {
  const Trace::Activation activation(*trace_);
  Site site(call.definition().name, call.definition().where);
  std::vector<detail::Binding> bindings;
  bindings.reserve(call.arguments().size());
  for (size_t position = 0; position < call.arguments().size(); ++position)
    bindings.push_back(bind(site, call, position));
  call.definition().signature.body(bindings);
  if (!reports().empty()) call.reserve_words(runtime::report_parameter_count);
  trace_->check_is_whole();
  check_barriers_can_complete(*trace_);
  forget_weak_uses(*trace_);
  text_ = compiler::print(trace_->kernel(), true);
}

TracedKernel::~TracedKernel() = default;

const std::vector<FitRequirement>& TracedKernel::requirements() const { return trace_->requirements; }

const std::vector<runtime::ReportSite>& TracedKernel::reports() const { return trace_->reports; }
bool TracedKernel::uses_addresses() const { return trace_->uses_addresses; }

runtime::Binary TracedKernel::compile(Target target, std::vector<Stage>* stages) {
  try {
    return compiler::compile(trace_->kernel(), target, stages);
  } catch (const InternalError& error) {
    throw InternalError(concat(trace_->kernel().getTitle().str(), ": a fault in Kiln's compiler, for ", target, "; ",
                               save_reproducer(text_), "\n", error.what()));
  }
}

}  // namespace kiln::dsl
