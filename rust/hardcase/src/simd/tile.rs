//! The tile kernel: products of a few rows with many packed rows, accumulated in registers.
//!
//! One side is packed once into panels, which hold one column of 48 rows in each line. The other side is read where
//! it lies, a strip of rows at a time, so it can be any selection of rows.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, dispatch, prelude::*};

use super::Bytes;

/// Rows in a panel: three AVX-512 vectors, or a whole number of pairs or triples of narrower ones.
pub(crate) const PANEL: usize = 48;
/// The most rows that one pass over a panel serves.
pub(crate) const STRIP: usize = 8;

/// What is summed over the columns of two rows.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Product {
    /// `a * b`.
    Dot,
    /// `|a - b|`.
    AbsoluteDifference,
    /// `a * b` over four signed bytes in each word, exactly. A row has one more word: its [`Bytes::offset`].
    ByteDot(Bytes),
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Line(pub(super) [f32; PANEL]);

/// Rows packed for [`Panels::multiply`].
#[derive(Clone, Debug)]
pub(crate) struct Panels {
    product: Product,
    depth: usize,
    len: usize,
    lines: Vec<Line>,
}

impl Panels {
    /// Empty panels for rows of `depth` words, not counting a byte offset.
    pub(crate) fn new(product: Product, depth: usize) -> Self {
        Self { product, depth, len: 0, lines: Vec::new() }
    }

    /// How many rows of `depth` words to pack at a time, so that they stay in the second-level cache.
    pub(crate) fn block_len(depth: usize) -> usize {
        ((384 << 10) / (depth.max(1) * size_of::<Line>())).clamp(1, 12) * PANEL
    }

    /// Replaces the contents with these rows.
    pub(crate) fn pack<'a>(&mut self, rows: impl ExactSizeIterator<Item = &'a [f32]>) {
        self.len = rows.len();
        self.lines.resize(self.len.div_ceil(PANEL) * self.depth, Line::zeroed());
        for (position, row) in rows.enumerate() {
            let panel = &mut self.lines[position / PANEL * self.depth..][..self.depth];
            for (line, &word) in panel.iter_mut().zip(row) {
                line.0[position % PANEL] =
                    if let Product::ByteDot(bytes) = self.product { bytes.shifted(word) } else { word };
            }
        }
    }

    /// The packed rows, rounded up to whole panels.
    pub(crate) fn width(&self) -> usize {
        self.len.next_multiple_of(PANEL)
    }

    /// Writes the product of `rows[r]` and packed row `c` to `out[r * self.width() + c]`. What lands in the padding
    /// past the last packed row is unspecified. A product does not depend on which other rows take part.
    pub(crate) fn multiply(&self, level: Level, rows: &[&[f32]], out: &mut [f32]) {
        match self.product {
            Product::Dot => dispatch!(level, simd => self.multiply_with(Floats::<_, false>(simd), rows, out)),
            Product::AbsoluteDifference => {
                dispatch!(level, simd => self.multiply_with(Floats::<_, true>(simd), rows, out))
            }
            Product::ByteDot(bytes) => bytes.multiply(self, rows, out),
        }
    }

    #[inline(always)]
    pub(super) fn multiply_with<A: Arithmetic>(&self, arithmetic: A, rows: &[&[f32]], out: &mut [f32]) {
        let mut done = 0;
        while done < rows.len() {
            let (rows, out) = (&rows[done..], &mut out[done * self.width()..]);
            done += match rows.len() {
                STRIP.. if A::IS_ROOMY => self.strip::<A, STRIP>(arithmetic, rows, out),
                4.. => self.strip::<A, 4>(arithmetic, rows, out),
                _ => self.strip::<A, 1>(arithmetic, rows, out),
            };
        }
    }

    #[inline(always)]
    fn strip<A: Arithmetic, const ROWS: usize>(&self, arithmetic: A, rows: &[&[f32]], out: &mut [f32]) -> usize {
        let rows: [&[f32]; ROWS] = std::array::from_fn(|r| rows[r]);
        for first in (0..self.len).step_by(if A::IS_ROOMY { 3 } else { 2 } * A::LANES) {
            if self.len - first <= A::LANES {
                self.tile::<A, ROWS, 1>(arithmetic, rows, first, out);
            } else if A::IS_ROOMY {
                self.tile::<A, ROWS, 3>(arithmetic, rows, first, out);
            } else {
                self.tile::<A, ROWS, 2>(arithmetic, rows, first, out);
            }
        }
        ROWS
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "counted loops over fixed arrays unroll into registers")]
    fn tile<A: Arithmetic, const ROWS: usize, const VECTORS: usize>(
        &self,
        arithmetic: A,
        mut rows: [&[f32]; ROWS],
        first: usize,
        out: &mut [f32],
    ) {
        let depth = self.depth;
        let lines = &self.lines[first / PANEL * depth..][..depth];
        let lane = (first % PANEL).min(PANEL - VECTORS * A::LANES);
        let mut sums = [[arithmetic.splat(0.0); VECTORS]; ROWS];
        for r in 0..ROWS {
            sums[r] = [arithmetic.start(rows[r], depth); VECTORS];
            rows[r] = &rows[r][..depth];
        }
        for word in 0..depth {
            let mut packed = [arithmetic.splat(0.0); VECTORS];
            for v in 0..VECTORS {
                packed[v] = arithmetic.load(&lines[word].0[lane + v * A::LANES..][..A::LANES]);
            }
            for r in 0..ROWS {
                let own = arithmetic.splat(rows[r][word]);
                for v in 0..VECTORS {
                    sums[r][v] = arithmetic.step(sums[r][v], packed[v], own);
                }
            }
        }
        for r in 0..ROWS {
            let out = &mut out[r * self.width() + first..][..VECTORS * A::LANES];
            for v in 0..VECTORS {
                arithmetic.store(sums[r][v], &mut out[v * A::LANES..][..A::LANES]);
            }
        }
    }
}

/// The vector operations of one [`Product`] on one instruction set.
pub(super) trait Arithmetic: Copy {
    type Vector: Copy;
    const LANES: usize;
    /// Whether there are 32 registers, for a tile of 8 by 3 sums. In 16, more than 4 by 2 would spill to memory.
    const IS_ROOMY: bool = Self::LANES == 16 || cfg!(target_arch = "aarch64");
    fn splat(self, word: f32) -> Self::Vector;
    fn load(self, words: &[f32]) -> Self::Vector;
    fn start(self, row: &[f32], depth: usize) -> Self::Vector;
    fn step(self, sum: Self::Vector, packed: Self::Vector, own: Self::Vector) -> Self::Vector;
    fn store(self, sum: Self::Vector, out: &mut [f32]);
}

#[derive(Clone, Copy)]
struct Floats<S, const ABSOLUTE: bool>(S);

impl<S: Simd, const ABSOLUTE: bool> Arithmetic for Floats<S, ABSOLUTE> {
    type Vector = S::f32s;
    const LANES: usize = <S::f32s as SimdBase<S>>::LEN;

    #[inline(always)]
    fn splat(self, word: f32) -> S::f32s {
        S::f32s::splat(self.0, word)
    }

    #[inline(always)]
    fn load(self, words: &[f32]) -> S::f32s {
        S::f32s::from_slice(self.0, words)
    }

    #[inline(always)]
    fn start(self, _: &[f32], _: usize) -> S::f32s {
        self.splat(0.0)
    }

    #[inline(always)]
    fn step(self, sum: S::f32s, packed: S::f32s, own: S::f32s) -> S::f32s {
        if ABSOLUTE { sum + (packed - own).abs() } else { packed.mul_add(own, sum) }
    }

    #[inline(always)]
    fn store(self, sum: S::f32s, out: &mut [f32]) {
        sum.store_slice(out);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Stream;

    /// Rows of small integers, on which every product is exact, both as numbers and as the kernel's words.
    fn rows(product: Product, count: usize, depth: usize, stream: &mut Stream) -> (Vec<Vec<i8>>, Vec<Vec<f32>>) {
        let (width, largest) =
            if let Product::ByteDot(bytes) = product { (4 * depth, bytes.largest()) } else { (depth, 99) };
        // Half of them are at an end of the range, where a sum would overflow first.
        let mut number = || (stream.bits() as i8 as i32 * 2).clamp(-i32::from(largest), largest.into()) as i8;
        let numbers: Vec<Vec<i8>> = (0..count).map(|_| (0..width).map(|_| number()).collect()).collect();
        let words = numbers.iter().map(|row| match product {
            Product::ByteDot(bytes) => [bytemuck::pod_collect_to_vec(row), vec![bytes.offset(row)]].concat(),
            _ => row.iter().map(|&number| number.into()).collect(),
        });
        (numbers.clone(), words.collect())
    }

    fn scalar(product: Product, a: &[i8], b: &[i8]) -> f32 {
        let pairs = a.iter().zip(b).map(|(&a, &b)| (i32::from(a), i32::from(b)));
        pairs
            .map(|(a, b)| if matches!(product, Product::AbsoluteDifference) { (a - b).abs() } else { a * b })
            .sum::<i32>() as f32
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(64))]
        #[test]
        fn every_level_equals_the_scalar_twin(n_own in 1..20_usize, n_packed in 1..120_usize, depth in 0..40_usize) {
            let mut stream = Stream::new(0, depth);
            for (name, level) in crate::simd::levels() {
                let bytes = Bytes::of((name, level)).map(Product::ByteDot);
                for product in [Product::Dot, Product::AbsoluteDifference].into_iter().chain(bytes) {
                    let (own, own_words) = rows(product, n_own, depth, &mut stream);
                    let (packed, packed_words) = rows(product, n_packed, depth, &mut stream);
                    let mut panels = Panels::new(product, depth);
                    panels.pack(packed_words.iter().map(Vec::as_slice));
                    let mut out = vec![f32::NAN; n_own * panels.width()];
                    panels.multiply(level, &own_words.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut out);
                    for (a, out) in own.iter().zip(out.chunks(panels.width())) {
                        let expected: Vec<f32> = packed.iter().map(|b| scalar(product, a, b)).collect();
                        prop_assert_eq!(&out[..n_packed], expected, "{} {:?}", name, product);
                    }
                }
            }
        }
    }
}
