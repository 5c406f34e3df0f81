/* Two libraries, called from many threads at once and then in a forked child. */
#define _POSIX_C_SOURCE 200809L
#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "other.h"
#include "shade.h"

enum { W = 13, H = 7, CALLERS = 8, ROUNDS = 50 };

static void *work(void *number) {
    int gain = (int)(intptr_t)number;
    uint16_t src[H + 1][W + 1];
    int32_t out[H][W];
    halide_dimension_t src_dim[] = {{0, W + 1, 1, 0}, {0, H + 1, W + 1, 0}};
    halide_dimension_t out_dim[] = {{0, W, 1, 0}, {0, H, W, 0}};
    halide_buffer_t in = {0, 0, (uint8_t *)src, 0, {halide_type_uint, 16, 1}, 2, src_dim, 0};
    halide_buffer_t result = {0, 0, (uint8_t *)out, 0, {halide_type_int, 32, 1}, 2, out_dim, 0};
    for (int round = 0; round < ROUNDS; round++) {
        int level = 1000 * gain + round;
        for (int y = 0; y <= H; y++)
            for (int x = 0; x <= W; x++) src[y][x] = level + x;
        if (round % 2 ? shade(&in, gain, &result) : other(gain, &in, &result)) return "refused";
        for (int y = 0; y < H; y++)
            for (int x = 0; x < W; x++)
                if (out[y][x] != gain * (16 * (level + x) + 10)) return "wrong";
    }
    return NULL;
}

static int threads_alive(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

int main(void) {
    pthread_t callers[CALLERS];
    for (intptr_t n = 0; n < CALLERS; n++) pthread_create(&callers[n], NULL, work, (void *)(n + 1));
    for (int n = 0; n < CALLERS; n++) {
        void *fault;
        pthread_join(callers[n], &fault);
        if (fault) return puts(fault), 1;
    }
    /* The child starts with one thread, so every other that it has belongs to a pool. */
    if (!fork()) _exit(work((void *)9) ? 0 : threads_alive());
    int status;
    wait(&status);
    printf("%d threads\n", WIFEXITED(status) ? WEXITSTATUS(status) : -1);
    return 0;
}
