// Two processes share memory and events, as the ranks of an MPI job do. `PROGRAM CASE` starts its peer anew,
// and the two talk through a socket pair.
#include "cases.h"

#include <sys/socket.h>
#include <sys/wait.h>

enum { SIZE = 100000, ROUNDS = 20, PEER = 100 };

static int is_peer;

#define SEND(value) REQUIRE(write(PEER, &(value), sizeof(value)) == sizeof(value))
#define RECEIVE(value) REQUIRE(recv(PEER, &(value), sizeof(value), MSG_WAITALL) == sizeof(value))

static void meet(void) {
    char byte = 0;
    SEND(byte);
    RECEIVE(byte);
}

static void *device_memory(void) {
    ze_device_mem_alloc_desc_t desc = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void *pointer;
    CHECK(zeMemAllocDevice(context, &desc, SIZE, 0, device, &pointer));
    return pointer;
}

static void fill(list_t list, void *to, char byte, event_t signal, event_t wait) {
    CHECK(zeCommandListAppendMemoryFill(list, to, &byte, 1, SIZE, signal, wait != NULL, wait ? &wait : NULL));
}

static void expect(list_t list, const void *from, char byte, event_t wait) {
    static char bytes[SIZE];
    CHECK(zeCommandListAppendMemoryCopy(list, bytes, from, SIZE, NULL, wait != NULL, wait ? &wait : NULL));
    wait_for(list);
    TIMES(SIZE) REQUIRE(bytes[i] == byte);
}

// The first process makes the memory, and fills it with ones before the peer opens it.
static void *shared_memory(list_t list, ze_ipc_mem_handle_t *handle) {
    void *memory;
    if (is_peer) {
        RECEIVE(*handle);
        CHECK(zeMemOpenIpcHandle(context, device, *handle, 0, &memory));
    } else {
        fill(list, memory = device_memory(), 1, NULL, NULL);
        wait_for(list);
        CHECK(zeMemGetIpcHandle(context, memory, handle));
        SEND(*handle);
    }
    return memory;
}

static void shared_events(ze_event_pool_flags_t flags, uint32_t count, event_t *events) {
    ze_event_pool_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, flags | ZE_EVENT_POOL_FLAG_IPC | ZE_EVENT_POOL_FLAG_HOST_VISIBLE, count};
    ze_event_pool_handle_t pool;
    ze_ipc_event_pool_handle_t handle;
    if (is_peer) {
        RECEIVE(handle);
        CHECK(zeEventPoolOpenIpcHandle(context, handle, &pool));
    } else {
        CHECK(zeEventPoolCreate(context, &desc, 1, &device, &pool));
    }
    TIMES(count) CHECK(zeEventCreate(pool, &(ze_event_desc_t){ZE_STRUCTURE_TYPE_EVENT_DESC, .index = i}, &events[i]));
    if (!is_peer) {
        CHECK(zeEventPoolGetIpcHandle(pool, &handle));
        SEND(handle);
    }
}

static void memory(void) {
    list_t list = new_immediate(IN_ORDER);
    ze_ipc_mem_handle_t handle;
    void *memory = shared_memory(list, &handle), *base;
    if (is_peer) {
        ze_memory_allocation_properties_t properties = {ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
        size_t size;
        CHECK(zeMemGetAllocProperties(context, memory, &properties, NULL));
        CHECK(zeMemGetAddressRange(context, (char *)memory + 9, &base, &size));
        REQUIRE(properties.type == ZE_MEMORY_TYPE_DEVICE && base == memory && size == SIZE);
        expect(list, memory, 1, NULL);
        fill(list, memory, 2, NULL, NULL);
        wait_for(list);
        meet();
        meet();
        // The owner has freed it and allocated again. That closes the handle, and leaves the bytes.
        expect(list, memory, 2, NULL);
        REQUIRE(zeMemOpenIpcHandle(context, device, handle, 0, &base) == ZE_RESULT_ERROR_INVALID_ARGUMENT);
        CHECK(zeMemCloseIpcHandle(context, memory));
    } else {
        meet();
        expect(list, memory, 2, NULL);
        REQUIRE(zeMemCloseIpcHandle(context, memory) == ZE_RESULT_ERROR_INVALID_ARGUMENT);
        CHECK(zeMemPutIpcHandle(context, handle));
        CHECK(zeMemFree(context, memory));
        fill(list, memory = device_memory(), 3, NULL, NULL);
        wait_for(list);
        CHECK(zeMemGetIpcHandle(context, memory, &handle));
        meet();
    }
}

// The file descriptor travels through the socket, and the peer makes a handle of its copy.
static void descriptor(void) {
    list_t list = new_immediate(IN_ORDER);
    struct { struct cmsghdr header; int descriptor; } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1}, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ze_ipc_mem_handle_t handle;
    void *memory;
    if (is_peer) {
        REQUIRE(recvmsg(PEER, &message, 0) == 1);
        CHECK(zeMemGetIpcHandleFromFileDescriptorExp(context, control.descriptor, &handle));
        CHECK(zeMemOpenIpcHandle(context, device, handle, 0, &memory));
        expect(list, memory, 7, NULL);
    } else {
        uint64_t descriptor;
        fill(list, memory = device_memory(), 7, NULL, NULL);
        wait_for(list);
        CHECK(zeMemGetIpcHandle(context, memory, &handle));
        CHECK(zeMemGetFileDescriptorFromIpcHandleExp(context, handle, &descriptor));
        control.descriptor = descriptor;
        REQUIRE(sendmsg(PEER, &message, 0) == 1);
    }
}

// The devices take turns with no help from the hosts: each kernel waits for the other process's last.
// NUMBERS: the flags of the pool, and those of the command lists.
static void turns(void) {
    list_t list = new_immediate(numbers[1]);
    ze_kernel_handle_t kernel = new_kernel(is_peer ? "pong" : "ping");
    ze_ipc_mem_handle_t handle;
    event_t events[2 * ROUNDS + 1];
    void *memory = shared_memory(list, &handle);
    shared_events(numbers[0], 2 * ROUNDS + 1, events);
    TIMES(ROUNDS) launch(list, kernel, events[2 * i + is_peer + 1], events[2 * i + is_peer]);
    meet();
    if (is_peer) {
        REQUIRE(zeEventHostSynchronize(events[1], 1000000) == ZE_RESULT_NOT_READY);
        CHECK(zeEventHostSignal(events[0]));
    }
    CHECK(zeEventHostSynchronize(events[2 * ROUNDS], PATIENCE));
    wait_for(list);

    // Each process reads all timestamps on its own device clock.
    uint64_t host, now, last = 0;
    CHECK(zeDeviceGetGlobalTimestamps(device, &host, &now));
    TIMES(numbers[0] ? 2 * ROUNDS : 0) {
        ze_kernel_timestamp_result_t stamps;
        CHECK(zeEventQueryKernelTimestamp(events[i + 1], &stamps));
        REQUIRE(last <= stamps.global.kernelStart && stamps.global.kernelStart < stamps.global.kernelEnd);
        REQUIRE((last = stamps.global.kernelEnd) <= now);
    }
    meet();

    // The peer resets an event that the first process has signalled, and signals it itself.
    if (is_peer) CHECK(zeEventHostReset(events[1]));
    meet();
    if (is_peer) fill(list, memory, 4, events[1], NULL);
    else expect(list, memory, 4, events[1]);
    wait_for(list);
}

static void counter_based(void) {
    list_t list = new_immediate(IN_ORDER);
    ze_ipc_mem_handle_t memory_handle;
    ze_ipc_event_counter_based_handle_t handle;
    void *memory = shared_memory(list, &memory_handle);
    event_t event;
    if (is_peer) {
        RECEIVE(handle);
        CHECK(zeEventCounterBasedOpenIpcHandle(context, handle, &event));
        REQUIRE(zeEventQueryStatus(event) == ZE_RESULT_NOT_READY);
        REQUIRE(zeCommandListAppendSignalEvent(list, event) == ZE_RESULT_ERROR_INVALID_ARGUMENT);
        meet();
        expect(list, memory, 5, event);
        CHECK(zeEventCounterBasedCloseIpcHandle(event));
    } else {
        ze_event_counter_based_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_COUNTER_BASED_DESC, NULL, ZE_EVENT_COUNTER_BASED_FLAG_IPC | ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE};
        event_t go = new_event(PLAIN);
        CHECK(zeEventCounterBasedCreate(context, device, &desc, &event));
        fill(list, memory, 5, event, go);
        CHECK(zeEventCounterBasedGetIpcHandle(event, &handle));
        SEND(handle);
        meet();
        CHECK(zeEventHostSignal(go));
        wait_for(list);
    }
}

int main(int argc, char **argv) {
    static const case_t cases[] = {{"memory", memory}, {"descriptor", descriptor}, {"turns", turns}, {"counter-based", counter_based}, {0}};
    int ends[2], status;
    if (!(is_peer = getenv("IS_PEER") != NULL)) {
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
        int is_child = fork() == 0;
        REQUIRE(dup2(ends[is_child], PEER) == PEER);
        if (is_child) {
            setenv("IS_PEER", "1", 1);
            REQUIRE(execv(argv[0], argv) == 0);
        }
        close(ends[1]);
    }
    set_up();
    run_case(cases, argc, argv);
    meet();
    REQUIRE(is_peer || (wait(&status) > 0 && status == 0));
}
