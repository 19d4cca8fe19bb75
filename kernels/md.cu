// Molecular dynamics of a rock-salt (NaCl) cube in vacuum: all pairs, velocity Verlet, constant energy.
// Every sum has a fixed order, so on one GPU model standard output is the same bit for bit in every
// run. Timing goes to standard error. Units are angstroms, femtoseconds, electronvolts and daltons.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>

#include "kernels/workload.h"

using namespace dscuda;

constexpr float kTimeStep = 2;
constexpr float kSpacing = 2.82f;
constexpr double kStartKelvin = 600;
constexpr double kBoltzmann = 8.617333e-5;
constexpr float kCoulomb = 14.399645f;
constexpr float kAccelerationUnit = 9.648533e-3f;  // Of 1 eV/angstrom on 1 dalton.
constexpr float kSoftness = 0.317f;

// An ion is a float4: its position, and its charge in w.
__host__ __device__ inline float mass_of(float4 ion) { return ion.w > 0 ? 22.98977f : 35.453f; }

// V(r) = coulomb / r + repulsion * exp((contact - r) / kSoftness) - dipole / r^6 - quadrupole / r^8
struct PairPotential {
  float coulomb, repulsion, contact, dipole, quadrupole;
};

// Tosi and Fumi's parameters for the Born-Mayer-Huggins form.
__host__ __device__ inline PairPotential potential_between(float charge, float other) {
  if (charge != other) return {-kCoulomb, 0.21096f, 2.755f, 6.9905f, 8.6757f};
  if (charge > 0) return {kCoulomb, 0.26370f, 2.340f, 1.0486f, 0.4993f};
  return {kCoulomb, 0.15822f, 3.170f, 72.401f, 145.43f};
}

// The same potential with its constants folded into those of the force.
struct PairForce {
  float coulomb, repulsion, dipole, quadrupole;

  __device__ explicit PairForce(PairPotential v)
      : coulomb(v.coulomb),
        repulsion(v.repulsion / kSoftness * expf(v.contact / kSoftness)),
        dipole(6 * v.dipole),
        quadrupole(8 * v.quadrupole) {}

  // -V'(r) / r, and zero for an ion with itself.
  __device__ float over_distance(float r2) const {
    const float inverse = r2 > 0 ? rsqrtf(r2) : 0, inverse2 = inverse * inverse,
                inverse4 = inverse2 * inverse2;
    const float overlap = __expf(r2 * inverse * (-1 / kSoftness));
    return (coulomb * inverse2 + repulsion * overlap) * inverse -
           (dipole + quadrupole * inverse2) * inverse4 * inverse4;
  }
};

// One thread for each of 32,768 ions would leave most of a large GPU idle. A block therefore serves
// only 32 ions, and its eight warps each take an eighth of every tile of partners.
constexpr int kIonsPerBlock = 32, kShares = 8, kTile = kIonsPerBlock * kShares;

__global__ void __launch_bounds__(kTile) compute_forces(const float4* ions, float3* forces, int count) {
  __shared__ float4 tile[kTile];
  __shared__ float3 partial[kShares][kIonsPerBlock];
  const int lane = threadIdx.x, share = threadIdx.y, slot = share * kIonsPerBlock + lane;
  const int i = blockIdx.x * kIonsPerBlock + lane;
  const float4 self = ions[min(i, count - 1)];
  const PairForce with_sodium(potential_between(self.w, 1)), with_chloride(potential_between(self.w, -1));

  float3 sum = {0, 0, 0};
  const auto add = [&](float4 other, const PairForce& pair) {
    const float dx = self.x - other.x, dy = self.y - other.y, dz = self.z - other.z;
    const float scale = pair.over_distance(dx * dx + dy * dy + dz * dz);
    sum = {sum.x + scale * dx, sum.y + scale * dy, sum.z + scale * dz};
  };
  for (int base = 0; base < count; base += kTile) {
    if (base + slot < count) tile[slot] = ions[base + slot];
    __syncthreads();
    const int end = min((share + 1) * kIonsPerBlock, count - base);
#pragma unroll 4
    for (int j = share * kIonsPerBlock; j < end; j += 2) {  // Even ions are sodium, odd ones chloride.
      add(tile[j], with_sodium);
      add(tile[j + 1], with_chloride);
    }
    __syncthreads();
  }

  partial[share][lane] = sum;
  __syncthreads();
  if (share != 0 || i >= count) return;
  for (int s = 1; s < kShares; ++s) {
    const float3 part = partial[s][lane];
    sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z};
  }
  forces[i] = sum;
}

__host__ __device__ inline float3 half_kicked(float3 velocity, float3 force, float4 ion) {
  const float scale = 0.5f * kTimeStep * kAccelerationUnit / mass_of(ion);
  return {velocity.x + scale * force.x, velocity.y + scale * force.y, velocity.z + scale * force.z};
}

__host__ __device__ inline float4 drifted(float4 ion, float3 velocity) {
  return {ion.x + kTimeStep * velocity.x, ion.y + kTimeStep * velocity.y, ion.z + kTimeStep * velocity.z,
          ion.w};
}

__global__ void kick_and_drift(float4* ions, float3* velocities, const float3* forces, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  velocities[i] = half_kicked(velocities[i], forces[i], ions[i]);
  ions[i] = drifted(ions[i], velocities[i]);
}

__global__ void kick(const float4* ions, float3* velocities, const float3* forces, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) velocities[i] = half_kicked(velocities[i], forces[i], ions[i]);
}

namespace {

struct State {
  std::vector<float4> ions;
  std::vector<float3> velocities, forces;
};

class Crystal {
 public:
  Crystal(const std::vector<float4>& ions, const std::vector<float3>& velocities)
      : count_(ions.size()), ions_(ions), velocities_(velocities), forces_(ions.size()) {
    update_forces();
  }

  void step() {
    const unsigned blocks = blocks_for(count_, kTile);
    kick_and_drift<<<blocks, kTile>>>(ions_.data(), velocities_.data(), forces_.data(), count_);
    update_forces();
    kick<<<blocks, kTile>>>(ions_.data(), velocities_.data(), forces_.data(), count_);
    CUDA_CHECK(cudaGetLastError());
  }

  void read_velocities(std::vector<float3>& into) const { velocities_.read_into(into); }
  State read() const { return {ions_.read(), velocities_.read(), forces_.read()}; }

 private:
  void update_forces() {
    compute_forces<<<blocks_for(count_, kIonsPerBlock), dim3(kIonsPerBlock, kShares)>>>(
        ions_.data(), forces_.data(), count_);
    CUDA_CHECK(cudaGetLastError());
  }

  int count_;
  DeviceArray<float4> ions_;
  DeviceArray<float3> velocities_, forces_;
};

std::vector<float4> rock_salt(int side) {
  std::vector<float4> ions;
  const auto place = [side](int index) { return kSpacing * (index - 0.5f * (side - 1)); };
  for (int z = 0; z < side; ++z)
    for (int y = 0; y < side; ++y)
      for (int x = 0; x < side; ++x)  // Swapping neighbours in every other row keeps sodium at even indices.
        ions.push_back({place(x ^ ((y + z) & 1)), place(y), place(z), x % 2 ? -1.0f : 1.0f});
  return ions;
}

double temperature(const std::vector<float4>& ions, const std::vector<float3>& velocities) {
  double sum = 0;
  for (std::size_t i = 0; i < ions.size(); ++i) {
    const float3 v = velocities[i];
    sum += mass_of(ions[i]) * (v.x * v.x + v.y * v.y + v.z * v.z);
  }
  return sum / kAccelerationUnit / (kBoltzmann * 3 * (ions.size() - 1));
}

// Near-Gaussian, with no net momentum and exactly the starting temperature.
std::vector<float3> thermal_velocities(const std::vector<float4>& ions, std::uint64_t seed) {
  std::vector<float3> velocities(ions.size());
  const auto axes = {&float3::x, &float3::y, &float3::z};
  for (const auto axis : axes) {
    double momentum = 0, mass = 0;
    for (std::size_t i = 0; i < ions.size(); ++i) {
      double normal = -6;
      for (int term = 0; term < 12; ++term) {
        seed = seed * 6364136223846793005 + 1442695040888963407;
        normal += (seed >> 11) * 0x1p-53;
      }
      velocities[i].*axis = normal / std::sqrt(mass_of(ions[i]));
      momentum += mass_of(ions[i]) * velocities[i].*axis;
      mass += mass_of(ions[i]);
    }
    for (float3& velocity : velocities) velocity.*axis -= momentum / mass;
  }
  const double scale = std::sqrt(kStartKelvin / temperature(ions, velocities));
  for (float3& velocity : velocities)
    for (const auto axis : axes) velocity.*axis *= scale;
  return velocities;
}

template <class A, class B>
void require_close(const char* what, std::size_t ion, A got, B expected, double tolerance) {
  if (std::hypot(double{got.x} - expected.x, double{got.y} - expected.y, double{got.z} - expected.z) <=
      tolerance)
    return;
  std::printf("FAIL the %s of ion %zu is (%g, %g, %g); the CPU has (%g, %g, %g)\n", what, ion, got.x, got.y,
              got.z, expected.x, expected.y, expected.z);
  std::exit(1);
}

// In double precision, straight from the potential, for about 64 ions of both kinds.
void check_forces(const State& state) {
  const std::size_t count = state.ions.size();
  for (std::size_t i = 0; i < count; i += count / 64 | 1) {
    const float4 self = state.ions[i];
    double3 force = {0, 0, 0};
    double magnitudes = 0;
    for (std::size_t j = 0; j < count; ++j) {
      if (j == i) continue;
      const float4 other = state.ions[j];
      const PairPotential v = potential_between(self.w, other.w);
      const double dx = self.x - other.x, dy = self.y - other.y, dz = self.z - other.z,
                   r = std::hypot(dx, dy, dz);
      const double push = v.coulomb / (r * r) +
                          v.repulsion / kSoftness * std::exp((v.contact - r) / kSoftness) -
                          6 * v.dipole / std::pow(r, 7) - 8 * v.quadrupole / std::pow(r, 9);
      force = {force.x + push * dx / r, force.y + push * dy / r, force.z + push * dz / r};
      magnitudes += std::abs(push);
    }
    require_close("force", i, state.forces[i], force, 1e-5 * magnitudes);
  }
}

void check_integration(const State& before, const State& after) {
  for (std::size_t i = 0; i < before.ions.size(); ++i) {
    const float4 ion = before.ions[i];
    const float3 midway = half_kicked(before.velocities[i], before.forces[i], ion);
    require_close("position", i, after.ions[i], drifted(ion, midway),
                  1e-6 * (1 + std::hypot(ion.x, ion.y, ion.z)));
    require_close("velocity", i, after.velocities[i], half_kicked(midway, after.forces[i], ion), 1e-7);
  }
}

// FNV-1a, so that standard output shows a change in any bit of any position.
unsigned long long fingerprint(const std::vector<float4>& ions) {
  unsigned long long hash = 14695981039346656037ull;
  const auto* bytes = reinterpret_cast<const unsigned char*>(ions.data());
  for (std::size_t i = 0; i < ions.size() * sizeof(float4); ++i) hash = (hash ^ bytes[i]) * 1099511628211;
  return hash;
}

}  // namespace

int main(int argc, char** argv) {
  int count = 216, steps = 20, seed = 1;
  parse_sizes(argc, argv,
              {{"IONS", "the cube of an even number, such as 512 or 32768", &count, 8, 1 << 21},
               {"STEPS", "steps of 2 fs", &steps, 1, 1000000000},
               {"SEED", "chooses the starting velocities", &seed, 0, 1000000000}});
  int side = 2;
  while (side * side * side < count) side += 2;
  if (side * side * side != count) {
    std::fprintf(
        stderr, "%s: IONS must be the cube of an even number, for a neutral crystal, not %d. Try %d or %d.\n",
        argv[0], count, (side - 2) * (side - 2) * (side - 2), side * side * side);
    return 2;
  }

  const std::vector<float4> ions = rock_salt(side);
  std::vector<float3> velocities = thermal_velocities(ions, seed);
  Crystal crystal(ions, velocities);

  // One untimed step, checked in full, also loads the kernels.
  const State start = crystal.read();
  check_forces(start);
  crystal.step();
  check_integration(start, crystal.read());

  const auto began = std::chrono::steady_clock::now();
  for (int step = 1; step <= steps; ++step) {
    crystal.step();
    crystal.read_velocities(velocities);
    std::printf("step %d temperature %.6f K\n", step, temperature(ions, velocities));
  }
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - began;

  const State end = crystal.read();
  check_forces(end);
  std::printf("PASS molecular dynamics of %d ions for %d steps, fingerprint %016llx\n", count, steps,
              fingerprint(end.ions));
  std::fflush(stdout);
  std::fprintf(stderr, "%.4f ms per step\n", elapsed.count() / steps);
}
