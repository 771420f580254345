// As waits.cc, for Rust's own locks, which sleep on a futex with no help from pthreads.
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, RwLock};
use std::{fs, process, thread};

static MUTEX: Mutex<()> = Mutex::new(());
static SHARED: RwLock<()> = RwLock::new(());
static CHANGED: Condvar = Condvar::new();
static READY: AtomicBool = AtomicBool::new(false);
static LINE: AtomicU32 = AtomicU32::new(0);

#[inline(never)]
fn on_mutex() {
    LINE.store(line!() + 1, SeqCst);
    drop(MUTEX.lock());
}

#[inline(never)]
fn on_rwlock() {
    LINE.store(line!() + 1, SeqCst);
    drop(SHARED.read());
}

#[inline(never)]
fn on_condition() {
    LINE.store(line!() + 1, SeqCst);
    drop(CHANGED.wait(MUTEX.lock().unwrap()));
}

fn until_main_sleeps() {
    READY.store(true, SeqCst);
    let file = format!("/proc/self/task/{}/syscall", process::id());
    while LINE.load(SeqCst) == 0 || !fs::read_to_string(&file).unwrap().starts_with("202 ") {
        thread::yield_now();
    }
}

fn run(name: &str, waits: fn(), other: fn()) {
    READY.store(false, SeqCst);
    LINE.store(0, SeqCst);
    let other = thread::spawn(move || {
        other();
        fs::read_link("/proc/thread-self").unwrap()
    });
    while !READY.load(SeqCst) {
        thread::yield_now();
    }
    waits();
    let task = other.join().unwrap();
    println!("{name} {} {}", LINE.load(SeqCst), task.file_name().unwrap().to_string_lossy());
}

fn main() {
    run("on_mutex", on_mutex, || {
        let _held = MUTEX.lock();
        until_main_sleeps();
    });
    run("on_rwlock", on_rwlock, || {
        let _held = SHARED.write();
        until_main_sleeps();
    });
    run("on_condition", on_condition, || {
        until_main_sleeps();
        CHANGED.notify_one();
    });
}
