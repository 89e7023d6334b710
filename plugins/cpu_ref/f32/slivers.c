#include "plugins/cpu_ref/f32/slivers.h"

/* Up to eight elements that are one or two apart, and so can be loaded as a vector. */
typedef struct {
  int64_t from;
  int32_t first; /* among the lanes or the terms */
  int16_t count, step;
} piece;

/* No piece crosses a multiple of `width`. Returns their number. */
static int64_t cut_into_pieces(const int64_t *offsets, int64_t count, int64_t width, piece *cut) {
  int64_t made = 0;
  for (int64_t first = 0, border = width, end; first < count; first = end) {
    border += first == border ? width : 0;
    int64_t most = smaller(smaller(first + EIGHT, border), count);
    int step = first + 1 < most && offsets[first + 1] - offsets[first] == 2 ? 2 : 1;
    for (end = first + 1; end < most && offsets[end] - offsets[end - 1] == step;)
      end++;
    cut[made++] = (piece){offsets[first], (int32_t)first, (int16_t)(end - first), (int16_t)step};
  }
  return made;
}

/* The other lanes get zeros, and no memory beyond the piece is touched. */
AVX2_INLINE __m256 load_piece(const float *data, piece p) {
  const float *at = data + p.from;
  if (p.step == 1)
    return p.count == EIGHT ? _mm256_loadu_ps(at) : _mm256_maskload_ps(at, first_lanes(p.count));
  __m256 low = _mm256_maskload_ps(at, first_lanes(2 * p.count - 1)),
         high = _mm256_maskload_ps(at + EIGHT, first_lanes(2 * p.count - 1 - EIGHT));
  return _mm256_castpd_ps(
      _mm256_permute4x64_pd(_mm256_castps_pd(_mm256_shuffle_ps(low, high, 0x88)), 0xd8));
}

/* What a store spills over its piece, the next piece or the next term then covers. */
AVX2 static void pack_along_lanes(const scattered *from, slivers to, piece *cut, int64_t count) {
  enum { PIECES_AHEAD = 96 };
  int64_t ahead = divide_up(PIECES_AHEAD, count);
  for (int64_t i = 0; i < count; i++)
    cut[i].first = (int32_t)(cut[i].first / to.width * TILE_COLUMNS + cut[i].first % to.width);
  for (int64_t k = 0; k < from->term_count; k++) {
    const float *term = from->data + from->terms[k],
                *later = from->data + from->terms[smaller(k + ahead, from->term_count - 1)];
    float *place = to.data + k * to.width;
    for (int64_t i = 0; i < count; i++) {
      piece p = cut[i];
      uint32_t at = p.first;
      __builtin_prefetch(later + p.from);
      _mm256_storeu_ps(place + at / TILE_COLUMNS * to.pitch + at % TILE_COLUMNS, load_piece(term, p));
    }
  }
}

AVX2 static void pack_along_terms(const scattered *from, slivers to, const piece *cut,
                                  int64_t count) {
  for (int64_t first = 0; first < from->lane_count; first += smaller(to.width, EIGHT)) {
    float *sliver = to.data + first / to.width * to.pitch + first % to.width;
    const float *lanes[EIGHT];
    int64_t last = smaller(first + to.width, from->lane_count) - 1;
    for (int i = 0; i < EIGHT; i++)
      lanes[i] = from->data + from->lanes[smaller(first + i, last)];
    int64_t ahead = from->lanes[smaller(last + 1, from->lane_count - 1)] - from->lanes[first];
    for (int64_t j = 0; j < count; j++) {
      piece p = cut[j];
      __m256 v[EIGHT];
      UNROLLED for (int i = 0; i < EIGHT; i++) {
        __builtin_prefetch(lanes[i] + p.from + ahead);
        v[i] = load_piece(lanes[i], p);
      }
      transpose_eight(v);
      UNROLLED for (int k = 0; k < EIGHT; k++) if (k < p.count)
          _mm256_storeu_ps(sliver + (p.first + k) * to.width, v[k]);
    }
  }
}

static void pack_one_by_one(const scattered *from, slivers to) {
  for (int64_t first = 0; first < from->lane_count; first += to.width) {
    float *sliver = to.data + first / to.width * to.pitch;
    int64_t count = smaller(to.width, from->lane_count - first);
    for (int64_t k = 0; k < from->term_count; k++)
      for (int64_t i = 0; i < count; i++)
        sliver[k * to.width + i] = from->data[from->terms[k] + from->lanes[first + i]];
  }
}

AVX2 void pack_slivers(const scattered *from, slivers to) {
  /* Spare columns are multiplied like any others, and rubbish there could be slow subnormals. */
  if (to.width == TILE_COLUMNS && from->lane_count % to.width)
    memset(to.data + from->lane_count / to.width * to.pitch, 0,
           from->term_count * to.width * sizeof(float));
  piece lanes[MOST_LANES], terms[MOST_TERMS];
  int64_t lane_pieces = cut_into_pieces(from->lanes, from->lane_count, to.width, lanes),
          term_pieces = cut_into_pieces(from->terms, from->term_count, MOST_TERMS, terms);
  /* In cycles, roughly. */
  int64_t along_lanes = 3 * lane_pieces * from->term_count,
          along_terms = 24 * term_pieces * divide_up(from->lane_count, smaller(to.width, EIGHT)),
          one_by_one = 2 * from->lane_count * from->term_count;
  if (one_by_one < smaller(along_lanes, along_terms))
    pack_one_by_one(from, to);
  else if (along_lanes <= along_terms)
    pack_along_lanes(from, to, lanes, lane_pieces);
  else
    pack_along_terms(from, to, terms, term_pieces);
}
