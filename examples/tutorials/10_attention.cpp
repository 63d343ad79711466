// Tutorial 10: runs the kernel of 10_attention.h, and compares it with the formula.
#include "10_attention.h"

#include "compare.h"
using namespace kiln;

constexpr int heads = 2, length = 150, size = 32;

Tensor operand(int seed) {
  std::vector<float> values(heads * length * size);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>((i * i + i / 7) * seed % 31 + 1) / 16;
  return Tensor::from(values).reshape({heads, length, size}).to(f16);
}

std::vector<double> by_formula(const std::vector<double>& q, const std::vector<double>& k, const std::vector<double>& v,
                               bool causal) {
  std::vector<double> out(q.size());
  for (int row = 0; row < heads * length; ++row) {
    const int first = row / length * length;
    double total = 0;
    for (int key = first; key < (causal ? row + 1 : first + length); ++key) {
      double score = 0;
      for (int i = 0; i < size; ++i) score += q[row * size + i] * k[key * size + i];
      const double weight = std::exp(score / std::sqrt(size));
      total += weight;
      for (int i = 0; i < size; ++i) out[row * size + i] += weight * v[key * size + i];
    }
    for (int i = 0; i < size; ++i) out[row * size + i] /= total;
  }
  return out;
}

int main() try {
  Tensor q = operand(3), k = operand(5), v = operand(11), out = Tensor::empty(q.shape(), f16);
  for (const bool causal : {false, true}) {
    tutorial::attention(out, q, k, v, causal, causal ? 64 : 128, 64);
    // The weights and the result are each rounded to f16.
    compare(causal ? "causal" : "full", out,
            by_formula(q.to_vector<double>(), k.to_vector<double>(), v.to_vector<double>(), causal), 0x1p-10);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
