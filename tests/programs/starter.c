// `starter WAY CHANGE PROGRAM…` changes its environment, and then starts a program that has at least seven words.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(name) !strcmp(argv[1], name)
#define WORDS w[0], w[1], w[2], w[3], w[4], w[5], w[6], NULL

static void *run_for_long(void *unused) { return (void *)(long)system("exec sleep 60"); }

int main(int argc, char **argv) {
    char **w = argv + 3, *line;
    pid_t child;
    int status = 1;
    if (!strcmp(argv[2], "clear")) clearenv();
    else putenv(argv[2]);
    asprintf(&line, "'%s' %s '%s' %s %s %s %s", w[0], w[1], w[2], w[3], w[4], w[5], w[6]);
    // A failed call returns, with its error.
    if (execl("/dev/null/none", WORDS) != -1 || errno != ENOTDIR) return 3;
    if (IS("execl")) execl(w[0], WORDS);
    if (IS("execlp")) execlp(w[0], WORDS);
    if (IS("execle")) execle(w[0], WORDS, environ);
    if (IS("execvpe")) execvpe(w[0], w, environ);
    if (IS("posix_spawn") && !posix_spawn(&child, w[0], NULL, NULL, w, environ)) wait(&status);
    if (IS("posix_spawnp") && !posix_spawnp(&child, w[0], NULL, NULL, w, environ)) wait(&status);
    if (IS("system")) status = system(line);
    if (IS("popen")) status = pclose(popen(line, "w"));
    if (IS("cancel")) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, run_for_long, NULL);
        pthread_cancel(thread);
        pthread_join(thread, &result);
        status = result != PTHREAD_CANCELED;
    }
    return status != 0;
}
