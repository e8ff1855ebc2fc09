//! Selection fused onto the tile kernel: one vector compare rules out most pairs, and no distance matrix is stored.

use fearless_simd::{dispatch, f32x16, mask32x16, prelude::*};

use super::codes::{Codes, Summary};
use super::shortlist::{Candidate, Judge, Shortlists};
use crate::simd::{Aligned, PANEL, Panels, STRIP, level, set_bits};

/// The most panels in a block.
const MOST_PANELS: usize = 32;

/// Rows packed for the tile kernel, with their summaries laid out as vectors.
#[derive(Clone, Debug)]
pub(super) struct Block {
    pub panels: Panels,
    rows: Vec<u32>,
    summaries: Vec<Summary>,
    lanes: Vec<Lanes>,
}

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Lanes {
    /// NaN in the padding, which fails every comparison.
    norm: [f32; PANEL],
    step: [f32; PANEL],
    radius: [f32; PANEL],
}

/// A row that passes over a block.
#[derive(Clone, Copy)]
pub(super) struct Visitor<'a> {
    pub code: &'a [f32],
    pub summary: &'a Summary,
    /// Its position in the data, for the block's shortlists.
    pub row: u32,
    /// Its position in its own shortlists.
    pub slot: usize,
}

impl Codes {
    #[inline(always)]
    pub fn visitor(&self, row: u32, slot: usize) -> Visitor<'_> {
        Visitor { code: self.code(row), summary: &self.summaries[row as usize], row, slot }
    }

    pub fn block(&self, mut panels: Panels, rows: &[u32]) -> Block {
        panels.pack(rows.iter().map(|&row| self.code(row)));
        Block::new(panels, rows, rows.iter().map(|&row| self.summaries[row as usize]).collect())
    }
}

impl Block {
    pub fn new(panels: Panels, rows: &[u32], summaries: Vec<Summary>) -> Self {
        assert!(rows.len() <= MOST_PANELS * PANEL);
        let empty = Lanes { norm: [f32::NAN; PANEL], step: [0.0; PANEL], radius: [0.0; PANEL] };
        let mut lanes = vec![empty; rows.len().div_ceil(PANEL)];
        for (position, summary) in summaries.iter().enumerate() {
            let (lanes, lane) = (&mut lanes[position / PANEL], position % PANEL);
            (lanes.norm[lane], lanes.step[lane], lanes.radius[lane]) = (summary.norm, summary.step, summary.radius);
        }
        Self { panels, rows: rows.to_vec(), summaries, lanes }
    }

    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    pub fn summaries(&self) -> &[Summary] {
        &self.summaries
    }
}

/// Who is looking for neighbours: the visitors among the block's rows, the block's rows among the visitors, or both.
pub(super) struct Seekers<'a> {
    pub visitors: Option<&'a mut Shortlists>,
    pub block: Option<&'a mut Shortlists>,
}

impl<'a> Seekers<'a> {
    pub fn visitors(lists: &'a mut Shortlists) -> Self {
        Self { visitors: Some(lists), block: None }
    }

    pub fn block(lists: &'a mut Shortlists) -> Self {
        Self { visitors: None, block: Some(lists) }
    }
}

/// One thread's screen.
pub(super) struct Screen<'a> {
    pub judge: Judge<'a>,
    /// What a product is multiplied by in a screen distance.
    sign: f32,
    products: Aligned,
}

impl<'a> Screen<'a> {
    pub fn new(judge: Judge<'a>, sign: f32) -> Self {
        Self { judge, sign, products: Aligned::default() }
    }

    /// Offers the seekers every pair of a visitor and a row of the block that their bounds cannot rule out.
    pub fn pass<'v>(&mut self, visitors: impl Iterator<Item = Visitor<'v>>, block: &Block, seekers: Seekers) {
        self.pass_adjusted(visitors, block, seekers, |_, _| ());
    }

    /// [`Self::pass`], where `adjust` may add to each visitor's products first.
    pub fn pass_adjusted<'v>(
        &mut self,
        mut visitors: impl Iterator<Item = Visitor<'v>>,
        block: &Block,
        mut seekers: Seekers,
        mut adjust: impl FnMut(&Visitor, &mut [f32]),
    ) {
        let width = block.panels.width();
        let mut buffer = std::mem::take(&mut self.products);
        buffer.reserve(STRIP * width);
        let products = &mut *buffer;
        while let Some(first) = visitors.next() {
            let (mut strip, mut len) = ([first; STRIP], 1);
            for (place, visitor) in strip[1..].iter_mut().zip(&mut visitors) {
                (*place, len) = (visitor, len + 1);
            }
            block.panels.multiply(level(), &strip.map(|visitor| visitor.code)[..len], products);
            let strip = &strip[..len];
            strip.iter().zip(products.chunks_exact_mut(width)).for_each(|(visitor, row)| adjust(visitor, row));
            dispatch!(level(), simd => self.select(simd, strip, block, products, &mut seekers));
        }
        self.products = buffer;
    }

    /// First flags, without a branch, each visitor's panels that hold a candidate; then goes through those alone.
    #[inline(always)]
    fn select<S: Simd>(
        &mut self,
        simd: S,
        strip: &[Visitor],
        block: &Block,
        products: &mut [f32],
        seekers: &mut Seekers,
    ) {
        let (n_panels, is_squared) = (block.lanes.len(), self.judge.space.is_squared());
        let values = products.as_chunks_mut::<PANEL>().0;
        let mut own = [[0.0; 4]; STRIP];
        for (own, Visitor { summary, slot, .. }) in own.iter_mut().zip(strip) {
            let reach = seekers.visitors.as_ref().map_or(0.0, |lists| lists.reach[*slot]);
            *own = [self.sign * summary.step, summary.norm, summary.radius, reach];
        }
        let (mut flagged, mut n_flagged) = ([(0_u8, 0_u8); STRIP * MOST_PANELS], 0);
        for (panel, lanes) in block.lanes.iter().enumerate() {
            let reach = seekers.block.as_ref().map_or(&[0.0; PANEL][..], |lists| &lists.reach[panel * PANEL..]);
            let (step, norm) = (load(simd, &lanes.step), load(simd, &lanes.norm));
            let (radius, reach) = (load(simd, &lanes.radius), load(simd, reach));
            for (position, &[factor, own_norm, own_radius, own_reach]) in own[..strip.len()].iter().enumerate() {
                let values = &mut values[position * n_panels + panel];
                let (products, mut any) = (load(simd, values), mask32x16::splat(simd, false));
                for v in 0..3 {
                    let value = (products[v] * step[v]).mul_add(factor, norm[v] + own_norm);
                    value.store_slice(&mut values[16 * v..][..16]);
                    any |= within(value, (radius[v] + own_reach).max(reach[v] + own_radius), is_squared);
                }
                flagged[n_flagged % flagged.len()] = (position as u8, panel as u8);
                n_flagged += usize::from(any.any_true());
            }
        }
        for &(position, panel) in &flagged[..n_flagged] {
            let (visitor, panel) = (&strip[position as usize], panel as usize);
            let (own, first, values) = (visitor.summary, panel * PANEL, &values[position as usize * n_panels + panel]);
            let candidate =
                |lane: usize, row| Candidate::new(values[lane], is_squared, own, &block.summaries[first + lane], row);
            if let Some(lists) = &mut seekers.visitors {
                for lane in set_bits(lanes_within(
                    simd,
                    values,
                    &block.lanes[panel].radius,
                    lists.reach[visitor.slot],
                    is_squared,
                )) {
                    lists.offer(simd, visitor.slot, candidate(lane, block.rows[first + lane]), &mut self.judge);
                }
            }
            if let Some(lists) = &mut seekers.block {
                for lane in set_bits(lanes_within(simd, values, &lists.reach[first..], own.radius, is_squared)) {
                    lists.offer(simd, first + lane, candidate(lane, visitor.row), &mut self.judge);
                }
            }
        }
    }
}

/// The first panel's worth of `values`.
#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32]) -> [f32x16<S>; 3] {
    let parts = values[..PANEL].as_chunks::<16>().0;
    [f32x16::load_array(simd, parts[0]), f32x16::load_array(simd, parts[1]), f32x16::load_array(simd, parts[2])]
}

#[inline(always)]
fn within<S: Simd>(value: f32x16<S>, limit: f32x16<S>, is_squared: bool) -> mask32x16<S> {
    value.simd_le(if is_squared { limit * limit } else { limit })
}

/// A bit for each lane whose value is within its own part of the limit plus the `shared` part.
#[inline(always)]
fn lanes_within<S: Simd>(simd: S, values: &[f32], parts: &[f32], shared: f32, is_squared: bool) -> u64 {
    let (values, parts, mut bits) = (load(simd, values), load(simd, parts), 0);
    for v in 0..3 {
        bits |= within(values[v], parts[v] + shared, is_squared).to_bitmask() << (16 * v);
    }
    bits
}
