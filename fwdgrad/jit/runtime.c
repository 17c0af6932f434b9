/* Runs a table of kernel launches, sharing the parts of each among a pool of threads.
   The pool is our own because OpenMP's does not survive fork. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>

typedef long long word;

/* Functions of Python's C interface. Python fills these in, so that we need not link to it. */
struct {
  void *(*release)(void);
  void (*acquire)(void *);
  int (*check_signals)(void);
  void *(*call)(void *, const char *, ...);
  void (*drop)(void *);
} python;

enum { PATIENCE = 200 }; /* yields before a worker sleeps: the next kernel is usually close */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER;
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
    pthread_mutex_unlock(&lock);
    int failed = job.run(job.pointers, part);
    pthread_mutex_lock(&lock);
    job.failed |= failed;
    job.unfinished--;
  }
}

static void *worker(void *unused) {
  for (;;) {
    for (int i = 0; i < PATIENCE && !job.unclaimed; i++) sched_yield();
    pthread_mutex_lock(&lock);
    while (!job.unclaimed) pthread_cond_wait(&posted, &lock);
    work();
    pthread_mutex_unlock(&lock);
  }
  return unused;
}

/* A child of fork has none of the workers, and may inherit the lock from a thread that is gone. */
static void forget_pool(void) {
  pthread_mutex_init(&lock, 0);
  pthread_cond_init(&posted, 0);
  workers = busy = 0;
  job.unclaimed = 0;
}

__attribute__((constructor)) static void watch_fork(void) { pthread_atfork(0, 0, forget_pool); }

static void hire(word wanted) {
  sigset_t all, before; /* signals are for Python's threads */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (pthread_t thread; workers < wanted && !pthread_create(&thread, 0, worker, 0); workers++)
    pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, 0);
}

/* Returns -1, having done nothing, if another caller has the pool. */
static int share(kernel run, char **pointers, word parts, word threads) {
  pthread_mutex_lock(&lock);
  if (busy) return pthread_mutex_unlock(&lock), -1;
  busy = 1;
  if (workers < threads - 1) hire(threads - 1);
  job.run = run, job.pointers = pointers, job.failed = 0;
  job.unclaimed = job.unfinished = job.parts = parts;
  pthread_cond_broadcast(&posted);
  work();
  pthread_mutex_unlock(&lock);
  while (job.unfinished) sched_yield();
  pthread_mutex_lock(&lock);
  int failed = job.failed;
  busy = 0;
  pthread_mutex_unlock(&lock);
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
int launch(const word *table, char *list, void *server) {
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
