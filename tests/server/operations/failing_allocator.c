// For LD_PRELOAD. Makes allocations fail, as the file that FAILURES names directs. It stands
// between the server's malloc and glibc's, so it sees the allocations of every library in the
// process.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum Kind { kNothing, kMemory, kThreads };

// Of the allocations of one kind and at least `min_bytes`, the first `to_pass` succeed, and the
// next `to_fail` do not. If `library` is not empty, only those that it makes are counted.
struct Orders {
  _Atomic int64_t kind, min_bytes, to_pass, to_fail;
  char library[32];
};

static struct Orders* orders;
static _Thread_local bool is_deciding;

// The definition that this library hides.
#define REAL(name)                                    \
  ({                                                  \
    static __typeof__(name)* _Atomic real;            \
    if (real == NULL) real = dlsym(RTLD_NEXT, #name); \
    atomic_load(&real);                               \
  })

static void* Map(void* address, size_t bytes, int protection, int flags, int file, off_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return (void*)syscall(SYS_mmap, address, bytes, protection, flags, file, offset);
}

__attribute__((constructor)) static void Start(void) {
  void* frame = NULL;
  backtrace(&frame, 1);  // loads the unwinder, which allocates
  const int file = open(getenv("FAILURES"), O_RDWR);
  orders = Map(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
}

// The file that holds this code, which is "" for the program itself.
static const char* FileOf(void* code) {
  struct dl_find_object found;
  return _dl_find_object(code, &found) == 0 ? found.dlfo_link_map->l_name : "unknown";
}

static bool IsCalledBy(const char* library) {
  void* frames[8];
  bool found = false;
  is_deciding = true;
  for (int i = backtrace(frames, 8); i-- > 0;) found |= strstr(FileOf(frames[i]), library) != NULL;
  is_deciding = false;
  return found;
}

static bool Fails(enum Kind kind, size_t bytes) {
  if (orders == NULL || is_deciding || orders->kind != kind) return false;
  if ((int64_t)bytes < orders->min_bytes) return false;
  if (orders->library[0] != '\0' && !IsCalledBy(orders->library)) return false;
  if (orders->to_pass-- > 0 || orders->to_fail <= 0) return false;
  --orders->to_fail;
  errno = ENOMEM;
  return true;
}

void* __libc_malloc(size_t bytes) {
  return Fails(kMemory, bytes) ? NULL : REAL(__libc_malloc)(bytes);
}

void* __libc_calloc(size_t count, size_t size) {
  return Fails(kMemory, count * size) ? NULL : REAL(__libc_calloc)(count, size);
}

void* __libc_realloc(void* block, size_t bytes) {
  return Fails(kMemory, bytes) ? NULL : REAL(__libc_realloc)(block, bytes);
}

void* __libc_memalign(size_t alignment, size_t bytes) {
  return Fails(kMemory, bytes) ? NULL : REAL(__libc_memalign)(alignment, bytes);
}

// The server maps the memory of large tables itself.
void* mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset) {
  if (FileOf(__builtin_return_address(0))[0] == '\0' && Fails(kMemory, bytes)) return MAP_FAILED;
  return Map(address, bytes, protection, flags, file, offset);
}

// Only the server's own threads fail, which are std::threads.
int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                   void* argument) {
  if (strstr(FileOf(__builtin_return_address(0)), "libstdc++") && Fails(kThreads, 0)) return EAGAIN;
  return REAL(pthread_create)(thread, attributes, run, argument);
}
