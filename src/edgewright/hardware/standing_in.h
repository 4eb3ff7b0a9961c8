/* Generated RTL, as it stands in for units of the simulator. Python reads this file too. */

typedef enum { SOUND, NO_ANSWER, RAISED_ERROR, LEFT_MEMORY, BROKE_HANDSHAKE, BROKE_XIF } RtlFault;

extern int rtl_fault;
extern uint64_t rtl_busy_cycles, rtl_instructions;

void rtl_reset(int with_stalls);
int rtl_access(uint32_t address, uint32_t *value, int writes, uint64_t *cycle);
int rtl_execute(uint32_t word, const int32_t *operands, int32_t *result, uint64_t *cycle);
