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

/* Fills some terms of one sliver from its `count` pieces, and fetches the terms that are `ahead`.
 * What a store spills over its piece, the next piece or the next term then covers. */
AVX2_INLINE void fill_terms(const float *data, const int64_t *terms, int64_t term_count,
                            int64_t ahead, const piece *cut, int64_t count, float *to,
                            int64_t width) {
  for (int64_t k = 0; k < term_count; k++, to += width) {
    __builtin_prefetch(data + terms[k] + ahead + cut->from);
    for (int64_t i = 0; i < count; i++)
      _mm256_storeu_ps(to + cut[i].first - cut->first, load_piece(data + terms[k], cut[i]));
  }
}

/* A few terms at a time, so that both the reads and the writes run on in memory. */
AVX2 static void pack_along_lanes(const scattered *from, slivers to, const piece *cut,
                                  int64_t count) {
  enum { AT_ONCE = 8 };
  for (int64_t k = 0; k < from->term_count; k += AT_ONCE) {
    const int64_t *terms = from->terms + k;
    int64_t some = smaller(AT_ONCE, from->term_count - k),
            ahead = from->terms[smaller(k + AT_ONCE, from->term_count - 1)] - *terms;
    float *sliver = to.data + k * to.width;
    for (const piece *p = cut, *end = cut; p < cut + count; p = end, sliver += to.pitch) {
      while (end < cut + count && end->first < p->first + to.width)
        end++;
      /* The usual slivers get loops of their own, with their pieces in registers. */
      if (end - p == 1)
        fill_terms(from->data, terms, some, ahead, (piece[]){*p}, 1, sliver, to.width);
      else if (end - p == 2 && p[0].count + p[1].count == 2 * EIGHT && p[0].step + p[1].step == 2)
        fill_terms(from->data, terms, some, ahead,
                   (piece[]){{p[0].from, 0, EIGHT, 1}, {p[1].from, EIGHT, EIGHT, 1}}, 2, sliver,
                   to.width);
      else if (end - p == 2)
        fill_terms(from->data, terms, some, ahead, (piece[]){p[0], p[1]}, 2, sliver, to.width);
      else if (end - p == 3)
        fill_terms(from->data, terms, some, ahead, (piece[]){p[0], p[1], p[2]}, 3, sliver,
                   to.width);
      else
        fill_terms(from->data, terms, some, ahead, p, end - p, sliver, to.width);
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
