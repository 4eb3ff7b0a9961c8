/* Cycles by layer. As in a profile, a layer is charged from its label to the next. */

static __SIZE_TYPE__ ledger_bytes(const Explorer *e) {
  return sizeof(Ledger) + (e->subject.layer_count + 1) * sizeof ((Ledger *)0)->lines[0];
}

INLINE void drop_ledger(Ledger *ledger) {
  if (ledger && !--ledger->users) free(ledger);
}

/* Gives the path a ledger of its own, with all its cycles so far entered. */
static Ledger *settle(Explorer *e, Path *p) {
  if (p->ledger->users > 1) {
    Ledger *const own = calloc(1, ledger_bytes(e));
    if (!own) return e->trouble = NO_ROOM, p->ledger;
    __builtin_memcpy(own, p->ledger, ledger_bytes(e));
    p->ledger->users--, own->users = 1, p->ledger = own;
  }
  Ledger *const ledger = p->ledger;
  for (uint32_t n = 0; n <= e->subject.layer_count; n++)
    if (ledger->lines[n].is_open) ledger->lines[n].spent += p->cycles - ledger->opened_at;
  ledger->opened_at = p->cycles;
  return ledger;
}

static void open_layer(Explorer *e, Path *p, uint32_t layer) {
  Ledger *const ledger = settle(e, p);
  const uint32_t entry = e->subject.layer_count;
  ledger->first_layer = ledger->lines[entry].is_open ? most(ledger->first_layer, layer) : least(ledger->first_layer, layer);
  for (uint32_t n = 0; n <= entry; n++) ledger->lines[n].is_open = n == layer;
}

static void join_ledgers(Explorer *e, Path *into, Path *other) {
  Ledger *const kept = settle(e, into);
  const Ledger *const added = settle(e, other);
  for (uint32_t n = 0; n <= e->subject.layer_count; n++) {
    kept->lines[n].spent = most(kept->lines[n].spent, added->lines[n].spent);
    kept->lines[n].is_open |= added->lines[n].is_open;
  }
  kept->first_layer = most(kept->first_layer, added->first_layer);
  kept->opened_at = most(kept->opened_at, added->opened_at);
}
