#pragma STDC FP_CONTRACT OFF

void mandelbrot(int steps[][GLOBAL0], const float corner[2], float pitch) {
  for (int y = 0; y < GLOBAL1; y++)
    for (int x = 0; x < GLOBAL0; x++) {
      float cr = corner[0] + pitch * x, ci = corner[1] + pitch * y, zr = 0.0f, zi = 0.0f;
      int n = 0;
      while (n < LIMIT && zr * zr + zi * zi < 4.0f) {
        float next = zr * zr - zi * zi + cr;
        zi = 2.0f * zr * zi + ci;
        zr = next;
        n++;
      }
      steps[y][x] = n;
    }
}
