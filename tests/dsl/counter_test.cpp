// Loop counters that pass zero or the end of their type, against the same loops on the host. Left to itself, ptxas
// gets some of these wrong or never ends them. The values show that only on a GPU, and the PTX its remedy anywhere.
#include <random>

#include "tests/support/tensors.h"

namespace kiln::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

enum class Relation { less, at_most, greater, at_least, unequal };
/// What is compared with the limit; `distance` compares the limit less the counter with the step.
enum class Tested { before_step, after_step, step_undone, plus_one, distance };
/// Whether the comparison ends the loop, or only decides what a turn does. After `most_turns`, a loop breaks off too;
/// but the first kind has no such test, and the second then ends the program.
enum class Use { sole_exit, exit_or_return, exit, branch, select };
/// Where the counter comes from. An outer loop gives two starts in turn, and the lanes have one each.
enum class Source { constant, argument, range, range_from_argument, outer_loop, lanes };

struct Loop {
  DType dtype;
  Relation relation;
  Tested tested;
  Use use;
  Source source;
  /// The assembler unrolls no loop that has another in it.
  bool has_inner_loop;
  int64_t start, step, limit;
  bool limit_is_argument = false;
  int64_t most_turns = 90;

  bool exits() const { return use <= Use::exit; }
  int64_t starts() const { return source == Source::outer_loop || source == Source::lanes ? 2 : 1; }
  bool is_range() const { return source == Source::range || source == Source::range_from_argument; }
};

std::ostream& operator<<(std::ostream& out, const Loop& loop) {
  return out << loop.dtype << " from " << loop.start << " by " << loop.step << " to " << loop.limit << " in "
             << loop.most_turns << " turns" << ", relation " << static_cast<int>(loop.relation) << ", tested "
             << static_cast<int>(loop.tested) << ", use " << static_cast<int>(loop.use) << ", source "
             << static_cast<int>(loop.source) << (loop.has_inner_loop ? ", with an inner loop" : "")
             << (loop.limit_is_argument ? ", limit given" : "");
}

/// For tiles and for numbers. `narrow` brings a number back into the counter's type.
template <class T>
auto holds(const Loop& loop, const T& counter, const T& step, const T& limit, const auto& narrow) {
  const T next = counter + step;
  const std::array<T, 5> tested = {counter, next, next - step, counter + 1, limit - counter};
  const auto& a = narrow(tested[static_cast<size_t>(loop.tested)]);
  const auto& b = narrow(loop.tested == Tested::distance ? step : limit);
  return std::array{a < b, a <= b, b < a, b <= a, a != b}[static_cast<size_t>(loop.relation)];
}

/// The turns, and the sum of the counter's values in them. Without an exit, only those in which the comparison held.
using Totals = std::vector<uint64_t>;

/// Empty if the loop needs its comparison to end it, and that does not.
std::optional<Totals> on_the_host(const Loop& loop) {
  const auto narrow = [&](uint64_t value) -> __int128 {
    const auto spare = 64 - 8 * size_of(loop.dtype);
    if (loop.dtype == i16 || loop.dtype == i32 || loop.dtype == i64)
      return static_cast<int64_t>(value << spare) >> spare;
    return value << spare >> spare;
  };
  Totals totals = {0, 0};
  for (int64_t offset = 0; offset < loop.starts(); ++offset) {
    uint64_t counter = static_cast<uint64_t>(loop.start) + offset;
    bool goes_on = true;
    for (int64_t turn = 0; turn < loop.most_turns && goes_on; ++turn, counter += loop.step) {
      const bool is_true = holds<uint64_t>(loop, counter, loop.step, loop.limit, narrow);
      if (is_true || loop.exits()) totals = {totals[0] + 1, totals[1] + static_cast<uint64_t>(narrow(counter))};
      goes_on = is_true || !loop.exits();
    }
    if (goes_on && loop.use < Use::exit) return std::nullopt;
  }
  return totals;
}

/// Adds to `count` and `sum`, which have the shape of `start`.
void trace_loop(const Loop& loop, const Tile& start, const Tile& limit, const View& busy, Tile& count, Tile& sum) {
  const auto constant = [&](int64_t value) { return full({}, value, i64).to(loop.dtype); };
  const auto turn = [&](const Tile& counter) {
    if (loop.has_inner_loop) {
      for (const Scalar at : range(busy.size(0))) busy.store({at}, count.sum());
    }
    const Tile is_true = holds(loop, counter, constant(loop.step), limit.to(loop.dtype), std::identity());
    const auto add = [&](const Tile& is_counted) {
      count += is_counted.to(i64);
      sum += where(is_counted, counter.to(i64), 0);
    };
    if (loop.use == Use::select) return add(is_true);
    const auto add_all = [&] { add(full({}, true, boolean)); };
    if (loop.use == Use::branch) return if_(is_true, add_all);
    add_all();
    break_if(!is_true);
  };
  if (loop.is_range()) {
    for (const Scalar counter :
         range(start, start + (loop.most_turns - 1) * loop.step + (loop.step > 0 ? 1 : -1), loop.step))
      turn(counter.to(loop.dtype));
    return;
  }
  // Counted in a float, the turns tell no compiler how far the counter gets.
  Tile counter = start.to(loop.dtype), turns = zeros({}, f32);
  while_([] { return full({}, true, boolean); },
         [&] {
           turns += 1;
           if (loop.use == Use::exit_or_return) return_if(turns > loop.most_turns);
           if (loop.use >= Use::exit) break_if(turns > loop.most_turns);
           const Tile before = counter;
           counter += constant(loop.step);
           turn(before);
         });
}

Kernel kernel_for(const Loop& loop) {
  return Kernel("count", [loop](View totals, View busy, Scalar given_start, Scalar given_limit) {
    const bool is_given = loop.source == Source::argument || loop.source == Source::range_from_argument;
    Tile start = full({}, is_given ? Operand(given_start) : loop.start, i64);
    const Tile limit = full({}, loop.limit_is_argument ? Operand(given_limit) : loop.limit, i64);
    if (loop.source == Source::lanes) start = start + arange(2);
    Tile count = zeros_like(start), sum = count;
    if (loop.source == Source::outer_loop) {
      for (const Scalar offset : range(2)) trace_loop(loop, start + offset, limit, busy, count, sum);
    } else {
      trace_loop(loop, start, limit, busy, count, sum);
    }
    totals.store({0}, count.sum());
    totals.store({1}, sum.sum());
  });
}

void expect_the_hosts_totals(const Loop& loop) {
  const Tensor totals = Tensor::zeros({2}, i64);
  kernel_for(loop).launch({.warps = 1}, totals, Tensor::zeros({3}, i64), loop.start, loop.limit);
  EXPECT_EQ(bits_of(totals), on_the_host(loop)) << loop;
}

std::string ptx_of(const Loop& loop) {
  const Tensor any = Tensor::empty({3}, i64, Device::meta());
  return kernel_for(loop)
      .compile({.target = Device::best().target(), .warps = 1}, any, any, loop.start, loop.limit)
      .ptx();
}

/// Its limit is close to zero or to the signed type's end, and its counter gets there.
Loop random_loop(std::mt19937_64& random) {
  const auto one_of = [&]<class T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  Loop loop = {one_of({i16, u16, i32, i32, u32, u32, i64, i64, u64, u64}),
               static_cast<Relation>(random() % 5),
               static_cast<Tested>(random() % 5),
               one_of({Use::sole_exit, Use::sole_exit, Use::exit_or_return, Use::exit, Use::branch, Use::select}),
               one_of({Source::constant, Source::constant, Source::argument, Source::argument, Source::range,
                       Source::range_from_argument, Source::outer_loop, Source::lanes}),
               random() % 2 == 0,
               0,
               one_of({1, 2, 3, 4, 7, 16, 64, -1, -2, -3, -16}),
               0,
               random() % 4 == 0,
               one_of({3, 8, 90, 90})};
  const uint64_t edge = random() % 2 << (8 * size_of(loop.dtype) - 1), limit = edge + random() % 17 - 8;
  const uint64_t turns = random() % loop.most_turns;
  loop.limit = static_cast<int64_t>(limit);
  loop.start = static_cast<int64_t>(limit - turns * loop.step + random() % 7 - 3);
  if (loop.source == Source::lanes) loop.use = Use::select;
  int64_t end = 0;
  if (loop.is_range() && __builtin_add_overflow(loop.start, loop.most_turns * loop.step, &end))
    loop.source = Source::constant;
  if (!on_the_host(loop)) loop.use = Use::exit;
  return loop;
}

class Counters : public testing::TestWithParam<int> {};

TEST_P(Counters, CompareAsOnTheHostAroundEveryEdge) {
  std::mt19937_64 random(GetParam());
  for (int left = Device::best().is_cuda() ? 400 : 10; left > 0; --left) expect_the_hosts_totals(random_loop(random));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Counters, testing::Range(0, 7));

TEST(Counter, OneThatPassesZeroOrWrapsHasAHiddenLimit) {
  const auto exits = [](DType dtype, Relation relation, Tested tested, int64_t start, int64_t step, int64_t limit) {
    return Loop{dtype, relation, tested, Use::exit_or_return, Source::constant, true, start, step, limit};
  };
  for (const Loop& loop : {exits(i32, Relation::less, Tested::after_step, -33, 2, 2),
                           exits(i64, Relation::at_most, Tested::after_step, -43, 1, 0),
                           exits(u32, Relation::at_least, Tested::before_step, -65, 1, 6),
                           exits(u32, Relation::at_most, Tested::after_step, -253, 64, 6),
                           exits(i32, Relation::at_most, Tested::before_step, INT32_MAX - 80, 3, INT32_MAX - 5)}) {
    expect_the_hosts_totals(loop);
    EXPECT_THAT(ptx_of(loop), HasSubstr("%nctaid.z")) << loop;
  }
}

TEST(Counter, ALoopThatItsCounterEndsIsNotUnrolled) {
  // The first two step away from their limits, and the others' limits would wrap if several steps were added to them.
  for (const Loop& loop :
       {Loop{u32, Relation::at_most, Tested::after_step, Use::sole_exit, Source::argument, false, 900, -64, 5},
        Loop{i64, Relation::less, Tested::after_step, Use::sole_exit, Source::constant, false, 140, -4, 4, true},
        Loop{u32, Relation::greater, Tested::after_step, Use::sole_exit, Source::argument, false, -1, -2, -6},
        Loop{u32, Relation::less, Tested::after_step, Use::sole_exit, Source::argument, false, 0, 2, 5}}) {
    expect_the_hosts_totals(loop);
    EXPECT_THAT(ptx_of(loop), HasSubstr("nounroll")) << loop;
  }
}

TEST(Counter, TheBanOnUnrollingStartsTheLoopWhateverEndsItsTurns) {
  const Kernel ending("ending", [](View out, Scalar start, int last) {
    Scalar counter = start.to(u32), turns = zeros({}, f32);
    while_([] { return full({}, true, boolean); },
           [&] {
             turns += 1;
             counter -= 64;
             break_if(counter > 5);
             if (last == 0) return_if(program_id(0) > 1000);
             if (last == 1) check(turns < 1000, "few turns");
             if (last == 2) if_(turns > 1000, [&] { out.store({0}, 0); });
             if (last != 3) return;
             for (const Scalar at : range(2)) out.store({at}, turns);
           });
    out.store({0}, turns);
  });
  const Tensor out = Tensor::zeros({1}, f32);
  for (const int last : {0, 1, 2, 3}) {
    ending.launch({}, out, 900, last);
    EXPECT_THAT(values_of(out), testing::ElementsAre(1));
    EXPECT_THAT(ending.compile({}, out, 900, last).ptx(), ContainsRegex(":\\s+\\.pragma \"nounroll\";")) << last;
  }
}

TEST(Counter, ARangeMayBeUnrolledUnlessAFewOfItsStepsWouldOverflow) {
  const Kernel count("count", [](View out, Scalar end, int64_t step) {
    Scalar turns = zeros({}, f32);
    for ([[maybe_unused]] const Scalar i : range(0, end, step)) turns += 1;
    out.store({0}, turns);
  });
  const Tensor out = Tensor::zeros({1}, f32);
  for (const int64_t step : {int64_t{1}, int64_t{64}, int64_t{3} << 60}) {
    count.launch({}, out, 2 * step + 1, step);
    EXPECT_THAT(values_of(out), testing::ElementsAre(3));
    EXPECT_EQ(count.compile({}, out, 2 * step + 1, step).ptx().find("nounroll") != std::string::npos, step > 64);
  }
}

TEST(Counter, OneThatStaysSmallKeepsItsConstantsSoThatTheyFoldWhenItIsUnrolled) {
  const Kernel fill("fill", [](View out) {
    const Scalar first = program_id(0) * 1000;
    for (const Scalar i : range(first, first + 1000, 128)) out.store({i}, 1);
    for (const Scalar i : range(7, -2, -1)) out.store({i}, where(i >= 4 || i % 4 < 2, i, 0));
    for (const Scalar i : range(4)) {
      for (const Scalar j : range(i, 4)) out.store({j}, i);
    }
  });
  EXPECT_THAT(fill.compile({}, Tensor::empty({128}, i64, Device::meta())).ptx(),
              testing::AllOf(Not(HasSubstr("%nctaid.z")), Not(HasSubstr("nounroll")),
                             ContainsRegex("setp\\.gt\\.s64[^;]*, 128;")));
  const Loop given = {i32, Relation::less, Tested::after_step, Use::exit, Source::argument, true, -33, 2, 2};
  EXPECT_THAT(ptx_of(given), Not(HasSubstr("%nctaid.z")));
}

}  // namespace
}  // namespace kiln::test
