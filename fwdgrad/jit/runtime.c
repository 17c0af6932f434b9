/* Runs a table of kernel launches, sharing the parts of each among a pool of threads.
   The pool is our own because OpenMP's does not survive fork. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>

typedef long long word;
typedef int (*kernel)(char **pointers, word part);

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

/* The table is the number of threads, then for each launch its kernel, parts and number of
   pointers, with a slot and a byte offset for each pointer, and last a zero. The slots are a Python
   list of NumPy arrays; ITEMS and DATA say where those keep their contents.
   Returns 1 as soon as a guard has failed. */
int launch(const word *table, char *list) {
  char **slots = *(char ***)(list + ITEMS);
  for (word threads = *table++; *table;) {
    kernel run = (kernel)*table++;
    word parts = *table++, count = *table++;
    char *pointers[count + 1];
    for (word i = 0; i < count; i++, table += 2)
      pointers[i] = *(char **)(slots[table[0]] + DATA) + table[1];
    int failed = parts > 1 && threads > 1 ? share(run, pointers, parts, threads) : -1;
    if (failed < 0)
      for (word part = failed = 0; part < parts; part++) failed |= run(pointers, part);
    if (failed) return 1;
  }
  return 0;
}
