// Preloaded into a daemon. While the file $DANDORI_HOME.slow exists its syncs are slow, and while
// $DANDORI_HOME.full exists it can write nothing in its home or in the servers' shared folder. Each call that is
// hit adds a byte to that file's name with .hits.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static char home[PATH_MAX], files[PATH_MAX], slow[PATH_MAX], full[PATH_MAX];

__attribute__((constructor)) static void find_switches(void) {
    const char *path = getenv("DANDORI_HOME"), *run = getenv("CHAOS_RUN");
    if (!path || !run) return;
    snprintf(files, sizeof files, "%s/files/", run);
    snprintf(home, sizeof home, "%s/", path);
    snprintf(slow, sizeof slow, "%s.slow", path);
    snprintf(full, sizeof full, "%s.full", path);
}

static int is_on(const char *file) {
    int before = errno, exists = access(file, F_OK) == 0;
    errno = before;
    return exists;
}

static void count_hit(const char *file) {
    char path[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s.hits", file);
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) return;
    syscall(SYS_write, fd, ".", 1);
    close(fd);
}

static int has_room(int fd) {
    if (!is_on(full)) return 1;
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0) return 1;
    if (strncmp(path, home, strlen(home)) && strncmp(path, files, strlen(files))) return 1;
    count_hit(full);
    errno = ENOSPC;
    return 0;
}

static void dawdle(void) {
    if (!is_on(slow)) return;
    count_hit(slow);
    usleep(300000);
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int fsync(int fd) { return dawdle(), syscall(SYS_fsync, fd); }
int fdatasync(int fd) { return dawdle(), syscall(SYS_fdatasync, fd); }
ssize_t write(int fd, const void *data, size_t size) {
    return has_room(fd) ? syscall(SYS_write, fd, data, size) : -1;
}
ssize_t writev(int fd, const struct iovec *parts, int count) {
    return has_room(fd) ? syscall(SYS_writev, fd, parts, count) : -1;
}
ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) {
    return has_room(fd) ? REAL(pwrite)(fd, data, size, offset) : -1;
}
ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset) {
    return has_room(fd) ? REAL(pwrite64)(fd, data, size, offset) : -1;
}
