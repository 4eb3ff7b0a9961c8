/* The parts of the C library that keep state, as C that can be followed like the program's own. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

/* Fixed files. `open` comes first: the follower reads it. */
struct ew_file { char open, ended; int pushed; size_t at, size; const char *content; };

void *ew_fopen(struct ew_file *f) {
  f->open = 1, f->ended = 0, f->pushed = EOF, f->at = 0;
  return f;
}
int ew_open(struct ew_file *f) { return ew_fopen(f), 0x7ED0; }
int ew_access(struct ew_file *f, int mode) { return -!!(mode & 3); } /* it cannot be written or run */
int ew_fclose(struct ew_file *f) { return f->open = 0; }
int ew_close(struct ew_file *f) { return f->open = 0; }
int ew_feof(struct ew_file *f) { return f->ended; }
int ew_ferror(struct ew_file *f) { return 0; }
void ew_clearerr(struct ew_file *f) { f->ended = 0; }
long ew_ftell(struct ew_file *f) { return f->at - (f->pushed != EOF); }

int ew_fgetc(struct ew_file *f) {
  int c = f->pushed;
  if (c != EOF) return f->pushed = EOF, c;
  return f->at < f->size ? (unsigned char)f->content[f->at++] : (f->ended = 1, EOF);
}
int ew_getc(struct ew_file *f) { return ew_fgetc(f); }
int ew_ungetc(int c, struct ew_file *f) { return c == EOF ? EOF : (f->ended = 0, f->pushed = (unsigned char)c); }

off_t ew_lseek(struct ew_file *f, off_t by, int from) {
  by += from == SEEK_SET ? 0 : from == SEEK_CUR ? ew_ftell(f) : (long)f->size;
  return by < 0 ? -1 : (f->ended = 0, f->pushed = EOF, f->at = by, by);
}
int ew_fseek(struct ew_file *f, long by, int from) { return -(ew_lseek(f, by, from) < 0); }
void ew_rewind(struct ew_file *f) { ew_lseek(f, 0, SEEK_SET); }

ssize_t ew_read(struct ew_file *f, char *to, size_t wanted) {
  size_t first = wanted && f->pushed != EOF, count = f->at < f->size ? f->size - f->at : 0;
  if (first) *to = ew_fgetc(f);
  if (count >= wanted - first) count = wanted - first;
  else f->ended = 1;
  if (count) memcpy(to + first, f->content + f->at, count);
  f->at += count;
  return first + count;
}
size_t ew_fread(char *to, size_t size, size_t count, struct ew_file *f) {
  return size ? ew_read(f, to, size * count) / size : 0;
}

/* The bytes to the end of a line. Where it has no end, one more, so that reading them finds the end of the file. */
static size_t line(struct ew_file *f, int last) {
  size_t first = f->pushed != EOF, rest = f->at < f->size ? f->size - f->at : 0;
  if (first && f->pushed == (unsigned char)last) return 1;
  const char *end = rest ? memchr(f->content + f->at, last, rest) : 0;
  return first + 1 + (end ? (size_t)(end - (f->content + f->at)) : rest);
}
char *ew_fgets(char *to, int room, struct ew_file *f) {
  if (room < 1) return 0;
  size_t wanted = line(f, '\n'), count = ew_read(f, to, wanted < (size_t)room ? wanted : room - 1);
  return count || room == 1 ? (to[count] = 0, to) : 0;
}
ssize_t ew_getdelim(char **to, size_t *room, int last, struct ew_file *f) {
  if (!*to || *room < f->size + 3) { /* room for any line, so that it is allocated once */
    char *more = malloc(f->size + 3);
    if (!more) return -1;
    free(*to);
    *to = more, *room = f->size + 3;
  }
  ssize_t count = ew_read(f, *to, line(f, last));
  (*to)[count] = 0;
  return count ? count : -1;
}
ssize_t ew_getline(char **to, size_t *room, struct ew_file *f) { return ew_getdelim(to, room, '\n', f); }

/* Strings. */
char *ew_strndup(const char *text, size_t most) {
  size_t length = strnlen(text, most);
  char *copy = malloc(length + 1);
  if (copy) memcpy(copy, text, length), copy[length] = 0;
  return copy;
}
char *ew_strdup(const char *text) {
  char *copy = malloc(strlen(text) + 1);
  return copy ? strcpy(copy, text) : 0;
}
char *ew_strsep(char **rest, const char *between) {
  char *start = *rest;
  if (!start) return 0;
  char *end = start + strcspn(start, between);
  *rest = *end ? (*end = 0, end + 1) : 0;
  return start;
}
char *ew_strtok_r(char *text, const char *between, char **rest) {
  if (text) *rest = text;
  if (*rest) *rest += strspn(*rest, between);
  return *rest && **rest ? ew_strsep(rest, between) : (*rest = 0);
}
char *ew_strtok(char *text, const char *between) {
  static char *rest;
  return ew_strtok_r(text, between, &rest);
}

/* Options. As in musl, getopt stops at the first operand, and getopt_long moves options in front of operands. */
char *ew_optarg;
int ew_optind = 1, ew_opterr = 1, ew_optopt;
static int letter; /* the place in a word of several short options */

static int refused(char *const *words, const char *listed, const char *why, const char *name, int length, int missing) {
  if (ew_opterr && *listed != ':') fprintf(stderr, "%s: %s: %.*s\n", words[0], why, length, name);
  return missing && *listed == ':' ? ':' : '?';
}

int ew_getopt(int count, char *const *words, const char *listed) {
  if (!ew_optind) ew_optind = 1, letter = 0;
  char *word = ew_optind < count ? words[ew_optind] : 0;
  if (!word) return -1;
  if (word[0] != '-') return *listed == '-' ? (ew_optarg = words[ew_optind++], 1) : -1;
  if (!word[1]) return -1;
  if (word[1] == '-' && !word[2]) return ew_optind++, -1;
  char *name = word + ++letter;
  int c = (unsigned char)*name;
  if (!name[1]) ew_optind++, letter = 0;
  listed += *listed == '-' || *listed == '+';
  const char *found = c == ':' ? 0 : strchr(listed, c);
  if (!found) return ew_optopt = c, refused(words, listed, "unrecognized option", name, 1, 0);
  if (found[1] != ':') return c;
  ew_optarg = 0;
  if (letter) ew_optarg = name + 1, ew_optind++, letter = 0;
  else if (found[2] != ':') ew_optarg = words[ew_optind++];
  return ew_optind > count ? (ew_optopt = c, refused(words, listed, "option requires an argument", name, 1, 1)) : c;
}

static int any_option(int count, char *const *words, const char *listed, const struct option *all, int *number, int single) {
  char *word = words[ew_optind];
  ew_optarg = 0;
  if (letter || !all || word[0] != '-' || !word[1] || (word[1] == '-' ? !word[2] : !single))
    return ew_getopt(count, words, listed);
  char *name = word + 1 + (word[1] == '-');
  int length = strcspn(name, "="), matches = 0, found = 0;
  const char *letters = listed + (*listed == '-' || *listed == '+');
  for (int i = 0; all[i].name; i++) {
    if (strncmp(all[i].name, name, length)) continue;
    found = i, matches++;
    if (!all[i].name[length]) { matches = 1; break; }
  }
  if (word[1] != '-' && (matches != 1 || (length == 1 && strchr(letters, *name)))) return ew_getopt(count, words, listed);
  ew_optind++;
  if (matches != 1)
    return ew_optopt = 0, refused(words, letters, matches ? "option is ambiguous" : "unrecognized option", name, -1, 0);
  const struct option *own = all + found;
  if (name[length] && !own->has_arg)
    return ew_optopt = own->val, refused(words, letters, "option does not take an argument", own->name, -1, 0);
  if (name[length]) ew_optarg = name + length + 1;
  else if (own->has_arg == required_argument) {
    if (!(ew_optarg = words[ew_optind]))
      return ew_optopt = own->val, refused(words, letters, "option requires an argument", own->name, -1, 1);
    ew_optind++;
  }
  if (number) *number = found;
  return own->flag ? (*own->flag = own->val, 0) : own->val;
}

static int next_option(int count, char **words, const char *listed, const struct option *all, int *number, int single) {
  if (!ew_optind) ew_optind = 1, letter = 0;
  int operands = ew_optind, at = ew_optind;
  if (*listed != '+' && *listed != '-')
    while (at < count && words[at] && (words[at][0] != '-' || !words[at][1])) at++;
  if (at >= count || !words[at]) return -1;
  ew_optind = at;
  int found = any_option(count, words, listed, all, number, single);
  for (; at < ew_optind && at < count; at++, operands++) {
    char *word = words[at];
    for (int i = at; i > operands; i--) words[i] = words[i - 1];
    words[operands] = word;
  }
  ew_optind -= at - operands;
  return found;
}
int ew_getopt_long(int count, char **words, const char *listed, const struct option *all, int *number) {
  return next_option(count, words, listed, all, number, 0);
}
int ew_getopt_long_only(int count, char **words, const char *listed, const struct option *all, int *number) {
  return next_option(count, words, listed, all, number, 1);
}
