//! A map from ordinals to keys that keeps their order and spreads a sample evenly.
//!
//! Equal ranges of keys then make buckets of about equal weight, whatever the distribution. Nothing but speed depends
//! on how even they are.

use serde::{Deserialize, Serialize};

/// Within its piece, the key of an ordinal rises linearly from the least to the greatest that the sample has there.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Piece {
    first: u64,
    /// Keys for each step, times 2^32.
    slope: u64,
    n_steps: u32,
    base: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ruler {
    low: u64,
    /// A piece spans `2^shift` ordinals, and a step `2^step_shift`.
    shift: u32,
    step_shift: u32,
    pieces: Vec<Piece>,
}

impl Ruler {
    pub const PIECE_BYTES: usize = size_of::<Piece>();

    /// A ruler over `low..=high` for a sorted sample from that range.
    pub fn new((low, high): (u64, u64), sample: &[u64], most_pieces: usize) -> Self {
        let shift = ((high - low) / most_pieces as u64).checked_ilog2().map_or(0, |bits| bits + 1);
        let (n_pieces, step_shift) = (((high - low) >> shift) + 1, shift.saturating_sub(31));
        let (mut rest, mut base) = (sample, 0);
        let piece = |index: u64| {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|&ordinal| (ordinal - low) >> shift <= index));
            let start = low + (index << shift);
            let (first, span) = match own {
                [first, .., last] if first < last => (*first, last - first),
                _ => (start, (1 << shift) - 1),
            };
            // A few keys go to every piece, for values that the sample has missed.
            let n_keys = ((own.len() as u64) << 31) / (sample.len() as u64 + 1) + (1 << 24) / n_pieces;
            let n_steps = span >> step_shift;
            let piece = Piece { first, slope: (n_keys << 32) / (n_steps + 1), n_steps: n_steps as u32, base };
            base += n_keys as u32;
            piece
        };
        Self { low, shift, step_shift, pieces: (0..n_pieces).map(piece).collect() }
    }

    #[inline(always)]
    pub fn key(&self, ordinal: u64) -> u32 {
        let index = (ordinal.saturating_sub(self.low) >> self.shift).min(self.pieces.len() as u64 - 1);
        let piece = &self.pieces[index as usize];
        let steps = (ordinal.saturating_sub(piece.first) >> self.step_shift).min(piece.n_steps.into());
        piece.base + ((steps * piece.slope) >> 32) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stream;
    use crate::tree::ordinal;

    #[test]
    fn keys_keep_their_order_and_spread_evenly() {
        let shapes: [fn(f64) -> f64; 3] = [|z| z, |z| (3.0 * z).exp(), |z| 1.7e9 + 1e4 * z];
        for shape in shapes {
            let mut stream = Stream::new(0, 0);
            let mut ordinals: Vec<u64> = (0..20_000).map(|_| ordinal(shape(stream.normal()))).collect();
            let mut sample = ordinals[..4000].to_vec();
            sample.sort_unstable();
            ordinals.sort_unstable();
            let ruler = Ruler::new((ordinals[0], ordinals[19_999]), &sample, 1024);
            let keys: Vec<u32> = [0].iter().chain(&ordinals).chain(&[u64::MAX]).map(|&each| ruler.key(each)).collect();
            assert!(keys.is_sorted());
            let fullest = keys.chunk_by(|a, b| a >> 25 == b >> 25).map(<[u32]>::len).max();
            assert!(fullest < Some(4 * 20_000 / 64), "{fullest:?}");
        }
    }
}
