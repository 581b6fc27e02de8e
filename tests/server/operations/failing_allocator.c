// For LD_PRELOAD. Makes the server's allocations fail, as the file that FAILURES names directs.
// Libraries' own calls of malloc are left alone, but for GMP's: the server cannot save those.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum Kind { kNothing, kMemory, kThreads, kGmp };

// Of the allocations of one kind and at least `min_bytes`, the first `to_pass` succeed, and the
// next `to_fail` do not.
struct Orders {
  _Atomic int64_t kind, min_bytes, to_pass, to_fail;
};

static struct Orders* orders;
static _Thread_local bool is_deciding;

void* __libc_malloc(size_t bytes);
void* __libc_realloc(void* block, size_t bytes);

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

static bool IsIn(const void* code, const char* file) {
  Dl_info info;
  return dladdr(code, &info) != 0 && strstr(info.dli_fname, file) != NULL;
}

static bool IsForGmp(void) {
  void* frames[8];
  bool found = false;
  for (int i = backtrace(frames, 8); i-- > 0;) found |= IsIn(frames[i], "libgmp");
  return found;
}

static bool Fails(bool is_thread, size_t bytes, const void* caller) {
  if (orders == NULL || is_deciding) return false;
  const int64_t kind = orders->kind;
  if (kind == kNothing || is_thread != (kind == kThreads) || (int64_t)bytes < orders->min_bytes) {
    return false;
  }
  is_deciding = true;
  const bool counts =
      kind == kGmp ? IsForGmp() : IsIn(caller, "gpuagg-server") || IsIn(caller, "libstdc++");
  is_deciding = false;
  if (!counts || orders->to_pass-- > 0 || orders->to_fail <= 0) return false;
  --orders->to_fail;
  errno = ENOMEM;
  return true;
}

void* malloc(size_t bytes) {
  return Fails(false, bytes, __builtin_return_address(0)) ? NULL : __libc_malloc(bytes);
}

void* realloc(void* block, size_t bytes) {
  return Fails(false, bytes, __builtin_return_address(0)) ? NULL : __libc_realloc(block, bytes);
}

void* mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset) {
  if (Fails(false, bytes, __builtin_return_address(0))) return MAP_FAILED;
  return Map(address, bytes, protection, flags, file, offset);
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                   void* argument) {
  if (Fails(true, 0, __builtin_return_address(0))) return EAGAIN;
  __typeof__(pthread_create)* real = dlsym(RTLD_NEXT, "pthread_create");
  return real(thread, attributes, run, argument);
}
