/* Loops of the kinds that firmware has. T is the type of their data, and N a size; n is given as N too. */
#include <stdint.h>
#include <string.h>

typedef __typeof__((T)0 + 0) Wide;
#define FOR(i, n) for (int i = 0; i < (n); i++)
#define LONG (8 * N)

/* Linear algebra */
Wide dot(const T *a, const T *b, int n) { Wide s = 0; FOR(i, 8 * n) s += a[i] * b[i]; return s; }
void scaled_sum(T *y, const T *x, T gain, int n) { FOR(i, 8 * n) y[i] += gain * x[i]; }
void matrix_vector(T *restrict y, const T *m, const T *x, int n) { FOR(i, n) { Wide s = 0; FOR(j, n) s += m[i * n + j] * x[j]; y[i] = s; } }
void matrix_product(T c[N][N], const T a[N][N], const T b[N][N]) { FOR(i, N) FOR(j, N) { Wide s = 0; FOR(k, N) s += a[i][k] * b[k][j]; c[i][j] = s; } }
void transpose(T b[N][N], const T a[N][N]) { FOR(i, N) FOR(j, N) b[j][i] = a[i][j]; }
void outer_product(T m[N][N], const T *a, const T *b) { FOR(i, N) FOR(j, N) m[i][j] += a[i] * b[j]; }
void substitute(T *x, const T l[N][N]) { FOR(i, N) { Wide s = x[i]; FOR(j, i) s -= l[i][j] * x[j]; x[i] = s / (Wide)(i + 1); } }
void sparse_product(T *y, const T *values, const uint8_t *columns, const T *x) { FOR(i, N) { Wide s = 0; FOR(k, 6) s += values[6 * i + k] * x[columns[6 * i + k] % N]; y[i] = s; } }

/* Signals */
void fir(T *restrict y, const T *x, const T *taps, int n) { FOR(i, 4 * n) { Wide s = 0; FOR(k, 24) s += x[i + k] * taps[k]; y[i] = s; } }
void biquad(T *x, const T *c) { Wide p = 0, q = 0; FOR(i, LONG) { Wide v = x[i], y = c[0] * v + p; p = (c[1] * v - c[3] * y + q) / 4; q = (c[2] * v - c[4] * y) / 4; x[i] = y; } }
void correlate(Wide *restrict r, const T *x) { FOR(lag, 12) { Wide s = 0; for (int i = lag; i < LONG; i++) s += x[i] * x[i - lag]; r[lag] = s; } }
void moving_mean(T *restrict y, const T *x, int n) { Wide s = 0; FOR(i, 8 * n) { s += x[i + 5] - x[i]; y[i] = s / 5; } }
Wide goertzel(const T *x, Wide c) { Wide a = 0, b = 0; FOR(i, LONG) { Wide v = x[i] + c * a / 64 - b; b = a; a = v; } return a * a + b * b; }
void butterflies(T *re, T *im, const T *w) { FOR(stage, 4) FOR(i, N) { Wide a = re[i + N] * w[2 * i] - im[i + N] * w[2 * i + 1], b = re[i + N] * w[2 * i + 1] + im[i + N] * w[2 * i]; re[i + N] = re[i] - a; im[i + N] = im[i] - b; re[i] += a; im[i] += b; } }
void haar(T *restrict y, const T *x) { FOR(i, LONG / 2) { y[i] = (x[2 * i] + x[2 * i + 1]) / 2; y[LONG / 2 + i] = x[2 * i] - x[2 * i + 1]; } }
int crossings(const T *x, int n) { int c = 0; FOR(i, 8 * n) c += (x[i] < 1) != (x[i + 1] < 1); return c; }
void polynomial(T *x, const T *c) { FOR(i, 2 * N) { Wide s = 0; FOR(k, 7) s = s * x[i] + c[k]; x[i] = s; } }
void normalise(T *x, int n) { Wide most = 1; FOR(i, 4 * n) if (x[i] > most) most = x[i]; FOR(i, 4 * n) x[i] = x[i] * 100 / most; }

/* Images and networks */
void blur(T b[N][N], const T a[N + 2][N + 2], const T w[3][3]) { FOR(i, N) FOR(j, N) { Wide s = 0; FOR(r, 3) FOR(c, 3) s += a[i + r][j + c] * w[r][c]; b[i][j] = s; } }
void edges(T b[N][N], const T a[N + 2][N + 2]) { FOR(i, N) FOR(j, N) { Wide x = a[i + 1][j + 2] - a[i + 1][j], y = a[i + 2][j + 1] - a[i][j + 1]; b[i][j] = (x < 0 ? -x : x) + (y < 0 ? -y : y); } }
void relax(T a[N + 2][N + 2]) { FOR(t, 3) FOR(i, N) FOR(j, N) a[i + 1][j + 1] = (a[i][j + 1] + a[i + 2][j + 1] + a[i + 1][j] + a[i + 1][j + 2]) / 4; }
void pool(T b[N / 2][N / 2], const T a[N][N]) { FOR(i, N / 2) FOR(j, N / 2) { T m = a[2 * i][2 * j]; FOR(k, 4) if (a[2 * i + k / 2][2 * j + k % 2] > m) m = a[2 * i + k / 2][2 * j + k % 2]; b[i][j] = m; } }
void rectify(T *x, int n) { FOR(i, 8 * n) x[i] = x[i] < 0 ? 0 : x[i] > 6 ? 6 : x[i]; }
void grey(T *restrict y, const T *rgb) { FOR(i, LONG) y[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) / 256; }
int nearest(const T *x, const T centres[N][16]) { int best = 0; Wide least = 1e9; FOR(k, N) { Wide d = 0; FOR(i, 16) d += (x[i] - centres[k][i]) * (x[i] - centres[k][i]); if (d < least) least = d, best = k; } return best; }
Wide differences(const T a[N][N], const T b[N][N]) { Wide s = 0; FOR(i, N) FOR(j, N) s += a[i][j] > b[i][j] ? a[i][j] - b[i][j] : b[i][j] - a[i][j]; return s; }
void histogram(T *bins, const uint8_t *x, int n) { FOR(i, 16 * n) bins[x[i] / 8] += 1; }
void look_up(T *restrict y, const uint8_t *x, const T table[256]) { FOR(i, LONG) y[i] = table[x[i]]; }

/* Sorting, searching and graphs */
void insertion_sort(T *x, int n) { for (int i = 1; i < n; i++) { T v = x[i]; int j = i; for (; j > 0 && x[j - 1] > v; j--) x[j] = x[j - 1]; x[j] = v; } }
void exchange_sort(T *x) { FOR(i, N) FOR(j, N - 1 - i) if (x[j] > x[j + 1]) { T v = x[j]; x[j] = x[j + 1]; x[j + 1] = v; } }
void merge(T *restrict y, const T *a, const T *b) { int i = 0, j = 0; FOR(k, N) y[k] = a[i] < b[j] ? a[i++] : b[j++]; }
int bisect(const T x[LONG], T v) { int low = 0, high = LONG; while (low < high) { int mid = (low + high) / 2; if (x[mid] < v) low = mid + 1; else high = mid; } return low; }
int greatest(const T *x, int n) { int at = 0; FOR(i, 8 * n) if (x[i] > x[at]) at = i; return at; }
void prefix_sums(T *x, int n) { FOR(i, 8 * n) x[i + 1] += x[i]; }
void shortest_paths(T d[N][N]) { FOR(k, N) FOR(i, N) FOR(j, N) if (d[i][k] + d[k][j] < d[i][j]) d[i][j] = d[i][k] + d[k][j]; }
int edit_distance(const T *a, const T *b) { int row[N + 1]; FOR(j, N + 1) row[j] = j; FOR(i, N) { int corner = row[0]++; FOR(j, N) { int v = corner + (a[i] != b[j]); corner = row[j + 1]; if (corner + 1 < v) v = corner + 1; row[j + 1] = row[j] + 1 < v ? row[j] + 1 : v; } } return row[N]; }
void reverse(T *x, int n) { FOR(i, 4 * n) { T v = x[i]; x[i] = x[8 * n - 1 - i]; x[8 * n - 1 - i] = v; } }
void copy_rows(T b[N][N], const T a[N][2 * N]) { FOR(i, N) memcpy(b[i], a[i], sizeof b[i]); }

/* Bits and bytes */
#define DATA (LONG * (int)sizeof(T))
uint32_t crc(const uint8_t *x) { uint32_t c = ~0u; FOR(i, DATA) { c ^= x[i]; FOR(k, 8) c = c >> 1 ^ (c & 1 ? 0xEDB88320 : 0); } return c; }
uint32_t adler(const uint8_t *x) { uint32_t a = 1, b = 0; FOR(i, DATA) { a = (a + x[i]) % 65521; b = (b + a) % 65521; } return b << 16 | a; }
uint64_t hash(const uint8_t *x) { uint64_t h = 7; FOR(i, DATA) h = (h ^ x[i]) * 0x100000001B3; return h; }
void feistel(uint32_t *v, const uint32_t *key) { FOR(i, DATA / 16) { uint32_t a = v[2 * i], b = v[2 * i + 1]; FOR(r, 32) { a += (b << 4 ^ b >> 5) + (r ^ key[r & 3]); b ^= (a << 7 | a >> 25) + key[a & 3]; } v[2 * i] = a, v[2 * i + 1] = b; } }
int ones(const uint32_t *x) { int c = 0; FOR(i, DATA / 4) for (uint32_t v = x[i]; v; v &= v - 1) c++; return c; }
int runs(uint8_t *restrict y, const uint8_t *x) { int k = 0; FOR(i, DATA) { if (k && y[k - 2] == x[i] / 64) y[k - 1]++; else y[k++] = x[i] / 64, y[k++] = 1; } return k; }
void hexadecimal(char *restrict y, const uint8_t *x) { FOR(i, DATA) { y[2 * i] = "0123456789abcdef"[x[i] >> 4]; y[2 * i + 1] = "0123456789abcdef"[x[i] & 15]; } }
uint32_t power(uint32_t x, int n) { uint32_t y = 1; FOR(i, n * (int)sizeof(T)) { y = y * y % (x | 101); if (0x5A5A5A5A >> i % 32 & 1) y = y * x % (x | 101); } return y; }
void roots(uint32_t *x) { FOR(i, DATA / 8) { uint32_t r = 0; for (uint32_t bit = 1 << 15; bit; bit >>= 1) if ((r | bit) * (r | bit) <= x[i]) r |= bit; x[i] = r; } }
int find_byte(const uint8_t *x, int n) { FOR(i, n * (int)sizeof(T)) if (x[i] == 200) return i; return -1; }
