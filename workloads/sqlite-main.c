// A bank in SQLite: small transactions, some rolled back, between lookups, joins and scans.
// Usage: sqlite [ROUNDS]. What it prints depends on ROUNDS alone.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "sqlite3.h"

enum { ACCOUNTS = 1000, TRANSFERS_PER_ROUND = 500, TRANSFERS_PER_ROLLBACK = 10 };

static sqlite3 *db;
static uint64_t digest;

static void check(int status)
{
    if (status != SQLITE_OK && status != SQLITE_DONE) {
        fprintf(stderr, "sqlite: %s\n", sqlite3_errmsg(db));
        exit(1);
    }
}

static int random_below(int limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (int)((state >> 33) % (uint64_t)limit);
}

static sqlite3_stmt *prepare(const char *sql)
{
    sqlite3_stmt *statement;
    check(sqlite3_prepare_v2(db, sql, -1, &statement, NULL));
    return statement;
}

// Binds as many of the numbers as the statement takes, and folds every row into the digest.
static void run(sqlite3_stmt *statement, int a, int b, int c)
{
    int values[] = {a, b, c}, status;
    for (int i = 0; i < sqlite3_bind_parameter_count(statement); i++)
        check(sqlite3_bind_int(statement, i + 1, values[i]));
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        for (int column = 0; column < sqlite3_column_count(statement); column++) {
            for (const unsigned char *at = sqlite3_column_text(statement, column); at && *at; at++)
                digest = digest * 31 + *at;
        }
    }
    check(status);
    check(sqlite3_reset(statement));
}

static void execute(const char *sql)
{
    sqlite3_stmt *statement = prepare(sql);
    run(statement, ACCOUNTS, 0, 0);
    check(sqlite3_finalize(statement));
}

static void create_bank(void)
{
    execute("CREATE TABLE account(id INTEGER PRIMARY KEY, owner TEXT, branch INT, balance INT)");
    execute("CREATE TABLE transfer(id INTEGER PRIMARY KEY, payer INT, payee INT, amount INT)");
    execute("CREATE INDEX by_payer ON transfer(payer)");
    execute("WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?)"
            "INSERT INTO account SELECT i, printf('owner %x', i * 7919), i % 16, 1000 FROM n");
}

static void make_transfers(void)
{
    sqlite3_stmt *adjust = prepare("UPDATE account SET balance = balance + ? WHERE id = ?");
    sqlite3_stmt *log = prepare("INSERT INTO transfer VALUES(NULL, ?, ?, ?)");
    sqlite3_stmt *history = prepare("SELECT count(*), sum(amount) FROM transfer WHERE payer = ?");
    for (int i = 1; i <= TRANSFERS_PER_ROUND; i++) {
        int payer = random_below(ACCOUNTS);
        int payee = random_below(ACCOUNTS);
        int amount = 1 + random_below(100);
        execute("BEGIN");
        run(adjust, -amount, payer, 0);
        run(adjust, amount, payee, 0);
        run(log, payer, payee, amount);
        execute(i % TRANSFERS_PER_ROLLBACK ? "COMMIT" : "ROLLBACK");
        run(history, payee, 0, 0);
    }
    check(sqlite3_finalize(adjust));
    check(sqlite3_finalize(log));
    check(sqlite3_finalize(history));
}

static void make_reports(void)
{
    execute("SELECT branch, count(*), sum(amount) FROM transfer JOIN account ON account.id = payee "
            "GROUP BY branch ORDER BY 3 DESC, 1");
    execute("SELECT owner, rank() OVER (PARTITION BY branch ORDER BY balance) FROM account "
            "WHERE owner LIKE '%a%' ORDER BY balance DESC, id LIMIT 50");
    execute("DELETE FROM transfer WHERE id < (SELECT max(id) FROM transfer) - 2000");
}

int main(int argc, char **argv)
{
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    check(sqlite3_open(":memory:", &db));
    create_bank();
    for (long round = 0; round < rounds; round++) {
        make_transfers();
        make_reports();
    }
    execute("SELECT sum(balance) FROM account");
    check(sqlite3_close(db));
    printf("digest %016llx\n", (unsigned long long)digest);
    return 0;
}
