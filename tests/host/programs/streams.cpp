// C++ that needs the compiled part of its library.
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

__attribute__((noinline)) int kernel(const std::vector<int> &values, size_t index) {
  return values.at(index);
}

int main() {
  std::map<std::string, int> counts;
  for (std::string word; std::cin >> word;) counts[word]++;
  for (const auto &[word, count] : counts) std::cout << std::setw(5) << word << count << '\n';
  try {
    kernel({1, 2}, 2);
  } catch (const std::out_of_range &) {
    std::ostringstream text;
    text << std::fixed << std::setprecision(2) << 1.0 / 3;
    std::cout << text.str() << std::endl;
  }
  for (volatile int i = 0; i < 1000000; i = i + 1) continue;
}
