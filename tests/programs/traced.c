// A program for zetrace to record. Its first argument picks what it does once it has a context.
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <ze_api.h>

#define CHECK(call) \
    do { \
        if (call) { \
            fprintf(stderr, "line %d: %s failed\n", __LINE__, #call); \
            exit(1); \
        } \
    } while (0)

static ze_driver_handle_t driver;
static ze_device_handle_t device;
static ze_context_handle_t context;

static void *poll_context(void *times) {
    for (long i = 0; i < (long)times; i++) CHECK(zeContextGetStatus(context));
    return NULL;
}

static void threads(void) {
    pthread_t threads[8];
    for (int i = 0; i < 8; i++) CHECK(pthread_create(&threads[i], NULL, poll_context, (void *)2000));
    for (int i = 0; i < 8; i++) CHECK(pthread_join(threads[i], NULL));
}

// Polls 10 times, 20 in a fork, 30 in a new program, and then 40.
static void family(char *self) {
    poll_context((void *)10);
    for (int i = 0, status; i < 2; i++) {
        if (fork() == 0) {
            if (i == 1) execl(self, self, "poll", "30", NULL);
            poll_context((void *)20);
            exit(0);
        }
        CHECK(wait(&status) < 0 || status);
    }
    poll_context((void *)40);
}

// Never returns from its last call, which waits for an event that nothing signals.
static void hang(void) {
    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1};
    ze_event_desc_t event_desc = {ZE_STRUCTURE_TYPE_EVENT_DESC};
    ze_event_pool_handle_t pool;
    ze_event_handle_t event;
    CHECK(zeEventPoolCreate(context, &pool_desc, 1, &device, &pool));
    CHECK(zeEventCreate(pool, &event_desc, &event));
    printf("%d\n", getpid());
    fflush(stdout);
    zeEventHostSynchronize(event, 50000000000);
}

static void *unreadable(void) { return mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

// No driver follows the chain of a fence's descriptor.
static void chains(void) {
    ze_command_queue_desc_t queue_desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC};
    ze_command_queue_handle_t queue;
    CHECK(zeCommandQueueCreate(context, device, &queue_desc, &queue));
    ze_fence_desc_t desc = {ZE_STRUCTURE_TYPE_FENCE_DESC}, other = {ZE_STRUCTURE_TYPE_FENCE_DESC, &desc};
    const void *nexts[] = {(void *)1, (void *)0xdeadbeefdeadbee0, unreadable(), &desc, &other};
    for (int i = 0; i < 5; i++) {
        ze_fence_handle_t fence;
        desc.pNext = nexts[i];
        CHECK(zeFenceCreate(queue, &desc, &fence));
    }
}

static void allocate(void) {
    ze_device_mem_alloc_desc_t desc = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void *memory;
    for (int i = 0; i < 5; i++) printf("%#x ", zeMemAllocDevice(context, &desc, 64, 0, device, &memory));
}

// Polls as often as each line of its input says, and echoes the line.
static void obey(void) {
    for (char line[32]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        poll_context((void *)atol(line));
        fputs(line, stdout);
    }
}

// Waits for nothing, so it suits a real driver that discards work.
static void by_name(void) {
    ze_result_t (*version)(ze_driver_handle_t, char *, size_t *);
    size_t size = 0;
    CHECK(zeDriverGetExtensionFunctionAddress(driver, "zeIntelGetDriverVersionString", (void **)&version));
    CHECK(version(driver, NULL, &size) || size == 0);
}

static pthread_key_t farewell;
static void poll_at_the_end(void *times) { poll_context(times); }

static void *poll_now_and_at_the_end(void *times) {
    CHECK(pthread_setspecific(farewell, times));
    return poll_context(times);
}

// Each of 300 threads polls once more in a destructor. Prints how many bytes of heap that has cost.
static void churn(void) {
    CHECK(pthread_key_create(&farewell, poll_at_the_end));
    long before = mallinfo2().uordblks;
    for (int i = 0; i < 300; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, poll_now_and_at_the_end, (void *)1) || pthread_join(thread, NULL));
    }
    printf("%ld\n", (long)mallinfo2().uordblks - before);
    fflush(stdout);
}

static void *poll_while_cancelled(void *times) {
    CHECK(pthread_cancel(pthread_self()));
    poll_context(times);
    pthread_testcancel();
    return NULL;
}

static void cancel(void) {
    pthread_t thread;
    void *result;
    CHECK(pthread_create(&thread, NULL, poll_while_cancelled, (void *)2000) || pthread_join(thread, &result));
    CHECK(result != PTHREAD_CANCELED);
}

static void *outlive(void *main_thread) {
    void *address;
    CHECK(pthread_join((pthread_t)main_thread, NULL));
    usleep(50000);
    zeDriverGetExtensionFunctionAddress(driver, "afterTheMainThread", &address);
    exit(0);
}

static void hand_over(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, outlive, (void *)pthread_self()));
    pthread_exit(NULL);
}

static void tell(int signal) { CHECK(write(1, signal == SIGUSR2 ? "end\n" : "+", signal == SIGUSR2 ? 4 : 1) < 0); }

// Prints a plus for each signal, and ends the line at SIGUSR2, until its input ends.
static void count_signals(void) {
    struct sigaction action = {.sa_handler = tell, .sa_flags = SA_RESTART};
    int signals[] = {SIGINT, SIGTERM, SIGUSR2, SIGRTMIN + 1};
    sigfillset(&action.sa_mask);
    for (int i = 0; i < 4; i++) CHECK(sigaction(signals[i], &action, NULL));
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
}

int main(int argc, char **argv) {
    ze_context_desc_t desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    uint32_t one = 1;
    CHECK(zeInit(0) || zeDriverGet(&one, &driver) || zeDeviceGet(driver, &one, &device));
    CHECK(zeContextCreate(driver, &desc, &context));
    for (char **word = argv + 1; *word; word++) {
        if (!strcmp(*word, "poll")) poll_context((void *)atol(*++word));
        else if (!strcmp(*word, "threads")) threads();
        else if (!strcmp(*word, "family")) family(argv[0]);
        else if (!strcmp(*word, "hang")) hang();
        else if (!strcmp(*word, "crash")) zeDriverGetApiVersion(driver, unreadable());
        else if (!strcmp(*word, "chains")) chains();
        else if (!strcmp(*word, "allocate")) allocate();
        else if (!strcmp(*word, "obey")) obey();
        else if (!strcmp(*word, "by-name")) by_name();
        else if (!strcmp(*word, "signals")) count_signals();
        else if (!strcmp(*word, "leave-group")) CHECK(setpgid(0, 0));
        else if (!strcmp(*word, "churn")) churn();
        else if (!strcmp(*word, "cancel")) cancel();
        else if (!strcmp(*word, "hand-over")) hand_over();
        else if (!strcmp(*word, "maps")) CHECK(system("cat /proc/$PPID/maps"));
        else CHECK(*word);
    }
    CHECK(zeContextDestroy(context));
    return 0;
}
