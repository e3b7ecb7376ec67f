/* Starts before uftrace's library in every traced process. It notes the rank, keeps uftrace out of
 * launchers and interpreters, and saves the open calls of a process that a signal ends. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Addresses of no function, which tell the reader how the process ended. */
#define STOPPED ((void *)1)
#define CRASHED ((void *)2)

void __cyg_profile_func_enter(void *function, void *caller);
void __cyg_profile_func_exit(void *function, void *caller);

/* Shells replace getenv with one that does not work this early. */
static char *value(char **variables, const char *prefix) {
    for (; *variables; variables++)
        if (!strncmp(*variables, prefix, strlen(prefix))) return *variables + strlen(prefix);
    return NULL;
}

/* uftrace writes an entry only once that call, or one within it, returns. */
static void stop(int number) {
    void *mark = number == SIGTERM ? STOPPED : CRASHED;
    __cyg_profile_func_enter(mark, mark);
    __cyg_profile_func_exit(mark, mark);
    raise(number);
}

/* The list is like ":sh:python:". A version or flavour after the name is passed over. */
static int is_listed(const char *list) {
    char path[4096], key[64];
    ssize_t length = readlink("/proc/self/exe", path, sizeof path - 1);
    if (!list || length <= 0) return 0;
    path[length] = 0;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    snprintf(key, sizeof key, ":%.*s:", (int)strcspn(name, ".0123456789"), name);
    return strstr(list, key) != NULL;
}

static void note_rank(char **variables) {
    const char *folder = value(variables, "UFTRACE_DIR="), *rank = value(variables, "OMPI_COMM_WORLD_RANK=");
    if (!rank) rank = value(variables, "PMI_RANK=");
    if (!rank) rank = value(variables, "PMIX_RANK=");
    if (!rank || !folder) return;
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.rank", folder, (int)getpid());
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0) return;
    dprintf(file, "%s", rank);
    close(file);
}

__attribute__((constructor)) static void start(void) {
    char **variables = environ;
    if (!variables) return;
    int is_spared = is_listed(value(variables, "DANDORI_UNTRACED="));
    /* A small first letter hides a setting from this process, and keeps it for its children. */
    for (char **variable = variables; *variable; variable++)
        if (**variable && (!strncmp(*variable + 1, "FTRACE_PATCH=", 13) || !strncmp(*variable + 1, "FTRACE_PLTHOOK=", 15)))
            **variable = is_spared ? 'u' : 'U';
    if (is_spared) return;
    note_rank(variables);
    const int numbers[] = {SIGTERM, SIGFPE, SIGBUS, SIGILL, SIGSEGV, SIGABRT};
    for (unsigned i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) || action.sa_handler != SIG_DFL) continue;
        action.sa_handler = stop;
        action.sa_flags = SA_RESETHAND;
        sigaction(numbers[i], &action, NULL);
    }
}
