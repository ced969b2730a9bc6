// One processor's trace unit, after the chapter on Intel PT in Intel's manual.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

// Core cycles and the time stamp counter run at one rate, 2 GHz.
enum { CYCLES_PER_STEP = 2, CYCLES_PER_CRYSTAL = 64, MTC_PERIOD = 3, BUS_RATIO = 20 };

struct unit {
    bool has_tsc, has_mtc, has_cyc, compresses_returns;
    long psb_period;

    FILE *stream;
    char *bytes;
    size_t size;
    long written, last_psb;
    long cuts[2048], cut_count;  // Where the recorder copied the ring out.

    bool is_on;
    uint64_t clock, last_cyc, last_ip;
    unsigned tnt;  // A 1, then the outcomes that are not written yet.
    uint64_t returns[64];
    unsigned top, depth;
};

static void put(struct unit *unit, uint64_t value, int size) {
    for (unit->written += size; size--; value >>= 8) putc_unlocked(value, unit->stream);
}

static void put_cyc(struct unit *unit) {
    uint64_t cycles = unit->clock - unit->last_cyc;
    if (!unit->has_cyc || !cycles) return;
    unit->last_cyc = unit->clock;
    put(unit, 3 | (cycles > 31) << 2 | cycles << 3, 1);
    for (cycles >>= 5; cycles; cycles >>= 7) put(unit, (cycles > 127) | cycles << 1, 1);
}

static void flush_tnt(struct unit *unit) {
    if (unit->tnt > 1) put_cyc(unit), put(unit, unit->tnt << 1, 1);
    unit->tnt = 1;
}

static void put_tnt(struct unit *unit, bool is_taken) {
    unit->tnt = unit->tnt << 1 | is_taken;
    if (unit->tnt >= 64) flush_tnt(unit);
}

enum { TIP = 0x0d, TIP_PGE = 0x11, TIP_PGD = 0x01, FUP = 0x1d };

// An address of 0 is left out. Any other leaves out the bytes that it shares with the last one.
static void put_ip(struct unit *unit, int opcode, uint64_t ip) {
    flush_tnt(unit);
    if (opcode != FUP) put_cyc(unit);
    uint64_t change = ip ^ unit->last_ip;
    int form = !ip ? 0 : change >> 16 == 0 ? 1 : change >> 32 == 0 ? 2 : 3;
    put(unit, opcode | form << 5, 1);
    put(unit, ip, 2 * form);
    if (ip) unit->last_ip = ip;
}

static void pass_time(struct unit *unit, uint64_t cycles) {
    const uint64_t period = CYCLES_PER_CRYSTAL << MTC_PERIOD, end = unit->clock + cycles;
    while (unit->has_mtc && (unit->clock / period + 1) * period <= end) {
        unit->clock = (unit->clock / period + 1) * period;
        put_cyc(unit);
        put(unit, 0x59 | unit->clock / period << 8, 2);
    }
    unit->clock = end;
}

static void put_time(struct unit *unit) {
    if (!unit->has_tsc) return;
    put_cyc(unit);
    put(unit, 0x19 | unit->clock << 8, 8);
    uint64_t crystal = unit->clock / CYCLES_PER_CRYSTAL, rest = unit->clock % CYCLES_PER_CRYSTAL;
    if (unit->has_mtc) put(unit, 0x7302 | (crystal & 0xffff) << 16 | rest << 40, 7);
}

static void put_psb(struct unit *unit, uint64_t next_ip) {
    flush_tnt(unit);
    unit->last_psb = unit->written;
    unit->last_ip = unit->depth = 0;
    for (int pair = 0; pair < 8; pair++) put(unit, 0x8202, 2);
    put_time(unit);
    put(unit, 0x0302 | BUS_RATIO << 16, 4);  // CBR
    put(unit, 0x0199, 2);                    // MODE.Exec: 64 bits
    if (unit->is_on) put_ip(unit, FUP, next_ip);
    put(unit, 0x2302, 2);
}

static void put_return(struct unit *unit, uint64_t target) {
    if (unit->compresses_returns && unit->depth && unit->returns[unit->top % 64] == target) {
        unit->top--, unit->depth--;
        return put_tnt(unit, true);
    }
    unit->depth = 0;
    put_ip(unit, TIP, target);
}

static void note_call(struct unit *unit, uint64_t return_address) {
    unit->returns[++unit->top % 64] = return_address;
    unit->depth += unit->depth < 64;
}

// An interrupt, or the entry to the kernel of the last instruction when `next_ip` is 0.
static void turn_off(struct unit *unit, uint64_t next_ip) {
    if (!unit->is_on) return;
    if (next_ip) put_ip(unit, FUP, next_ip);
    put_ip(unit, TIP_PGD, 0);
    unit->is_on = false;
}
