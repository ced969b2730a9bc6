// A perf.data with two events: intel_pt, and the dummy that carries the other records.
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { ATTR = 64, FINISHED_ROUND = 68, AUXTRACE_INFO = 70, AUXTRACE = 71, FEATURE = 80 };
enum { PT_TYPE = 8, TRACE_ID = 1, DUMMY_ID = 2, ATTR_SIZE = 112, MOST_PIECES = 4096 };
enum { CYC = 1 << 1, MTC = 1 << 9, TSC = 1 << 10, NORETCOMP = 1 << 11, BRANCH = 1 << 13 };

struct recording {
    FILE *file;
    bool is_pipe, has_time, has_cpu;
    struct perf_event_attr attrs[2];
    uint64_t data_start, piece_count, pieces[MOST_PIECES][2];
};

// Who made a record, and when.
struct stamp {
    uint32_t pid, cpu;
    uint64_t time;
};

#define WORDS(...) (uint64_t[]){__VA_ARGS__}, sizeof (uint64_t[]){__VA_ARGS__}
#define PAIR(low, high) ((uint32_t)(low) | (uint64_t)(high) << 32)

static void emit(FILE *file, const void *bytes, size_t size) { fwrite(bytes, 1, size, file); }

static void emit_padded(FILE *file, const void *bytes, size_t size) {
    emit(file, bytes, size);
    emit(file, &(uint64_t){0}, -size % 8);
}

static void record(FILE *file, int type, int misc, const void *body, size_t size) {
    emit(file, &(struct perf_event_header){type, misc, 8 + size}, 8);
    emit(file, body, size);
}

// A record from the kernel: fields, a name unless it is null, and the stamp.
static void kernel_record(const struct recording *recording, FILE *file, int type, int misc,
                          struct stamp stamp, const void *fields, size_t size, const char *name) {
    uint64_t body[600] = {0}, *end = body + size / 8;
    if (size) memcpy(body, fields, size);
    if (name) end += strlen(strcpy((char *)end, name)) / 8 + 1;
    *end++ = PAIR(stamp.pid, stamp.pid);
    if (recording->has_time) *end++ = stamp.time;
    if (recording->has_cpu) *end++ = stamp.cpu;
    *end++ = type == PERF_RECORD_AUX || type == PERF_RECORD_ITRACE_START ? TRACE_ID : DUMMY_ID;
    record(file, type, misc, body, (end - body) * 8);
}

static void emit_string(FILE *file, const char *text) {
    char padded[60] = {0};
    emit(file, &(uint32_t){sizeof padded}, 4);
    emit(file, strcpy(padded, text), sizeof padded);
}

enum { ARCH = 6, NRCPUS = 7, EVENT_DESC = 12, TRACE_INDEX = 18 };
static const int FEATURES[] = {ARCH, NRCPUS, EVENT_DESC, TRACE_INDEX};

static size_t feature(const struct recording *recording, int number, char *out, size_t room) {
    FILE *file = fmemopen(out, room, "w");
    if (number == ARCH) emit_string(file, "x86_64");
    if (number == NRCPUS) emit(file, WORDS(PAIR(2, 2)));
    if (number == TRACE_INDEX) emit(file, &recording->piece_count, 8 + 16 * recording->piece_count);
    if (number == EVENT_DESC) emit(file, WORDS(PAIR(2, ATTR_SIZE)));
    for (int event = 0; number == EVENT_DESC && event < 2; event++) {
        emit(file, &recording->attrs[event], ATTR_SIZE);
        emit(file, &(uint32_t){1}, 4);
        emit_string(file, event ? "dummy:u" : "intel_pt//u");
        emit(file, WORDS(TRACE_ID + event));
    }
    size_t size = ftell(file);
    fclose(file);
    return size;
}

static void begin_recording(struct recording *recording, uint64_t config) {
    FILE *file = recording->file;
    uint64_t fields = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_IDENTIFIER |
                      recording->has_time * PERF_SAMPLE_TIME | recording->has_cpu * PERF_SAMPLE_CPU;
    struct perf_event_attr *attrs = recording->attrs;
    attrs[0] = attrs[1] = (struct perf_event_attr){
        .type = PT_TYPE, .size = ATTR_SIZE, .config = config, .sample_period = 1,
        .sample_type = fields, .exclude_kernel = 1, .exclude_hv = 1, .sample_id_all = 1};
    attrs[1].type = PERF_TYPE_SOFTWARE, attrs[1].config = PERF_COUNT_SW_DUMMY;
    attrs[1].mmap = attrs[1].mmap2 = attrs[1].comm = attrs[1].task = 1;
    attrs[1].context_switch = recording->has_cpu;
    emit(file, "PERFILE2", 8);
    if (!recording->is_pipe) {
        emit(file, WORDS(104, ATTR_SIZE + 16, 120, 2 * (ATTR_SIZE + 16), 0, 0, 0, 0, 0, 0, 0, 0));
        emit(file, WORDS(TRACE_ID, DUMMY_ID));
        emit(file, &attrs[0], ATTR_SIZE), emit(file, WORDS(104, 8));
        emit(file, &attrs[1], ATTR_SIZE), emit(file, WORDS(112, 8));
        recording->data_start = ftell(file);
        return;
    }
    emit(file, WORDS(16));
    uint64_t body[128];
    for (int event = 0; event < 2; event++) {
        memcpy(body, &attrs[event], ATTR_SIZE);
        body[ATTR_SIZE / 8] = TRACE_ID + event;
        record(file, ATTR, 0, body, ATTR_SIZE + 8);
    }
    for (int index = 0; index < 3; index++) {
        body[0] = FEATURES[index];
        record(file, FEATURE, 0, body, 8 + feature(recording, body[0], (char *)(body + 1), 1000));
    }
}

// A piece of the trace of a CPU, or of a thread when `cpu` is -1.
static void emit_piece(struct recording *recording, int ring, int tid, int cpu, uint64_t reference,
                       const char *trace, uint64_t start, uint64_t end) {
    uint64_t *entry = recording->pieces[recording->piece_count++], size = (end - start + 7) & ~7;
    entry[0] = ftell(recording->file), entry[1] = 48;
    record(recording->file, AUXTRACE, 0, WORDS(size, start, reference, PAIR(ring, tid), PAIR(cpu, 0)));
    emit_padded(recording->file, trace + start, end - start);
}

static void end_recording(struct recording *recording) {
    static char section[sizeof recording->pieces + 16];
    FILE *file = recording->file;
    record(file, FINISHED_ROUND, 0, "", 0);
    if (recording->is_pipe) return;
    uint64_t data_end = ftell(file), offset = data_end + 4 * 16, bits = 0;
    for (int index = 0; index < 4; index++) {
        uint64_t size = feature(recording, FEATURES[index], section, sizeof section);
        emit(file, WORDS(offset, size));
        offset += size, bits |= 1 << FEATURES[index];
    }
    for (int index = 0; index < 4; index++)
        emit(file, section, feature(recording, FEATURES[index], section, sizeof section));
    fseek(file, 40, SEEK_SET);
    emit(file, WORDS(recording->data_start, data_end - recording->data_start, 0, 0, bits));
}
