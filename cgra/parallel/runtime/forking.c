#ifdef _OPENMP
/* A forked child has none of OpenMP's threads, and would wait for them for ever. */
void cgra_set_threads(int) __asm__("omp_set_num_threads");
int cgra_at_fork(void (*)(void), void (*)(void), void (*)(void)) __asm__("pthread_atfork");
static void cgra_go_on_alone(void) { cgra_set_threads(1); }
__attribute__((constructor)) static void cgra_expect_forks(void) {
    cgra_at_fork(0, 0, cgra_go_on_alone);
}
#endif
