/* The extent of the heap's block behind a pointer, for checks on indices that come from memory.
   To know the blocks, these functions stand in for glibc's allocator, and call it. */
struct cgra_object { int64_t start, end; };
enum { CGRA_SMALLEST_OBJECT = 256, CGRA_UNKNOWN_START = 0x10000 };

void *cgra_tsearch(const void *, void **, int (*)(const void *, const void *)) __asm__("tsearch");
void *cgra_tfind(const void *, void **, int (*)(const void *, const void *)) __asm__("tfind");
void *cgra_tdelete(const void *, void **, int (*)(const void *, const void *)) __asm__("tdelete");
size_t cgra_usable_size(void *) __asm__("malloc_usable_size");
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);

static void *cgra_objects;
static bool cgra_objects_are_locked;

static void cgra_lock_objects(void) {
    while (__atomic_test_and_set(&cgra_objects_are_locked, __ATOMIC_ACQUIRE)) {}
}

static void cgra_unlock_objects(void) { __atomic_clear(&cgra_objects_are_locked, __ATOMIC_RELEASE); }

static int cgra_compare_objects(const void *left, const void *right) {
    const struct cgra_object *a = left, *b = right;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

/* The tree's own nodes are too small to be noted, so this does not call itself. */
static void *cgra_noted(void *start, size_t size) {
    if (!start || size < CGRA_SMALLEST_OBJECT) return start;
    struct cgra_object *object = __libc_malloc(sizeof *object);
    if (!object) return start;
    *object = (struct cgra_object){(int64_t)start, (int64_t)start + (int64_t)size};
    cgra_lock_objects();
    struct cgra_object **node = cgra_tsearch(object, &cgra_objects, cgra_compare_objects);
    if (!node || *node != object) __libc_free(object);
    cgra_unlock_objects();
    return start;
}

static struct cgra_object cgra_find_object(int64_t address, bool forgets) {
    struct cgra_object key = {address, address + 1}, found = {CGRA_UNKNOWN_START, INT64_MAX / 2};
    cgra_lock_objects();
    struct cgra_object **node = cgra_tfind(&key, &cgra_objects, cgra_compare_objects);
    struct cgra_object *object = node ? *node : 0;
    if (object) found = *object;
    if (object && forgets) cgra_tdelete(&key, &cgra_objects, cgra_compare_objects), __libc_free(object);
    cgra_unlock_objects();
    return found;
}

static void *cgra_forgotten(void *block) {
    if (cgra_usable_size(block) >= CGRA_SMALLEST_OBJECT) cgra_find_object((int64_t)block, true);
    return block;
}

static inline int64_t cgra_object_start(int64_t address) { return cgra_find_object(address, false).start; }
static inline int64_t cgra_object_end(int64_t address) { return cgra_find_object(address, false).end; }

static inline bool cgra_readable(int64_t address, int64_t size) {
    struct cgra_object object = cgra_find_object(address, false);
    return object.start != CGRA_UNKNOWN_START && address + size <= object.end;
}

#ifndef CGRA_OWN_ALLOCATOR
#define CGRA_STAND_IN(type, name, ...) \
    type cgra_##name(__VA_ARGS__) __asm__(#name); \
    type cgra_##name(__VA_ARGS__)
CGRA_STAND_IN(void *, malloc, size_t size) { return cgra_noted(__libc_malloc(size), size); }
CGRA_STAND_IN(void *, calloc, size_t count, size_t size) {
    return cgra_noted(__libc_calloc(count, size), count * size);
}
CGRA_STAND_IN(void *, realloc, void *block, size_t size) {
    return cgra_noted(__libc_realloc(cgra_forgotten(block), size), size);
}
CGRA_STAND_IN(void *, aligned_alloc, size_t alignment, size_t size) {
    return cgra_noted(__libc_memalign(alignment, size), size);
}
CGRA_STAND_IN(int, posix_memalign, void **result, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1)) return 22; /* EINVAL */
    void *block = cgra_aligned_alloc(alignment, size);
    return block ? (*result = block, 0) : 12; /* ENOMEM */
}
CGRA_STAND_IN(void, free, void *block) { __libc_free(cgra_forgotten(block)); }
#endif
