// Writes a recording from a script, for tests that need exact times: write-recording FILE < SCRIPT
//
// A line is a verb, numbers, and for some verbs a text that runs to its end. Times are nanoseconds,
// and functions are numbered from 0.
//
//     begin MODE HAS_WAITS COMMAND    first, once        end TIME                last, once
//     function LINE NAME              lost EVENTS        mute FUNCTION TIME      note TEXT
//     cost INSIDE OUTSIDE             thread TID NAME    starts the thread of the verbs below
//     enter TIME FUNCTION             exit TIME FLAGS    argument TIME VALUE
//     resume TIME FUNCTION [EARLIER]  suspend TIME 0     mark TIME VALUE NAME
//     stall TIME LENGTH               gap TIME 0
//     wait START END RUNNABLE         trigger FUNCTION START END           missing WHY
//     blocking START END WAKER WOKEN ADDRESS KIND LINE IN    in src/program.c
//     root FUNCTION CALLS TOTAL       a call tree of one node, for profile and count modes
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "trace/writer.h"

struct script {
    struct trace_writer *writer;
    struct trace_stream *stream;
    uint32_t thread;
    uint64_t now;
    char *rest; // of the line
};

static uint64_t number(struct script *script)
{
    uint64_t value = strtoull(script->rest, &script->rest, 10);
    script->rest += *script->rest == ' ';
    return value;
}

static void begin(struct script *script, int fd)
{
    struct trace_header header = {.host = "", .architecture = "", .clock = "", .options = ""};
    header.ticks_per_second = 1000000000;
    header.runs = 1;
    header.mode = (enum trace_mode)number(script);
    header.has_waits = number(script);
    header.command = script->rest;
    script->writer = trace_writer_new(fd, "the recording", &header);
    trace_writer_add_object(script->writer, &(struct trace_object){"/bin/program", ""});
    trace_writer_add_process(script->writer,
                             &(struct trace_process){100, 1, "program", 0, 0, false});
}

static void begin_thread(struct script *script)
{
    if (script->stream)
        trace_stream_close(script->stream, script->now);
    script->stream = NULL;
    struct trace_thread thread = {.tid = (uint32_t)number(script)};
    thread.name = script->rest;
    script->thread = trace_writer_add_thread(script->writer, &thread);
}

static bool add_event(struct script *script, const char *verb)
{
    static const char *const verbs[] = {
        [EVENT_ENTER] = "enter",     [EVENT_EXIT] = "exit",         [EVENT_RESUME] = "resume",
        [EVENT_SUSPEND] = "suspend", [EVENT_ARGUMENT] = "argument", [EVENT_MARK] = "mark",
        [EVENT_CUSTOM] = "custom",   [EVENT_TYPED] = "typed",       [EVENT_STALL] = "stall",
        [EVENT_GAP] = "gap",
    };
    struct trace_event event = {0};
    while (strcmp(verb, verbs[event.kind]) != 0) {
        if (++event.kind == COUNT_OF(verbs))
            return false;
    }
    script->now = event.time = number(script);
    if (event.kind == EVENT_ENTER || event.kind == EVENT_RESUME)
        event.function = (uint32_t)number(script);
    else if (event.kind == EVENT_EXIT)
        event.flags = (uint8_t)number(script);
    else
        event.value = number(script);
    if (event.kind == EVENT_RESUME)
        event.value = number(script);
    event.data = (const uint8_t *)script->rest;
    event.size = (uint16_t)strlen(script->rest);
    if (!script->stream)
        script->stream = trace_stream_open(script->writer, script->thread);
    trace_stream_add(script->stream, &event);
    return true;
}

static void add_function(struct script *script)
{
    struct trace_function function = {.file = "src/program.c"};
    function.address = function.line = (uint32_t)number(script);
    function.name = function.symbol = script->rest;
    trace_writer_add_function(script->writer, &function);
}

static bool add_record(struct script *script, const char *verb)
{
    struct trace_writer *writer = script->writer;
    uint64_t a = number(script), b = number(script), c = number(script);
    if (strcmp(verb, "lost") == 0) {
        trace_writer_losses(writer, &(struct trace_losses){.lost_events = a});
    } else if (strcmp(verb, "mute") == 0) {
        trace_writer_mute(writer, &(struct trace_mute){(uint32_t)a, 0, b});
    } else if (strcmp(verb, "cost") == 0) {
        trace_writer_calibration(writer,
                                 &(struct trace_calibration){1, {{0, (double)a, (double)b}}});
    } else if (strcmp(verb, "wait") == 0) {
        trace_writer_wait(writer, script->thread, &(struct trace_wait){a, b, c});
    } else if (strcmp(verb, "blocking") == 0) {
        struct trace_blocking blocking = {a, b, number(script), .waker_tid = (uint32_t)c};
        blocking.address = number(script);
        blocking.site.kind = (enum wait_kind)number(script);
        blocking.site.line = (uint32_t)number(script);
        blocking.site.in = script->rest;
        blocking.site.file = "src/program.c";
        trace_writer_blocking(writer, script->thread, &blocking);
    } else if (strcmp(verb, "trigger") == 0) {
        trace_writer_trigger(writer, &(struct trace_trigger){(uint32_t)a, script->thread, b, c});
    } else if (strcmp(verb, "root") == 0) {
        struct trace_node node = {TRACE_NONE, (uint32_t)a, b, c, c, 0};
        trace_writer_tree(writer,
                          &(struct trace_tree){script->thread, &node, 1, NULL, 0, .waits = NULL});
    } else {
        return false;
    }
    return true;
}

int main(int count, char **words)
{
    SCOPED(close_fd) int fd = count == 2 ? open(words[1], O_WRONLY | O_CREAT | O_TRUNC, 0600) : -1;
    SCOPED(free_pointer) char *line = NULL;
    struct script script = {0};
    struct error err = {.message = "usage: write-recording FILE < SCRIPT"};
    for (size_t room = 0; fd >= 0 && getline(&line, &room, stdin) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        script.rest = line;
        const char *verb = strsep(&script.rest, " ");
        if (!script.rest)
            break;
        if (strcmp(verb, "begin") == 0)
            begin(&script, fd);
        else if (strcmp(verb, "function") == 0)
            add_function(&script);
        else if (strcmp(verb, "thread") == 0)
            begin_thread(&script);
        else if (strcmp(verb, "note") == 0)
            trace_writer_note(script.writer, script.rest);
        else if (strcmp(verb, "missing") == 0)
            trace_writer_missing(script.writer, "some calls", "%s", script.rest);
        else if (strcmp(verb, "end") == 0 &&
                 trace_writer_finish(script.writer, number(&script), &err))
            return 0;
        else if (!add_event(&script, verb) && !add_record(&script, verb))
            break;
    }
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
