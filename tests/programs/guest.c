// Valid programs that a recorder inside the process could break. Each argument is a step.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <ze_api.h>

#define REQUIRE(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            _exit(9); \
        } \
    } while (0)

static ze_driver_handle_t driver;
static ze_device_handle_t device;
static ze_context_handle_t context;
static atomic_int stop;
static pthread_t worker;

static void init(void) {
    ze_context_desc_t desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    uint32_t one = 1;
    REQUIRE(!zeInit(0) && !zeDriverGet(&one, &driver) && !zeDeviceGet(driver, &one, &device));
    REQUIRE(!zeContextCreate(driver, &desc, &context));
}

static void *poll_context(void *times) {
    for (long i = 0; i < (long)times; i++) REQUIRE(!zeContextGetStatus(context));
    return NULL;
}

static void on_thread(void *(*body)(void *), long argument, size_t stack) {
    pthread_attr_t attributes;
    pthread_t thread;
    REQUIRE(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, stack));
    REQUIRE(!pthread_create(&thread, &attributes, body, (void *)argument) && !pthread_join(thread, NULL));
}

// Each new thread needs a chunk, and so has the recorder open its file.
static void *churn(void *threads) {
    for (long i = 0; i < (long)threads; i++) on_thread(poll_context, 1, 1 << 17);
    stop = 1;
    return NULL;
}

// With no descriptor open, each write must fail and each open must give 0.
static void close_all(void) {
    for (int fd = 0; fd < 1024; fd++) close(fd);
    REQUIRE(!pthread_create(&worker, NULL, churn, (void *)200));
    while (!stop) {
        for (int fd = 0; fd < 3; fd++) REQUIRE(write(fd, "text", 4) < 0 && errno == EBADF);
        REQUIRE(open("/dev/null", O_RDONLY) == 0 && open("/dev/null", O_RDONLY) == 1);
        REQUIRE(!close(0) && !close(1));
    }
    REQUIRE(!pthread_join(worker, NULL));
}

static void limit(int resource, const char *text) {
    struct rlimit limit;
    REQUIRE(!getrlimit(resource, &limit));
    limit.rlim_cur = strcmp(text, "max") ? atol(text) : limit.rlim_max;
    REQUIRE(!setrlimit(resource, &limit));
}

// From now on the system call fails, as on an old kernel or in a container.
static void lack(int call) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    REQUIRE(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}));
}

// The child takes the remaining steps, and the parent ends as the child does.
static void go_on_in_a_child(void) {
    int status;
    if (fork() == 0) return;
    REQUIRE(wait(&status) > 0 && WIFEXITED(status));
    exit(WEXITSTATUS(status));
}

static void *stay(void *unused) {
    while (!stop) pause();
    return NULL;
}

static void *poll_and_stay(void *barrier) {
    poll_context((void *)1);
    pthread_barrier_wait(barrier);
    return stay(NULL);
}

static void start_idle_thread(void) {
    static pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    REQUIRE(!pthread_create(&worker, NULL, poll_and_stay, &barrier));
    pthread_barrier_wait(&barrier);
}

// Truncates each of the recording's *.calls files, or with a negative length deletes it.
static void damage(long length) {
    glob_t found;
    REQUIRE(!glob(getenv("CALLS"), 0, NULL, &found));
    for (char **path = found.gl_pathv; *path; path++) REQUIRE(!(length < 0 ? unlink(*path) : truncate(*path, length)));
    globfree(&found);
}

static void exit_with_5(int signal, siginfo_t *info, void *context) { _exit(info->si_code == BUS_ADRERR ? 5 : 6); }

static void own_fault(void) {
    volatile char *page = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0);
    *page = 1;
}

static void *poll_until_stopped(void *unused) {
    // It takes no lock of the driver's, so a hang can only be the recorder's.
    while (!stop) zeDriverGetApiVersion(driver, NULL);
    return NULL;
}

static void *need_a_chunk(void *unused) {
    zeDriverGetApiVersion(driver, NULL);
    return NULL;
}

static void start_and_join_a_thread(void) { on_thread(need_a_chunk, 0, 1 << 17); }

static void leave(int signal) { exit(0); }

// The file's growth raises a signal, which so arrives at the very moment when a chunk is added.
static void exit_in_handler(void) {
    int folder = open(getenv("RECORDING"), O_RDONLY);
    REQUIRE(!atexit(start_and_join_a_thread) && signal(SIGIO, leave) != SIG_ERR);
    REQUIRE(!fcntl(folder, F_NOTIFY, DN_MODIFY));
    poll_until_stopped(NULL);
}

static ze_result_t build(const ze_module_desc_t *desc, ze_module_build_log_handle_t *log) {
    ze_module_handle_t module = (void *)0xbad0;
    return zeModuleCreate(context, device, desc, &module, log);
}

// Leaves three build logs. Prints the handle of each.
static void failed_builds(void) {
    static const uint8_t junk[64] = "no module";
    ze_module_desc_t desc = {ZE_STRUCTURE_TYPE_MODULE_DESC, NULL, ZE_MODULE_FORMAT_IL_SPIRV, sizeof junk, junk};
    ze_module_build_log_handle_t log = (void *)0xbad0, stale;
    REQUIRE(build(NULL, &log) && log == (void *)0xbad0);
    REQUIRE(build(NULL, (void *)8) && build(&desc, NULL));
    REQUIRE(build(&desc, &log) && !zeModuleBuildLogDestroy(stale = log));
    REQUIRE(build(NULL, &log) && log == stale);
    for (int i = 0; i < 3; i++) {
        if (i == 2) log = NULL;
        REQUIRE(build(&desc, &log));
        printf("%p\n", (void *)log);
    }
}

static void set_arguments(void) {
    static const uint8_t bytes[300] = {1, 2, 3, 4, 5, 6, 7, 8};
    const size_t sizes[] = {0, 1, 4, 8, sizeof bytes};
    for (int i = 0; i < 5; i++) zeKernelSetArgumentValue(NULL, i, sizes[i], bytes);
    zeKernelSetArgumentValue(NULL, 5, 8, NULL);
}

int main(int argc, char **argv) {
    for (char **word = argv + 1; *word; word++) {
        if (!strcmp(*word, "init")) init();
        else if (!strcmp(*word, "poll")) poll_context((void *)atol(*++word));
        else if (!strcmp(*word, "small-poll")) on_thread(poll_context, atol(*++word), 16384);
        else if (!strcmp(*word, "close-all")) close_all();
        else if (!strcmp(*word, "use-up-descriptors")) while (open("/dev/null", O_RDONLY) >= 0);
        else if (!strcmp(*word, "max-descriptors")) limit(RLIMIT_NOFILE, *++word);
        else if (!strcmp(*word, "max-file-size")) limit(RLIMIT_FSIZE, *++word);
        else if (!strcmp(*word, "drop-rights")) REQUIRE(geteuid() ? !chmod(getenv("RECORDING"), 0500) : !setuid(65534));
        else if (!strcmp(*word, "lack-close-range")) lack(SYS_close_range);
        else if (!strcmp(*word, "lack-unshare")) lack(SYS_unshare);
        else if (!strcmp(*word, "lack-clone")) lack(SYS_clone);
        else if (!strcmp(*word, "pausing-thread")) REQUIRE(!pthread_create(&worker, NULL, stay, NULL));
        else if (!strcmp(*word, "fork")) go_on_in_a_child();
        else if (!strcmp(*word, "idle-thread")) start_idle_thread();
        else if (!strcmp(*word, "truncate")) damage(atol(*++word));
        else if (!strcmp(*word, "delete")) damage(-1);
        else if (!strcmp(*word, "catch-faults"))
            sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = exit_with_5, .sa_flags = SA_SIGINFO}, NULL);
        else if (!strcmp(*word, "own-fault")) own_fault();
        else if (!strcmp(*word, "raise-sigbus")) raise(SIGBUS);
        else if (!strcmp(*word, "exit-in-handler")) exit_in_handler();
        else if (!strcmp(*word, "failed-builds")) failed_builds();
        else if (!strcmp(*word, "set-arguments")) set_arguments();
        else if (!strcmp(*word, "sleep")) usleep(30000);
        else REQUIRE(!*word);
    }
    return 0;
}
