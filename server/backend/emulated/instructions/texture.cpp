// Texture and surface instructions, on objects.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "server/backend/emulated/instructions/instruction_set.h"
#include "server/backend/emulated/instructions/sampler.h"
#include "server/backend/emulated/machine/access.h"
#include "server/backend/emulated/machine/block.h"

namespace dscuda::server::emulated {
namespace {

// Where each input is in the op.
enum Input { kHandle, kPosition, kLayer = kPosition + 3, kLevelOrValue };

enum class Lookup : u8 { fetch, sample, cube, gather };
enum class OutOfRange : u8 { trap, clamp, zero };

// The op's immediate.
struct Form {
  u8 dimensions;
  Lookup lookup;
  OutOfRange out_of_range;
  u8 element;  // The channel to gather, or the element to store.
  u16 element_size;
  u16 elements;
};

template <class Visit>
void for_each_texture(Warp& warp, const Op& op, Mask active, Visit visit) {
  std::shared_ptr<const Texture> texture;
  u64 known = 0;
  for_each_lane(active, [&](unsigned lane) {
    const u64 handle = warp.lanes<u64>(op.in[kHandle])[lane];
    if (handle != known) texture = warp.block().resources().textures.objects.find(known = handle);
    if (!texture)
      warp.fault(CUDA_ERROR_ILLEGAL_ADDRESS, op, lane,
                 fmt::format("{:#x} is no texture or surface object", handle));
    visit(*texture, lane);
  });
}

void read_texture(Warp& warp, const Op& op, Mask active) {
  const auto form = std::bit_cast<Form>(op.immediate);
  for_each_texture(warp, op, active, [&](const Texture& texture, unsigned lane) {
    const auto word = [&](unsigned input) { return warp.lanes<s32>(op.in[input])[lane]; };
    const auto real = [&](unsigned input) { return std::bit_cast<float>(word(input)); };
    const auto copy = [&](void* bytes, u64 address, unsigned size) {
      std::memcpy(bytes,
                  texture.arrays.empty() ? translate(warp, op, lane, address, size, 1, Access::read)
                                         : host_pointer(address),
                  size);
    };
    const Sampler::Read read = std::cref(copy);
    const Sampler sampler(texture, read);
    const TexturePoint point{form.dimensions,
                             {real(kPosition), real(kPosition + 1), real(kPosition + 2)},
                             static_cast<u32>(word(kLayer)),
                             real(kLevelOrValue)};
    const Colour colour = form.lookup == Lookup::fetch
                              ? sampler.fetch({word(kPosition), word(kPosition + 1), word(kPosition + 2)},
                                              form.dimensions, point.layer)
                          : form.lookup == Lookup::sample ? sampler.sample(point)
                          : form.lookup == Lookup::cube   ? sampler.sample_cube(point)
                                                          : sampler.gather(point, form.element);
    for (unsigned c = 0; c < 4; ++c) warp.lanes<u32>(op.out[c])[lane] = colour[c];
  });
}

// Null if the access is out of range and is to be ignored. A surface's x counts bytes.
std::byte* surface_bytes(Warp& warp, const Op& op, unsigned lane, const Texture& surface) {
  const auto form = std::bit_cast<Form>(op.immediate);
  const auto word = [&](unsigned input) { return warp.lanes<s32>(op.in[input])[lane]; };
  const Texels& texels = surface.levels[0];
  const s64 size = form.element_size * form.elements;
  std::array<s64, 3> at{word(kPosition), word(kPosition + 1),
                        word(form.dimensions == 3 ? kPosition + 2 : kLayer)};
  const std::array<s64, 3> last{(static_cast<s64>(texels.row_pitch) / size - 1) * size,
                                static_cast<s64>(texels.height) - 1, static_cast<s64>(texels.depth) - 1};
  if (surface.arrays.empty())
    warp.fault(CUDA_ERROR_ILLEGAL_ADDRESS, op, lane, "a texture is used as a surface");
  if (at[0] % size != 0) warp.fault(CUDA_ERROR_MISALIGNED_ADDRESS, op, lane, "a misaligned surface access");
  for (unsigned axis = 0; axis < 3; ++axis) {
    if (at[axis] >= 0 && at[axis] <= last[axis]) continue;
    if (form.out_of_range == OutOfRange::zero) return nullptr;
    if (form.out_of_range == OutOfRange::trap || last[axis] < 0)
      warp.fault(CUDA_ERROR_ILLEGAL_ADDRESS, op, lane, "a surface access out of range");
    at[axis] = std::clamp<s64>(at[axis], 0, last[axis]);
  }
  return host_pointer(texels.row(at[1], at[2]) + at[0]);
}

std::byte* lane_bytes(Warp& warp, Ref ref, unsigned lane, unsigned size) {
  return warp.lanes<std::byte>(ref) + lane * std::max(size, 4U);
}

void read_surface(Warp& warp, const Op& op, Mask active) {
  const auto form = std::bit_cast<Form>(op.immediate);
  for_each_texture(warp, op, active, [&](const Texture& surface, unsigned lane) {
    const std::byte* bytes = surface_bytes(warp, op, lane, surface);
    for (unsigned k = 0; k < form.elements; ++k) {
      std::byte* out = lane_bytes(warp, op.out[k], lane, form.element_size);
      std::memset(out, 0, std::max<unsigned>(form.element_size, 4));
      if (bytes) std::memcpy(out, bytes + k * form.element_size, form.element_size);
    }
  });
}

void write_surface(Warp& warp, const Op& op, Mask active) {
  const auto form = std::bit_cast<Form>(op.immediate);
  for_each_texture(warp, op, active, [&](const Texture& surface, unsigned lane) {
    if (std::byte* bytes = surface_bytes(warp, op, lane, surface)) {
      std::memcpy(bytes + form.element * form.element_size,
                  lane_bytes(warp, op.in[kLevelOrValue], lane, form.element_size), form.element_size);
    }
  });
}

const ptx::Operand& element(const ptx::Operand& operand, std::size_t index) {
  if (operand.kind != ptx::Operand::Kind::vector && index == 0) return operand;
  if (index >= operand.items.size()) refuse("its operands");
  return operand.items[index];
}

// Reads "[object, {layer, x, y, z}]" as the geometry says.
decltype(Op::in) take_place(Decoder& d, const ptx::Operand& place, Type coordinate, Form& form) {
  const int geometry = d.take_one_of({"1d", "2d", "3d", "cube", "a1d", "a2d", "a3d", "acube"});
  if (geometry < 0 || place.kind != ptx::Operand::Kind::address || place.items.size() != 2)
    refuse("its geometry");
  const unsigned layered = geometry / 4;
  form.dimensions = std::min(geometry % 4 + 1, 3);
  if (geometry % 4 == 3) form.lookup = Lookup::cube;
  decltype(Op::in) in;
  in.fill(d.constant(0, Type::u32));
  in[kHandle] = d.read(place.items[0], Type::u64);
  if (layered) in[kLayer] = d.read(element(place.items[1], 0), Type::u32);
  for (unsigned axis = 0; axis < form.dimensions; ++axis)
    in[kPosition + axis] = d.read(element(place.items[1], layered + axis), coordinate);
  return in;
}

void emit_op(Decoder& d, Handler handler, const Form& form, const decltype(Op::in)& in,
             const decltype(Op::out)& out) {
  Op& op = d.emit(handler);
  op.in = in;
  op.out = out;
  op.immediate = std::bit_cast<s64>(form);
}

void texture(Decoder& d) {
  const Type result = d.take_type(), coordinate = d.take_type();
  const bool has_level = d.take("level");
  d.take("base");
  if (!d.take("v4") || size_of(result) != 4 || size_of(coordinate) != 4) refuse("its type");
  if (d.operand_count() != (has_level ? 3 : 2)) refuse("gradients, offsets and depth comparison");
  Form form{.lookup = coordinate == Type::f32 ? Lookup::sample : Lookup::fetch};
  auto in = take_place(d, d.operand(1), coordinate, form);
  if (d.opcode() == "tld4") {
    const int channel = d.take_one_of({"r", "g", "b", "a"});
    if (channel < 0 || form.dimensions != 2) refuse("its geometry");
    form.lookup = Lookup::gather;
    form.element = channel;
  }
  if (has_level && coordinate != Type::f32) refuse("a level with integer coordinates");
  if (has_level) in[kLevelOrValue] = d.read(2, Type::f32);
  decltype(Op::out) out;
  for (unsigned c = 0; c < 4; ++c) out[c] = d.write(element(d.operand(0), c), result);
  emit_op(d, read_texture, form, in, out);
}

void surface(Decoder& d) {
  const bool loads = d.opcode() == "suld";
  const Type type = d.take_type();
  if (!d.take("b") || !is_integer(type)) refuse("formatted access");
  d.take_one_of({"ca", "cg", "cs", "cv", "wb", "wt"});
  Form form{.out_of_range = static_cast<OutOfRange>(std::max(d.take_one_of({"trap", "clamp", "zero"}), 0)),
            .element_size = static_cast<u16>(size_of(type)),
            .elements = static_cast<u16>(d.take("v4")   ? 4
                                         : d.take("v2") ? 2
                                                        : 1)};
  auto in = take_place(d, d.operand(loads ? 1 : 0), Type::s32, form);
  decltype(Op::out) out{};
  for (; form.element < form.elements; ++form.element) {
    if (loads) {
      out[form.element] = d.write(element(d.operand(0), form.element), type);
    } else {
      in[kLevelOrValue] = d.read(element(d.operand(1), form.element), type);
      emit_op(d, write_surface, form, in, out);
    }
  }
  if (loads) emit_op(d, read_surface, form, in, out);
}

}  // namespace

Family texture_instructions() {
  return {{"tex", texture}, {"tld4", texture}, {"suld", surface}, {"sust", surface}};
}

}  // namespace dscuda::server::emulated
