// Classes, templates, streams and exceptions, within what the simulated host has of libstdc++.
#include <algorithm>
#include <functional>
#include <iomanip>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

struct Noisy {
  const char *name;
  Noisy(const char *name) : name(name) { std::cout << "make " << name << '\n'; }
  ~Noisy() { std::cout << "drop " << name << std::endl; }
};
static Noisy global("global");

struct Shape {
  virtual ~Shape() {}
  virtual double area() const = 0;
  virtual std::pair<long, long> box() const { return {-1, -2}; }
};
struct Square : Shape {
  float side;
  Square(float side) : side(side) {}
  double area() const override { return side * side; }
  std::pair<long, long> box() const override { return {side, side + 1}; }
};
struct Disc : Shape {
  double area() const override { return 3.25; }
};

struct Overflow { int by; };

__attribute__((noinline)) long fail(int kind, long, long, long, long, long, long far, long further) {
  Noisy guard("guard");
  if (kind == 1) throw Overflow{int(far + further)};
  if (kind == 2) throw std::runtime_error("bad");
  if (kind == 3) throw 2.5;
  return far;
}

int main(int argc, char **) {
  static Noisy local("local");
  std::vector<std::unique_ptr<Shape>> shapes;
  for (int i = 0; i < 4; i++)
    shapes.emplace_back(i % 2 ? (Shape *)new Disc : new Square(i + argc + .5f));
  std::sort(shapes.begin(), shapes.end(), [](auto &a, auto &b) { return a->area() < b->area(); });
  double (Shape::*measure)() const = &Shape::area;
  for (auto &shape : shapes)
    std::cout << std::setw(6) << (*shape.*measure)() << ' ' << shape->box().second << ' '
              << !!dynamic_cast<Disc *>(shape.get()) << '\n';

  auto shared = std::make_shared<std::vector<int>>(5, -argc);
  std::function<int(int)> plus = [shared](int x) { return x + (*shared)[2]; };
  int *cells = new int[argc + 9]();
  std::cout << plus(cells[3]) << ' ' << shared.use_count() << ' ' << 1.5f * argc << '\n';
  delete[] cells;

  for (int kind = 0; kind < 4; kind++) try {
      Noisy inner("inner");
      std::cout << fail(kind * argc, kind, argc, 2, 3, 4, kind + 5, argc + 6) << '\n';
    } catch (const Overflow &overflow) {
      std::cout << "overflow " << overflow.by << '\n';
    } catch (const std::exception &error) {
      std::cout << "error " << error.what() << '\n';
    } catch (...) {
      std::cout << "other\n";
    }
}
