// Plain C++: templates, virtual calls, lambdas and the containers that live in headers.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <iomanip>
#include <iostream>
#include <memory>
#include <numeric>
#include <vector>

namespace dsp {
template <typename T> __attribute__((noinline)) T energy(const std::vector<T> &signal) {
  T sum = 0;
  for (T sample : signal) sum += sample * sample;
  return sum;
}
}  // namespace dsp

struct Shape {
  virtual ~Shape() = default;
  virtual double area() const = 0;
};
struct Square : Shape {
  double side;
  explicit Square(double side) : side(side) {}
  double area() const override { return side * side; }
};

int main() {
  std::vector<int> signal(100);
  std::iota(signal.begin(), signal.end(), -30);
  signal.push_back(7);
  std::sort(signal.begin(), signal.end(), [](int a, int b) { return std::abs(a) > std::abs(b); });
  std::unique_ptr<Shape> shape = std::make_unique<Square>(signal[0]);
  int caught = 0;
  try {
    if (signal.size() > 3) throw 17;
  } catch (int code) {
    caught = code;
  }
  std::printf("%d %g %d\n", dsp::energy(signal), std::sqrt(shape->area()), caught);

  auto start = std::chrono::steady_clock::now();
  std::cout << "mean " << 1.0 / 3 << ' ' << 2.5f << ' ' << signal.size() << ' ' << -caught << std::endl;
  std::cout << std::setw(6) << caught << std::left << std::setfill('.') << std::setw(6) << "ab"
            << std::fixed << std::setprecision(2) << 1e3 << std::scientific << ' ' << 1e3 << std::hex
            << ' ' << -caught << ' ' << 255u << std::dec << std::showpos << std::internal
            << std::setw(5) << 7L << std::boolalpha << (std::chrono::steady_clock::now() >= start)
            << '\n' << std::flush;
}
