/* What the runtime needs of the system's threads: one lock, and one condition to sleep on. */
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#undef FAILED /* we have our own */

static SRWLOCK mutex = SRWLOCK_INIT;
static CONDITION_VARIABLE posted = CONDITION_VARIABLE_INIT;

#define lock() AcquireSRWLockExclusive(&mutex)
#define unlock() ReleaseSRWLockExclusive(&mutex)
#define sleep_until_woken() SleepConditionVariableSRW(&posted, &mutex, INFINITE, 0)
#define wake_all() WakeAllConditionVariable(&posted)
#define yield() SwitchToThread()
#define after_fork(function) /* there is no fork */
#define renew_lock()

static int start_thread(void *(*function)(void *)) {
  HANDLE thread = CreateThread(0, 0, (LPTHREAD_START_ROUTINE)function, 0, 0, 0);
  return thread && CloseHandle(thread);
}

#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER;

#define lock() pthread_mutex_lock(&mutex)
#define unlock() pthread_mutex_unlock(&mutex)
#define sleep_until_woken() pthread_cond_wait(&posted, &mutex)
#define wake_all() pthread_cond_broadcast(&posted)
#define yield() sched_yield()
#define after_fork(function) pthread_atfork(0, 0, function)
#define renew_lock() (pthread_mutex_init(&mutex, 0), pthread_cond_init(&posted, 0))

static int start_thread(void *(*function)(void *)) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, 8 << 20); /* musl and macOS give far less by default */
  sigset_t all, before; /* signals are for Python's threads */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const int failed = pthread_create(&thread, &attributes, function, 0);
  pthread_sigmask(SIG_SETMASK, &before, 0);
  pthread_attr_destroy(&attributes);
  return !failed;
}
#endif
