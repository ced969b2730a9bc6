// Writes what the stepper saw as the recording that `perf record -e intel_pt//u` would have made.
//
//     encoder OUTPUT TERM,... STEPS [STEPS]
//
//     tsc, mtc, cyc  timing packets; a step takes a nanosecond and two cycles
//     coarse         without mtc, no time after a system call
//     noretcomp      no return compression
//     psb=BYTES      the distance between synchronisation points
//     cpus           a ring for each of two CPUs, between which the processes move; wide: with
//                    the records of a system-wide recording. Otherwise a ring for each thread
//     snapshot       pieces that overlap
//     overflow=STEP  the processor drops 500 steps from there
//     full=STEP      the ring is full there, for 500 steps
//     skip=STEPS     the trace starts late
//     repeat=STEPS   the steps between the first and the last mark repeat up to this total
//     pipe           the form for pipes
//
// It prints the number of steps that it encoded.
#define _GNU_SOURCE
#include <err.h>
#include <stdlib.h>

#include "packets.h"
#include "recording.h"
#include "steps.h"

enum { DROPPED_STEPS = 500, SLICE_STEPS = 3001, KERNEL_CYCLES = 2000, MOST_MAPS = 64 };

struct step {
    uint64_t address, value;
    char kind;
};

struct map {
    long step;  // The first that runs with it.
    uint64_t fields[8];
    char path[4096];
};

struct process {
    int pid, map_count, next_map;
    char name[16];
    struct map maps[MOST_MAPS];
    struct step *steps;
    long count, next, first_mark, last_mark, rounds;
};

static const char *terms;
static struct recording recording;
static struct unit units[2];
static struct process processes[2];
static FILE *sideband;
static long encoded, piece_size;

// Its value, 1 if it has none, or 0 if it is absent.
static long term(const char *name) {
    for (const char *rest = terms; (rest = strstr(rest, name)); rest++) {
        char after = rest[strlen(name)];
        if ((rest == terms || rest[-1] == ',') && strchr(",=", after))
            return after == '=' ? atol(rest + strlen(name) + 1) : 1;
    }
    return 0;
}

static void read_map(struct process *process, const char *line) {
    struct map *map = &process->maps[process->map_count++];
    uint64_t *fields = map->fields, end;
    char id[41];
    sscanf(line, "map %lx %lx %lx %40s %4095s", &fields[1], &end, &fields[3], id, map->path);
    fields[0] = PAIR(process->pid, process->pid), fields[2] = end - fields[1], fields[4] = 20;
    for (int index = 0; index < 20; index++)
        sscanf(id + 2 * index, "%2hhx", (unsigned char *)&fields[4] + 4 + index);
    fields[7] = PAIR(5, 2);  // Readable and executable; private.
    map->step = process->count;
}

static void read_steps(struct process *process, const char *path) {
    char line[4400];
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, "process %x %15s\n", &process->pid, process->name) != 2) err(1, "%s", path);
    while (fgets(line, sizeof line, file)) {
        if (line[0] == 'm') {
            read_map(process, line);
            continue;
        }
        if (process->count % 65536 == 0)
            process->steps = realloc(process->steps, (process->count + 65537) * sizeof(struct step));
        struct step *step = &process->steps[process->count];
        sscanf(line, "step %lx %c %lx", &step->address, &step->kind, &step->value);
        if (step->kind == MARK) process->last_mark = process->count;
        if (!process->first_mark) process->first_mark = process->last_mark;
        process->count++;
    }
    fclose(file);
    process->steps[process->count].address = 0;
    process->next = term("skip");
    long loop = process->last_mark - process->first_mark;
    if (term("repeat") && loop) process->rounds = (term("repeat") - process->count + loop - 1) / loop;
}

static struct stamp stamp(const struct process *process, const struct unit *unit) {
    return (struct stamp){process->pid, unit - units, unit->clock / 2};
}

#define NOTE(type, misc, ...) kernel_record(&recording, sideband, type, misc, stamp(process, unit), __VA_ARGS__)

static void note_maps(struct process *process, struct unit *unit) {
    for (; process->next_map < process->map_count; process->next_map++) {
        struct map *map = &process->maps[process->next_map];
        if (map->step > process->next) break;
        int misc = PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_BUILD_ID;
        NOTE(PERF_RECORD_MMAP2, misc, map->fields, sizeof map->fields, map->path);
    }
}

static void encode_step(struct unit *unit, const struct step *step) {
    if (!unit->is_on) put_ip(unit, TIP_PGE, step->address);
    unit->is_on = true;
    pass_time(unit, CYCLES_PER_STEP);
    if (step->kind == CALL || step->kind == INDIRECT_CALL) note_call(unit, step->value);
    if (step->kind == TAKEN || step->kind == NOT_TAKEN) put_tnt(unit, step->kind == TAKEN);
    if (step->kind == INDIRECT_CALL || step->kind == INDIRECT_JUMP) put_ip(unit, TIP, step[1].address);
    if (step->kind == RETURN) put_return(unit, step[1].address);
    if (step->kind == SYSCALL) turn_off(unit, 0);
    if (step->kind == PTWRITE) {
        flush_tnt(unit);
        put(unit, 0xb202, 2), put(unit, step->value, 8);
        put_ip(unit, FUP, step->address);
    }
    encoded++;
}

static void drop_steps(struct process *process, struct unit *unit, bool is_overflow) {
    flush_tnt(unit);
    process->next += DROPPED_STEPS;
    unit->clock += DROPPED_STEPS * CYCLES_PER_STEP;
    uint64_t address = process->steps[process->next].address;
    if (!is_overflow) {
        NOTE(PERF_RECORD_AUX, 0, WORDS(0, unit->written, PERF_AUX_FLAG_TRUNCATED), NULL);
        unit->is_on = false;
        return put_psb(unit, address);
    }
    put(unit, 0xf302, 2);
    unit->last_ip = unit->depth = 0;
    put_time(unit);
    if (unit->is_on) put_ip(unit, FUP, address);
}

// Runs a process for some steps, or to its end.
static void run(struct process *process, struct unit *unit, long steps) {
    const long overflow = term("overflow") ?: -1, full = term("full") ?: -1;
    for (; steps-- && process->next < process->count; process->next++) {
        if (process->next == process->last_mark && process->rounds > 0)
            process->rounds--, process->next = process->first_mark;
        if (process->next == overflow || process->next == full)
            drop_steps(process, unit, process->next == overflow);
        const struct step *step = &process->steps[process->next];
        if (!unit->is_on) {
            pass_time(unit, KERNEL_CYCLES / 2);
            note_maps(process, unit);
            pass_time(unit, KERNEL_CYCLES / 2);
            if (!unit->has_mtc && !term("coarse")) put_time(unit);
        }
        if (unit->written - unit->last_psb >= unit->psb_period) put_psb(unit, step->address);
        if (unit->written - unit->cuts[unit->cut_count] >= piece_size)
            unit->cuts[++unit->cut_count] = unit->written;
        encode_step(unit, step);
    }
    turn_off(unit, process->steps[process->next].address);
    pass_time(unit, KERNEL_CYCLES);
}

static void note_switch(struct process *process, struct unit *unit, int misc) {
    if (!term("wide")) return NOTE(PERF_RECORD_SWITCH, misc, NULL, 0, NULL);
    // The CPU is idle between two slices.
    struct stamp idle = stamp(process, unit), own = idle;
    idle.pid = 0;
    struct stamp from = misc ? own : idle, to = misc ? idle : own;
    int type = PERF_RECORD_SWITCH_CPU_WIDE, out = PERF_RECORD_MISC_SWITCH_OUT;
    kernel_record(&recording, sideband, type, out, from, WORDS(PAIR(to.pid, to.pid)), NULL);
    kernel_record(&recording, sideband, type, 0, to, WORDS(PAIR(from.pid, from.pid)), NULL);
}

static void run_slice(struct process *process, struct unit *unit, int round) {
    uint64_t thread = PAIR(process->pid, process->pid);
    if (round == 0) NOTE(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, WORDS(thread), process->name);
    if (round == 0) NOTE(PERF_RECORD_ITRACE_START, 0, WORDS(thread), NULL);
    if (recording.has_cpu) note_switch(process, unit, 0);
    unit->last_cyc = unit->clock += KERNEL_CYCLES;
    unit->depth = 0;
    round % 3 == 0 || !unit->written ? put_psb(unit, 0) : put_time(unit);
    run(process, unit, recording.has_cpu ? SLICE_STEPS : -1);
    if (process->next == process->count)
        NOTE(PERF_RECORD_EXIT, 0, WORDS(thread, thread, unit->clock / 2), NULL);
    else
        note_switch(process, unit, PERF_RECORD_MISC_SWITCH_OUT);
}

static void emit_ring(int ring) {
    struct unit *unit = &units[ring];
    fclose(unit->stream);
    int cpu = recording.has_cpu ? ring : -1, tid = processes[recording.has_cpu ? 0 : ring].pid;
    unit->cuts[++unit->cut_count] = unit->size;
    for (int piece = 0; unit->size && piece < unit->cut_count; piece++) {
        // A snapshot starts anywhere, even inside a packet.
        long start = unit->cuts[piece] - (piece && term("snapshot") ? piece_size / 2 : 0);
        emit_piece(&recording, ring, tid, cpu, unit->clock, unit->bytes, start, unit->cuts[piece + 1]);
    }
}

int main(int count, char **arguments) {
    if (count < 4 || count > 5) errx(2, "usage: encoder OUTPUT TERM,... STEPS [STEPS]");
    terms = arguments[2];
    piece_size = term("repeat") ? 2 << 20 : 701;
    char *records;
    size_t size;
    sideband = open_memstream(&records, &size);
    if (!(recording.file = fopen(arguments[1], "w"))) err(1, "%s", arguments[1]);
    recording.is_pipe = term("pipe"), recording.has_time = term("tsc"), recording.has_cpu = term("cpus");
    for (int index = 0; index < 2; index++) {
        if (index < count - 3) read_steps(&processes[index], arguments[3 + index]);
        units[index] = (struct unit){term("tsc"), term("mtc"), term("cyc"), !term("noretcomp"),
                                     term("psb") ?: 4096, .clock = 2000000000000, .tnt = 1};
        units[index].stream = open_memstream(&units[index].bytes, &units[index].size);
    }
    for (int round = 0, is_busy = true; is_busy; round++) {
        is_busy = false;
        uint64_t start = units[units[1].clock > units[0].clock].clock + KERNEL_CYCLES;
        for (int index = 0; index < 2; index++) {
            if (processes[index].next >= processes[index].count) continue;
            struct unit *unit = &units[(index + (round + 1) / 2) % 2];
            unit->clock = start + 100 * index, is_busy = true;
            run_slice(&processes[index], unit, round);
        }
    }
    fclose(sideband);

    begin_recording(&recording, 1 | BRANCH | term("tsc") * TSC | term("cyc") * CYC |
                                    term("mtc") * (MTC | MTC_PERIOD << 14) | term("noretcomp") * NORETCOMP);
    uint64_t switches = recording.has_cpu ? 2 + term("wide") : 0;
    record(recording.file, AUXTRACE_INFO, 0,
           WORDS(1, PT_TYPE, 1, 1, 0, 1, TSC, NORETCOMP, switches, term("snapshot"), recording.has_cpu,
                 MTC, 15 << 14, CYCLES_PER_CRYSTAL, 1, CYC, BUS_RATIO, 0));
    // perf looks ahead for the trace only in a file.
    if (!recording.is_pipe) emit(recording.file, records, size);
    emit_ring(0), emit_ring(1);
    if (recording.is_pipe) emit(recording.file, records, size);
    end_recording(&recording);
    printf("%ld\n", encoded);
    return fclose(recording.file);
}
