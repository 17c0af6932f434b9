/* Stands in for Python: reads a table and its arrays, calls the runtime, and writes the arrays.
   The arguments are pairs of names: a pointer in the program, and the vector function for it. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef long long word;

static void *read_bytes(word size) {
  void *bytes = malloc(size + 1);
  if (fread(bytes, 1, size, stdin) != size) exit(2);
  return bytes;
}

static void *find(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_NOW), *address = handle ? dlsym(handle, name) : 0;
  if (!address) fprintf(stderr, "%s\n", dlerror()), exit(3);
  return address;
}

/* As much of a Python object as the runtime reads. */
static char *object_with(void *pointer, int offset) {
  char *object = malloc(offset + sizeof pointer);
  *(void **)(object + offset) = pointer;
  return object;
}

static void *nothing(void) { return 0; }

int main(int count, char **names) {
  for (int i = 1; i < count; i += 2) *(void **)find("./program", names[i]) = find("./vectors", names[i + 1]);
  void **python = find("./runtime", "python");
  for (int i = 0; i < 5; i++) python[i] = nothing;

  word *table = read_bytes(8 * *(word *)read_bytes(8)), *kernels = find("./program", "kernels");
  for (word *entry = table + 1; *entry; entry += 3 + 2 * entry[2]) *entry = kernels[*entry - 1];
  word slots = *(word *)read_bytes(8), *sizes = read_bytes(8 * slots);
  char *data[slots], *arrays[slots];
  for (word i = 0; i < slots; i++) arrays[i] = object_with(data[i] = read_bytes(sizes[i]), DATA);

  int (*launch)(word *, char *, void *) = find("./runtime", "launch");
  int failed = launch(table, object_with(arrays, ITEMS), 0);
  for (word i = 1; i < slots; i++) fwrite(data[i], 1, sizes[i], stdout);
  return failed;
}
