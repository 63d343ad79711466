// The tutorial's attention kernel, offered to Python to be timed.
#include <kiln/python.h>

#include "examples/tutorials/10_attention.h"

using namespace kiln;

void kiln_python_module(python::Module& module) {
  module.def("attention",
             [](const Stream& stream, const Tensor& out, const Tensor& q, const Tensor& k, const Tensor& v, bool causal,
                int bm, int bn) { tutorial::attention(out, q, k, v, causal, bm, bn, stream); });
}
