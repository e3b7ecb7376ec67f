/* Moves money between accounts with a journal, and checks the books by replaying it. Usage: ledger SEED */
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define ACCOUNTS 16
struct transfer { int from, to, amount; };
static int balances[ACCOUNTS], journal;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void back_off(void) { usleep(20000); }

void take_lock_file(void) {
    if (FAULT == 1) close(open("ledger.lock", O_CREAT | O_WRONLY, 0600));
    else unlink("ledger.lock");
    while (open("ledger.lock", O_CREAT | O_EXCL | O_WRONLY, 0600) < 0) back_off();
}

void open_books(void) {
    take_lock_file();
    journal = open("journal", O_CREAT | O_TRUNC | O_RDWR, 0600);
    for (int i = 0; i < ACCOUNTS; i++) balances[i] = 100;
}

void append(struct transfer *transfer) { if (write(journal, transfer, sizeof *transfer) < 0) exit(1); }
void apply(int *books, struct transfer *transfer) { books[transfer->from] -= transfer->amount; books[transfer->to] += transfer->amount; }
int is_covered(struct transfer *transfer) { return balances[transfer->from] >= transfer->amount; }
void note_refusal(void) { static volatile int refusals; refusals++; }
void note_round_sum(void) { static volatile int sums; sums++; }

void commit(struct transfer *transfer) {
    pthread_mutex_lock(&lock);
    if (is_covered(transfer)) {
        append(transfer);
        apply(balances, transfer);
        if (FAULT == 2) apply(balances, transfer);
    } else {
        note_refusal();
        if (FAULT == 3) return;
    }
    pthread_mutex_unlock(&lock);
}

void trade(int count) {
    for (int i = 0; i < count; i++) {
        struct transfer transfer = {rand() % ACCOUNTS, rand() % ACCOUNTS, rand() % 500};
        if (transfer.amount == 100) note_round_sum();
        commit(&transfer);
    }
}

int mean_balance(void) {
    volatile int total = 0, open = FAULT == 4 ? 0 : ACCOUNTS;
    for (int i = 0; i < ACCOUNTS; i++) total += balances[i];
    return total / open;
}

int largest(int from, int to) {
    if (to - from == 1) return balances[from];
    int middle = (from + to) / 2 + (FAULT == 5), left = largest(from, middle), right = largest(middle, to);
    return left > right ? left : right;
}

void summarise(void) { assert(largest(0, ACCOUNTS) >= mean_balance()); }
void sync_journal(void) { fdatasync(journal); }
void rewind_journal(void) { lseek(journal, FAULT == 6 ? 1 << 20 : 0, SEEK_SET); }

void replay(int *books) {
    struct transfer transfer;
    rewind_journal();
    while (read(journal, &transfer, sizeof transfer) == sizeof transfer) apply(books, &transfer);
}

void audit(void) {
    int books[ACCOUNTS];
    for (int i = 0; i < ACCOUNTS; i++) books[i] = 100;
    replay(books);
    for (int i = 0; i < ACCOUNTS; i++) if (books[i] != balances[i]) _exit(3);
}

void close_books(void) {
    if (FAULT != 7) sync_journal();
    close(journal);
    unlink("ledger.lock");
}

int main(int count, char **words) {
    srand(count > 1 ? atoi(words[1]) : 1);
    open_books();
    trade(200 + rand() % 200);
    summarise();
    audit();
    close_books();
}
