/* Runs a table of kernel launches, sharing the parts of each among a pool of threads.
   The pool is our own because OpenMP's does not survive fork. */
typedef long long word;

/* Functions of Python's C interface. Python fills these in, so that we need not link to it. */
EXPORT struct {
  void *(*release)(void);
  void (*acquire)(void *);
  int (*check_signals)(void);
  void *(*call)(void *, const char *, ...);
  void (*drop)(void *);
} python;

enum { PATIENCE = 200 }; /* yields before a worker sleeps: the next kernel is usually close */

static int workers, busy;
static struct {
  kernel run;
  char **pointers;
  word parts;
  _Atomic word unclaimed, unfinished;
  int failed;
} job;

/* Called and left with the lock held. */
static void work(void) {
  while (job.unclaimed) {
    word part = job.parts - job.unclaimed--;
    unlock();
    int failed = job.run(job.pointers, part);
    lock();
    job.failed |= failed;
    job.unfinished--;
  }
}

static void *worker(void *unused) {
  for (;;) {
    for (int i = 0; i < PATIENCE && !job.unclaimed; i++) yield();
    lock();
    while (!job.unclaimed) sleep_until_woken();
    work();
    unlock();
  }
  return unused;
}

/* A child of fork has none of the workers, and may inherit the lock from a thread that is gone. */
static void forget_pool(void) {
  renew_lock();
  workers = busy = 0;
  job.unclaimed = 0;
}

__attribute__((constructor)) static void watch_fork(void) { after_fork(forget_pool); }

/* Returns -1, having done nothing, if another caller has the pool. */
static int share(kernel run, char **pointers, word parts, word threads) {
  lock();
  if (busy) return unlock(), -1;
  busy = 1;
  while (workers < threads - 1 && start_thread(worker)) workers++;
  job.run = run, job.pointers = pointers, job.failed = 0;
  job.unclaimed = job.unfinished = job.parts = parts;
  wake_all();
  work();
  unlock();
  while (job.unfinished) yield();
  lock();
  int failed = job.failed;
  busy = 0;
  unlock();
  return failed;
}

static int split(struct run *run, kernel function, char **pointers, word parts) {
  int failed = parts > 1 && run->threads > 1 ? share(function, pointers, parts, run->threads) : -1;
  if (failed < 0)
    for (word part = failed = 0; part < parts; part++) failed |= function(pointers, part);
  return failed;
}

/* An exception stays set, and so is raised when `launch` returns. */
static int ask(struct run *run, word request, char **pointers) {
  python.acquire(run->thread_state);
  int raised = python.check_signals() != 0;
  if (!raised && request != POLL) {
    void *none = python.call(run->server, "OLL", run->workspace, request, (word)pointers);
    raised = !none;
    python.drop(none);
  }
  python.release();
  return raised;
}

/* The table is the number of threads, then for each launch its kernel, parts and number of
   pointers, with a slot and a byte offset for each pointer, and last a zero. A loop or a branch has
   no parts. The slots are a Python list of NumPy arrays; ITEMS and DATA say where those keep their
   contents. Returns as soon as a guard has failed. */
EXPORT int launch(const word *table, char *list, void *server) {
  char **slots = *(char ***)(list + ITEMS);
  struct table *tables = *(struct table **)(slots[0] + DATA);
  struct run run = {tables, ask, split, *table++, server, slots[0], python.release()};
  int failed = 0;
  while (*table && !failed) {
    kernel function = (kernel)*table++;
    word parts = *table++, count = *table++;
    char *pointers[count + 1];
    for (word i = 0; i < count; i++, table += 2)
      pointers[i] = *(char **)(slots[table[0]] + DATA) + table[1];
    failed = parts ? split(&run, function, pointers, parts) : function(pointers, (word)&run);
  }
  python.acquire(run.thread_state);
  return failed;
}
