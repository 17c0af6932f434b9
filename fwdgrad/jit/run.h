/* What the runtime and a compiled loop know of each other. */
enum { FAILED = 1, FAILED_INSIDE, RAISED }; /* why a function has stopped */
enum { POLL = -1, GROW = -2 };              /* the requests other than a call, which has its number */

typedef int (*kernel)(char **pointers, long long part);

struct table {
  char *rows;
  long long capacity, used;
};

struct run {
  struct table *tables;
  /* Asks Python. Returns 1 if that has raised. */
  int (*ask)(struct run *, long long request, char **pointers);
  /* Runs all the parts of a kernel, in threads if it can. */
  int (*split)(struct run *, kernel, char **pointers, long long parts);
  long long threads;
  void *server, *workspace, *thread_state;
};

static inline int no_room(struct run *run, int number, long long rows) {
  struct table *const table = run->tables + number;
  if (rows > table->used) table->used = rows;
  return __builtin_expect(rows > table->capacity, 0) && run->ask(run, GROW, 0);
}
