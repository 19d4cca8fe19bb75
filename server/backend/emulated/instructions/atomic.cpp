// atom and red.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#include "server/backend/emulated/instructions/lanewise.h"
#include "server/backend/emulated/instructions/small_float.h"
#include "server/backend/emulated/machine/access.h"

namespace dscuda::server::emulated {
namespace {

// Update maps the old value and operands b and c to the new one.
template <class T, class Update>
void update_atomically(Warp& warp, const Op& op, Mask active) {
  Pointers pointers;
  resolve(warp, op, active, sizeof(T), Access::write, pointers);
  bool idle = false;
  for_each_lane(active, [&](unsigned lane) {
    const auto b = static_cast<T>(warp.lanes<Lane<T>>(op.in[1])[lane]);
    const auto c = static_cast<T>(warp.lanes<Lane<T>>(op.in[2])[lane]);
    std::atomic_ref<T> cell(*reinterpret_cast<T*>(pointers[lane]));
    T old = cell.load(), next = Update()(old, b, c);
    while (next != old && !cell.compare_exchange_weak(old, next)) next = Update()(old, b, c);
    idle |= next == old;
    warp.lanes<Lane<T>>(op.out[0])[lane] = old;
  });
  idle ? warp.note_poll() : warp.note_update();
}

template <class T, class Update>
Handler atomically(Update) {
  return update_atomically<T, Update>;
}

enum class Operation {
  add,
  min,
  max,
  conjunction,
  disjunction,
  exclusive_or,
  increment,
  decrement,
  exchange,
  compare
};

Handler integer_update(Operation operation, Type type) {
  if (operation == Operation::min || operation == Operation::max) {
    return with_integer(type, [&]<class T>(T) {
      return operation == Operation::min ? atomically<T>([](T a, T b, T) { return std::min(a, b); })
                                         : atomically<T>([](T a, T b, T) { return std::max(a, b); });
    });
  }
  const auto make = [&]<class T>(T) {
    // clang-format off
    switch (operation) {
      case Operation::add: return atomically<T>([](T a, T b, T) -> T { return a + b; });
      case Operation::conjunction: return atomically<T>([](T a, T b, T) -> T { return a & b; });
      case Operation::disjunction: return atomically<T>([](T a, T b, T) -> T { return a | b; });
      case Operation::exclusive_or: return atomically<T>([](T a, T b, T) -> T { return a ^ b; });
      case Operation::increment: return atomically<T>([](T a, T b, T) -> T { return a >= b ? 0 : a + 1; });
      case Operation::decrement: return atomically<T>([](T a, T b, T) -> T { return a == 0 || a > b ? b : a - 1; });
      case Operation::exchange: return atomically<T>([](T, T b, T) { return b; });
      default: return atomically<T>([](T a, T b, T c) { return a == b ? c : a; });
    }
    // clang-format on
  };
  if (!is_integer(type) || size_of(type) == 1) refuse("its type");
  return size_of(type) == 2 ? make(u16{}) : with_word(type, make);
}

float flushed(float a) {
  return std::fabs(a) < std::numeric_limits<float>::min() ? std::copysign(0.0F, a) : a;
}

template <class T>
T add_halves(T a, T b, T type) {
  const SmallFloat format = SmallFloat::of(static_cast<Type>(type));
  T sums = 0;
  for (unsigned shift = 0; shift < 8 * sizeof(T); shift += 16) {
    sums |= format.encode(sum_rounded_to_odd(format.decode(a >> shift), format.decode(b >> shift))) << shift;
  }
  return sums;
}

// Operand c is the type.
Handler float_addition(Type type, bool in_shared_memory) {
  using std::bit_cast;
  if (type == Type::f64) {
    return atomically<u64>(
        [](u64 a, u64 b, u64) { return bit_cast<u64>(bit_cast<double>(a) + bit_cast<double>(b)); });
  }
  if (type == Type::f32 && in_shared_memory) {
    return atomically<u32>(
        [](u32 a, u32 b, u32) { return bit_cast<u32>(canonical(bit_cast<float>(a) + bit_cast<float>(b))); });
  }
  if (type == Type::f32) {
    return atomically<u32>([](u32 a, u32 b, u32) {
      return bit_cast<u32>(canonical(flushed(flushed(bit_cast<float>(a)) + flushed(bit_cast<float>(b)))));
    });
  }
  if (size_of(type) == 2) return atomically<u16>([](u16 a, u16 b, u16 c) { return add_halves(a, b, c); });
  return atomically<u32>([](u32 a, u32 b, u32 c) { return add_halves(a, b, c); });
}

void atomic(Decoder& d) {
  const int choice = d.take_one_of({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"});
  if (choice < 0) refuse("its operation");
  const auto operation = static_cast<Operation>(choice);
  const Type type = d.take_type();
  const std::size_t first = d.opcode() == "atom" ? 1 : 0, count = d.take("v4") ? 4 : d.take("v2") ? 2 : 1;
  Decoder::Address address = d.address(d.operand(first), d.take_space());
  take_memory_order(d);
  d.take("noftz");
  d.ignore_prefixed("L2::");
  const Handler handler = operation == Operation::add && (is_float(type) || is_half(type))
                              ? float_addition(type, address.space == Space::shared)
                              : integer_update(operation, type);
  const Ref c =
      operation == Operation::compare ? d.read(first + 2, type) : d.constant(static_cast<u64>(type), type);
  const auto element = [&](std::size_t index, std::size_t k) -> const ptx::Operand& {
    if (count > 1 && d.operand(index).items.size() != count) refuse("its operands");
    return count > 1 ? d.operand(index).items[k] : d.operand(index);
  };
  for (std::size_t k = 0; k < count; ++k, address.offset += size_of(type)) {
    const Ref b = d.read(element(first + 1, k), type),
              out = first ? d.write(element(0, k), type) : d.temporary();
    Op& op = d.emit_access(handler, address);
    op.in = {address.base, b, c};
    op.out[0] = out;
  }
}

}  // namespace

Family atomic_instructions() { return {{"atom", atomic}, {"red", atomic}}; }

}  // namespace dscuda::server::emulated
