/* Writes a text, counts its words in a hash table, and saves the commonest. Usage: concordance SEED */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct entry { char *word; int count; struct entry *next; };
static struct entry **buckets;
static int size = 16, used;

void die(const char *why) { fprintf(stderr, "concordance: %s\n", why); exit(1); }

void write_text(int words) {
    FILE *file = fopen("text.txt", "w");
    for (int i = 0; i < words; i++) {
        for (int letters = 1 + rand() % 3; letters; letters--) fputc("etaoinETA"[rand() % 9], file);
        fputc(rand() % 9 ? ' ' : '\n', file);
    }
    fclose(file);
}

FILE *open_text(void) {
    FILE *file = fopen(FAULT == 1 ? "test.txt" : "text.txt", "r");
    if (!file) die("cannot read the text");
    return file;
}

unsigned hash(const char *word) {
    unsigned sum = 5381;
    while (*word) sum = sum * 33 + *word++;
    return sum;
}

void link_entry(struct entry *entry) {
    struct entry **bucket = &buckets[hash(entry->word) % size];
    entry->next = *bucket;
    *bucket = entry;
}

void grow(void) {
    struct entry **old = buckets;
    buckets = calloc(size *= 2, sizeof *buckets);
    for (int i = 0; i < size / 2; i++)
        for (struct entry *entry = old[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(entry);
        }
    free(old);
    if (FAULT == 2) free(old);
}

struct entry *look_up(const char *word) {
    struct entry *volatile entry = buckets[hash(word) % size];
    while (entry && strcmp(entry->word, word))
        if (FAULT != 3 || used < 100) entry = entry->next;
    return entry;
}

void insert(const char *word) {
    struct entry *entry = calloc(1, sizeof *entry);
    entry->word = strdup(word);
    entry->count = 1;
    link_entry(entry);
    if (++used > size) grow();
}

void fold_case(char *word) { for (; *word; word++) *word = tolower(*word); }

void count_word(char *word) {
    if (FAULT != 4) fold_case(word);
    struct entry *entry = look_up(word);
    if (entry) entry->count++; else insert(word);
}

void read_words(FILE *file) {
    char word[64];
    while (fscanf(file, "%63s", word) == 1) count_word(word);
    fclose(file);
}

int by_count(const void *a, const void *b) { return (*(struct entry **)b)->count - (*(struct entry **)a)->count; }
int by_word(const void *a, const void *b) { return strcmp((*(struct entry **)a)->word, (*(struct entry **)b)->word); }

struct entry **flatten(void) {
    struct entry **all = malloc(used * sizeof *all), **end = all;
    for (int i = 0; i < size; i++)
        for (struct entry *volatile entry = buckets[i]; FAULT == 5 ? entry->count : !!entry; entry = entry->next) *end++ = entry;
    return all;
}

void sort_entries(struct entry **all) { qsort(all, used, sizeof *all, FAULT == 6 ? by_word : by_count); }
void print_entry(FILE *file, struct entry *entry) { fprintf(file, "%s %d\n", entry->word, entry->count); }

void save(struct entry **all) {
    FILE *file = fopen(FAULT == 7 ? "missing/top.txt" : "top.txt", "w");
    if (!file) return;
    for (int i = 0; i < (FAULT == 8 ? 9 : 10); i++) print_entry(file, all[i]);
    fclose(file);
}

int main(int count, char **words) {
    srand(count > 1 ? atoi(words[1]) : 1);
    buckets = calloc(size, sizeof *buckets);
    write_text(count > 2 ? atoi(words[2]) : 600 + rand() % 600);
    read_words(open_text());
    struct entry **all = flatten();
    sort_entries(all);
    save(all);
}
