/* Preloaded, this lets a process run the machine code of AMX on a CPU that has none. It carries out
   each tile instruction when that raises SIGILL, by the rules of Intel's manual, and aborts where
   the hardware would fault. It also stands in for Linux, whose leave a process needs, and which
   refuses that if AMX_REFUSED is set. On a CPU with AMX it does nothing but that refusal. */
#define _GNU_SOURCE
#include <cpuid.h>
#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <x86intrin.h>

enum { TILES = 8, MOST_ROWS = 16, MOST_BYTES = 64 };
enum { GET_SUPPORTED_STATE = 0x1021, REQUEST_STATE = 0x1023, TILE_DATA = 18 };
enum { CPUID_OF_AMX = 1 << 22 | 1 << 24 | 1 << 25, TRAP_FLAG = 0x100 };
enum { NO_PREFIX, PREFIX_66, PREFIX_F3, PREFIX_F2 };

typedef struct {
  uint8_t palette, start_row, reserved[14];
  uint16_t bytes[16];
  uint8_t rows[16];
} configuration;

static __thread configuration shapes;
static __thread uint8_t tiles[TILES][MOST_ROWS][MOST_BYTES];
static int is_granted;
static int has_hardware;

static void expect(int holds, const char* rule) {
  if (holds) return;
  fprintf(stderr, "AMX fault: %s\n", rule);
  abort();
}

static void configure(const configuration* given) {
  static const configuration none;
  memset(tiles, 0, sizeof tiles);
  shapes = given && given->palette ? *given : none;
  expect(shapes.palette <= 1 && shapes.start_row == 0, "the palette is 0 or 1");
  expect(!memcmp(shapes.reserved, none.reserved, sizeof none.reserved), "reserved bytes are zero");
  for (int tile = 0; tile < 16; ++tile) {
    expect(shapes.rows[tile] <= (tile < TILES ? MOST_ROWS : 0) && shapes.bytes[tile] <= MOST_BYTES,
           "there are 8 tiles of at most 16 rows of 64 bytes");
    expect(!shapes.rows[tile] == !shapes.bytes[tile], "a tile has both extents or neither");
  }
}

static void use(int tile) {
  expect(is_granted, "a process asks Linux before it uses a tile");
  expect(tile < TILES && shapes.rows[tile] > 0, "a tile is configured before its use");
  expect(shapes.bytes[tile] % 4 == 0, "a row holds whole words");
}

static float flushed(float value) { return fpclassify(value) == FP_SUBNORMAL ? 0 : value; }

static float bfloat_at(const uint8_t* bytes) {
  float value = 0;
  memcpy((char*)&value + 2, bytes, 2);
  return flushed(value);
}

static void add_bfloats(uint8_t* sum, const uint8_t* row, int weights, int byte) {
  float halves[2] = {0, 0};
  for (int word = 0; word < shapes.rows[weights]; ++word) {
    for (int half = 0; half < 2; ++half) {
      const double product = (double)bfloat_at(row + 4 * word + 2 * half) *
                             bfloat_at(tiles[weights][word] + byte + 2 * half);
      halves[half] = flushed((float)(halves[half] + product));
    }
  }
  float total;
  memcpy(&total, sum, 4);
  total = flushed(flushed(total) + flushed(halves[0] + halves[1]));
  memcpy(sum, &total, 4);
}

static void add_bytes(uint8_t* sum, const uint8_t* row, int weights, int byte, int prefix) {
  const int is_data_signed = prefix == PREFIX_F2 || prefix == PREFIX_F3;
  const int are_weights_signed = prefix == PREFIX_F2 || prefix == PREFIX_66;
  uint32_t total;
  memcpy(&total, sum, 4);
  for (int term = 0; term < 4 * shapes.rows[weights]; ++term) {
    const uint8_t weight = tiles[weights][term / 4][byte + term % 4];
    total += (uint32_t)((is_data_signed ? (int8_t)row[term] : row[term]) *
                        (are_weights_signed ? (int8_t)weight : weight));
  }
  memcpy(sum, &total, 4);
}

static void multiply(int sums, int data, int weights, int on_bfloats, int prefix) {
  use(sums);
  use(data);
  use(weights);
  expect(sums != data && sums != weights && data != weights, "a product takes three tiles");
  expect(shapes.rows[sums] == shapes.rows[data] && shapes.bytes[sums] == shapes.bytes[weights] &&
             shapes.bytes[data] == 4 * shapes.rows[weights],
         "the shapes of a product's tiles agree");
  for (int row = 0; row < shapes.rows[sums]; ++row) {
    for (int byte = 0; byte < shapes.bytes[sums]; byte += 4) {
      if (on_bfloats) add_bfloats(tiles[sums][row] + byte, tiles[data][row], weights, byte);
      if (!on_bfloats) add_bytes(tiles[sums][row] + byte, tiles[data][row], weights, byte, prefix);
    }
  }
}

/* A load or a store takes the scaled index as its stride. */
typedef struct {
  uint8_t* base;
  int64_t scaled_index;
  const uint8_t* next;
} memory_operand;

static memory_operand operand_of(const uint8_t* code, const greg_t* registers) {
  static const int numbered[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                 REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                 REG_R12, REG_R13, REG_R14, REG_R15};
  const int mode = code[4] >> 6;
  const int has_sib = (code[4] & 7) == 4;
  const int base = code[4 + has_sib] & 7;
  const int has_base = mode != 0 || base != 5;
  memory_operand operand = {NULL, 0, code + 5 + has_sib};
  const int index = has_sib ? (code[5] >> 3 & 7) | (~code[1] >> 3 & 8) : 4;
  if (index != 4) operand.scaled_index = registers[numbered[index]] * (1 << (code[5] >> 6));
  int32_t displacement = mode == 1 ? (int8_t)*operand.next++ : 0;
  if (mode == 2 || !has_base) {
    memcpy(&displacement, operand.next, 4);
    operand.next += 4;
  }
  const greg_t origin = has_base  ? registers[numbered[base | (~code[1] >> 2 & 8)]]
                        : has_sib ? 0
                                  : (greg_t)operand.next;
  operand.base = (uint8_t*)(origin + displacement);
  return operand;
}

static void move(int tile, memory_operand memory, int is_store) {
  use(tile);
  for (int row = 0; row < shapes.rows[tile]; ++row) {
    uint8_t* there = memory.base + row * memory.scaled_index;
    memcpy(is_store ? there : tiles[tile][row], is_store ? tiles[tile][row] : there,
           shapes.bytes[tile]);
  }
}

static void on_illegal_instruction(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)info;
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  const uint8_t* code = (const uint8_t*)registers[REG_RIP];
  expect(code[0] == 0xc4 && (code[1] & 0x1f) == 2 && !(code[2] & 0x84), "it is of AMX");
  const int prefix = code[2] & 3;
  const int opcode = code[3];
  const int tile = (code[4] >> 3 & 7) | (~code[1] >> 4 & 8);
  const uint8_t* next = code + 5;
  if (opcode == 0x5e || (opcode == 0x5c && prefix == PREFIX_F3)) {
    multiply(tile, (code[4] & 7) | (~code[1] >> 2 & 8), ~code[2] >> 3 & 15, opcode == 0x5c, prefix);
  } else if (opcode == 0x49 && prefix == NO_PREFIX && code[4] == 0xc0) {
    configure(NULL);
  } else {
    const memory_operand memory = operand_of(code, registers);
    next = memory.next;
    if (opcode == 0x49 && prefix == NO_PREFIX) {
      configuration given;
      memcpy(&given, memory.base + memory.scaled_index, sizeof given);
      configure(&given);
    } else {
      expect(opcode == 0x4b && prefix != NO_PREFIX && (code[4] & 7) == 4, "it is known here");
      move(tile, memory, prefix == PREFIX_F3);
    }
  }
  registers[REG_RIP] = (greg_t)next;
}

/* Few systems can trap CPUID. So after a question to Linux, this steps up to the next one. */
static void on_step(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)info;
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  if (memcmp((const void*)registers[REG_RIP], "\x0f\xa2", 2) || (int)registers[REG_RAX] != 7)
    return;
  unsigned a, b, c, d;
  __cpuid_count(7, (unsigned)registers[REG_RCX], a, b, c, d);
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d | CPUID_OF_AMX;
  registers[REG_RIP] += 2;
  registers[REG_EFL] &= ~TRAP_FLAG;
}

static long (*next_syscall)(long, ...);

long syscall(long number, ...) {
  long given[6];
  va_list list;
  va_start(list, number);
  for (int i = 0; i < 6; ++i) given[i] = va_arg(list, long);
  va_end(list);
  const int asked = number == SYS_arch_prctl ? (int)given[0] : 0;
  if (asked == REQUEST_STATE && getenv("AMX_REFUSED")) {
    errno = EPERM;
    return -1;
  }
  if (asked == REQUEST_STATE && !has_hardware) {
    is_granted |= (int)given[1] == TILE_DATA;
    return 0;
  }
  if (asked == GET_SUPPORTED_STATE && !has_hardware) {
    *(uint64_t*)given[1] = 1 << TILE_DATA;
    __writeeflags(__readeflags() | TRAP_FLAG);
    return 0;
  }
  return next_syscall(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}

__attribute__((constructor)) static void start(void) {
  next_syscall = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
  uint64_t state = 0;
  has_hardware =
      !next_syscall(SYS_arch_prctl, GET_SUPPORTED_STATE, &state) && state >> TILE_DATA & 1;
  struct sigaction action = {.sa_sigaction = on_illegal_instruction, .sa_flags = SA_SIGINFO};
  sigaction(SIGILL, &action, NULL);
  action.sa_sigaction = on_step;
  sigaction(SIGTRAP, &action, NULL);
}
