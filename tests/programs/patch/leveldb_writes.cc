// Four threads write to one LevelDB, and a fifth makes a large, synchronous write now and then.
#include <leveldb/db.h>
#include <pthread.h>

#include <string>
#include <thread>
#include <vector>

extern "C" __attribute__((noinline)) bool put(leveldb::DB *db, const std::string &key)
{
    return db->Put({}, key, std::string(200, 'v')).ok();
}

extern "C" __attribute__((noinline)) bool checkpoint(leveldb::DB *db)
{
    leveldb::WriteOptions options;
    options.sync = true;
    return db->Put(options, "checkpoint", std::string(1 << 20, 'c')).ok();
}

int main(int, char **arguments)
{
    leveldb::DB *db;
    leveldb::Options options;
    options.create_if_missing = true;
    if (!leveldb::DB::Open(options, arguments[1], &db).ok())
        return 1;
    std::vector<std::thread> threads;
    for (int t = 0; t < 5; t++)
        threads.emplace_back([=] {
            pthread_setname_np(pthread_self(), t ? "writer" : "checkpointer");
            for (int i = 0; i < (t ? 1500 : 20); i++)
                if (!(t ? put(db, std::to_string(i * 7919 + t)) : checkpoint(db)))
                    std::abort();
        });
    for (auto &thread : threads)
        thread.join();
    delete db;
}
