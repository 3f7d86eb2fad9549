/* An element-wise product whose count is a product of two fields of a structure passed by value. */
#include "../../workloads/workload.h"

typedef struct { int height, width; float *pixel; } Image;

KERNEL void kernel(Image a, Image b, Image product) {
  for (int i = 0; i < a.height * a.width; i++) product.pixel[i] = a.pixel[i] * b.pixel[i];
}

int main(void) {
  Image a = {150, 200, NEW(float, 30000)}, b = {150, 200, NEW(float, 30000)}, c = {150, 200, NEW(float, 30000)};
  FILL(a.pixel, 30000, rand_unit());
  FILL(b.pixel, 30000, rand_unit());
  kernel(a, b, c);
  PRINT_DIGEST(c.pixel, 30000);
}
