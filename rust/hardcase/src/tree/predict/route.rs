//! A tree in the form that many rows descend fastest: a step is three loads, a comparison of integers and an addition.
//!
//! Values and thresholds become 32-bit keys by rounding to odd: an `f32` whose last bit is set if anything was lost.
//! That keeps their order, and equal even keys are equal numbers. So with `bar = key(threshold) | 1`, a lower key goes
//! left and a higher one right, exactly. The rare key that equals the bar decides nothing, and its row is given back.

use std::fmt;
use std::hint::select_unpredictable;
use std::sync::OnceLock;

use crate::data::{Real, widen};
use crate::simd::vectorized;
use crate::tree::Tree;
use crate::tree::model::{FLAG, Rule};

/// Rows that step together, each in a register. More would spill.
const LANES: usize = 10;
/// Steps between two droppings of the rows that have arrived.
const STRIDE: usize = 5;
/// A subset takes a bit for each category, so it is not tabled beyond this many.
const MOST_CATEGORIES: u32 = 2048;
const MISSING: u32 = u32::MAX;

#[inline(always)]
fn key(value: f64) -> u32 {
    let near = value as f32 + 0.0; // The sum makes one zero of two.
    let toward_zero = near.to_bits() - u32::from(f64::from(near).abs() > value.abs());
    let bits = toward_zero | u32::from(f64::from(near) != value) | ((value < 0.0) as u32) << 31;
    let ordered = if bits & FLAG == 0 { bits | FLAG } else { bits.wrapping_neg() };
    if value.is_nan() { MISSING } else { ordered }
}

/// A block of rows, as routes read it.
#[derive(Default)]
pub(super) struct Keys {
    width: usize,
    has_missing: bool,
    keys: Vec<u32>,
    /// Each value as the code of a category, or `u16::MAX`. Empty until a route needs it.
    codes: Vec<u16>,
    /// The rows still on their way.
    active: Vec<u32>,
}

impl Keys {
    pub fn fill<T: Real>(&mut self, block: &[T], width: usize, has_missing: bool) -> &mut Self {
        (self.width, self.has_missing) = (width, has_missing);
        self.codes.clear();
        self.keys.resize(block.len(), 0);
        let keys = &mut self.keys[..];
        vectorized(
            #[inline(always)]
            || keys.iter_mut().zip(block).for_each(|(slot, &value)| *slot = key(widen(value))),
        );
        self
    }

    fn fill_codes(&mut self) {
        // Adding 2^23 leaves a small whole number in the low bits.
        let code = |key: u32| {
            let value = f32::from_bits(key ^ FLAG);
            let sum = value + 8_388_608.0;
            let is_code = (key & FLAG != 0) & (value < 65_535.0) & (sum - 8_388_608.0 == value);
            if is_code { sum.to_bits() as u16 } else { u16::MAX }
        };
        self.codes.extend(self.keys.iter().map(|&key| code(key)));
    }
}

/// A node. A leaf is its own left child, behind a bar that no key reaches.
#[derive(Clone, Copy)]
struct Step {
    /// A subset has the bar of a leaf, too.
    bar: u32,
    left: u32,
    /// Where a subset starts in the table. Other nodes have the start, where no code goes right.
    first_bit: u32,
    column: u16,
    /// 1 if missing values go left: adding it wraps their key to the lowest.
    wrap: u16,
}

impl Step {
    fn leaf(id: u32) -> Self {
        Self { bar: MISSING - 1, left: id, first_bit: 0, column: 0, wrap: 1 }
    }
}

pub(super) struct Route {
    width: usize,
    /// The tree's nodes, and then a leaf for the rows that are given back.
    steps: Vec<Step>,
    /// For each subset, whether each code up to `other` goes right.
    table: Vec<u64>,
    /// The code that stands for all that no subset lists.
    other: u32,
    /// The steps that rows take before any is dropped.
    lead: usize,
}

impl Route {
    /// `None` for a tree with projections, or with too many columns or categories.
    fn new(tree: &Tree) -> Option<Self> {
        u16::try_from(tree.n_columns).ok()?;
        let subsets = tree.rules.iter().map(|rule| match rule {
            Rule::Categories { column, listed } => Some((*column, &listed[..])),
            Rule::Projection(_) => None,
        });
        let subsets: Vec<(u32, &[u32])> = subsets.collect::<Option<_>>()?;
        let highest = subsets.iter().flat_map(|subset| subset.1).copied().max().unwrap_or(0);
        let other = Some(highest).filter(|&highest| highest < MOST_CATEGORIES)? + 1;
        let (mut n_bits, words) = ((other + 1).next_multiple_of(64), other as usize / 64 + 1);
        let mut table = vec![0; if subsets.is_empty() { 0 } else { words }];
        let (mut steps, mut n_steps) = (Vec::with_capacity(tree.nodes.len() + 1), 0);
        for ((node, stats), id) in tree.nodes.iter().zip(&tree.stats).zip(0..) {
            let (left, index, missing_right) = (node.left & !FLAG, node.index & !FLAG, node.index & FLAG != 0);
            let (split, column) = match node.rule() {
                None => {
                    (Step { bar: key(node.number) | 1, wrap: u16::from(!missing_right), ..Step::leaf(left) }, index)
                }
                Some(rule) => {
                    let ((column, listed), first_bit) = (subsets[rule], n_bits);
                    n_bits = n_bits.checked_add(64 * words as u32)?;
                    table.resize(table.len() + words, if missing_right { u64::MAX } else { 0 });
                    for bit in listed.iter().map(|code| (first_bit + code) as usize) {
                        table[bit / 64] &= !(1 << (bit % 64));
                        table[bit / 64] |= u64::from(0.0 > node.number) << (bit % 64);
                    }
                    (Step { first_bit, ..Step::leaf(left) }, column)
                }
            };
            let is_sound = id < left && (left as usize + 1) < tree.nodes.len() && (column as usize) < tree.n_columns;
            assert!((left == 0) | is_sound);
            steps.push(select_unpredictable(left == 0, Step::leaf(id), Step { column: column as u16, ..split }));
            n_steps += u64::from(left != 0) * u64::from(stats.n_rows);
        }
        steps.push(Step::leaf(steps.len() as u32));
        let mean_depth = n_steps as f64 / f64::from(tree.stats[0].n_rows);
        Some(Self {
            width: tree.n_columns,
            steps,
            table,
            other,
            lead: ((0.85 * mean_depth).ceil() as usize).clamp(1, 64),
        })
    }

    /// What [`Self::descend`] writes for a row that it gives back.
    pub fn undecided(&self) -> u32 {
        self.steps.len() as u32 - 1
    }

    /// The leaves of some rows of the block.
    pub fn descend(&self, block: &mut Keys, rows: &[u32], leaves: &mut [u32]) {
        super::warm(&self.steps, rows.len());
        if !self.table.is_empty() {
            if block.codes.is_empty() {
                block.fill_codes();
            }
            self.run::<true, true>(block, rows, leaves);
        } else if block.has_missing {
            self.run::<true, false>(block, rows, leaves);
        } else {
            self.run::<false, false>(block, rows, leaves);
        }
    }

    #[expect(unsafe_code)]
    #[inline(never)]
    fn run<const WRAPS: bool, const SUBSETS: bool>(&self, block: &mut Keys, rows: &[u32], leaves: &mut [u32]) {
        let Keys { width, ref keys, ref codes, ref mut active, .. } = *block;
        assert!(width == self.width && keys.len() == leaves.len() * width && (!SUBSETS || codes.len() == keys.len()));
        let (steps, table, other, undecided) = (&self.steps[..], &self.table[..], self.other, self.undecided());
        let (keys, codes) = (&keys[..], &codes[..]);
        // SAFETY: an id is 0 or comes from a step, whose children and column `new` has checked. A row indexes `leaves`
        // before it gets here, so by the assertion above its cells exist. Each `first_bit` has `other` more after it,
        // and only a subset, which no key sends right, has any set.
        let step = |id: usize, start: usize| unsafe {
            let step = steps.get_unchecked(id);
            let wrap = if WRAPS { u32::from(step.wrap) } else { 0 };
            let key = keys.as_ptr().add(start).add(step.column.into()).read().wrapping_add(wrap);
            let bar = step.bar.wrapping_add(wrap);
            let next = select_unpredictable(key == bar, undecided, step.left) as usize + usize::from(bar < key);
            if !SUBSETS {
                return next;
            }
            let code = u32::from(*codes.get_unchecked(start + usize::from(step.column))).min(other);
            let bit = step.first_bit + code;
            next + (table.get_unchecked(bit as usize / 64) >> (bit % 64) & 1) as usize
        };
        rows.iter().for_each(|&row| leaves[row as usize] = 0);
        rows.clone_into(active);
        let mut n_steps = self.lead;
        while let Some(&last) = active.last() {
            let (len, mut kept) = (active.len(), 0);
            active.resize(len.next_multiple_of(LANES), last);
            for first in (0..len).step_by(LANES) {
                let (mut ids, mut starts) = ([0; LANES], [0; LANES]);
                for (lane, &row) in active[first..][..LANES].iter().enumerate() {
                    (ids[lane], starts[lane]) = (leaves[row as usize] as usize, row as usize * width);
                }
                for _ in 0..n_steps {
                    for lane in 0..LANES {
                        ids[lane] = step(ids[lane], starts[lane]);
                    }
                }
                for (at, &id) in (first..len).zip(&ids) {
                    let row = active[at];
                    (leaves[row as usize], active[kept]) = (id as u32, row);
                    kept += usize::from(steps[id].left != id as u32);
                }
            }
            active.truncate(kept);
            n_steps = STRIDE;
        }
    }
}

/// A tree's route, made when many rows first descend it. It is no part of the tree's value, and a copy starts without.
#[derive(Default)]
pub(in crate::tree) struct LazyRoute(OnceLock<Option<Route>>);

impl Tree {
    pub(super) fn route(&self) -> Option<&Route> {
        self.route.0.get_or_init(|| Route::new(self)).as_ref()
    }
}

impl Clone for LazyRoute {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for LazyRoute {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for LazyRoute {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("..")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::ndarray::Array2;
    use crate::tree::{Training, TreeParams};
    use crate::{Context, Stream, seeded_cases};

    /// Numbers of every size and sign, many of which one `f32` stands for.
    fn awkward(stream: &mut Stream) -> f64 {
        let base = [0.0, 1e-320, 1e-45, 0.1, 1.0, 3.0, 1.7e9, f64::from(f32::MAX), 1e300][stream.below(9)];
        let nudge = [0, 1, 1 << 28, 1 << 29, 1 << 30][stream.below(5)] * stream.below(3) as u64;
        f64::from_bits(f64::to_bits(base) + nudge) * [1.0, -1.0][stream.below(2)]
    }

    proptest! {
        #![proptest_config(seeded_cases(60))]

        #[test]
        fn a_key_beside_the_bar_is_on_the_side_of_its_value(seed: u64) {
            let mut stream = Stream::new(seed, 0);
            for _ in 0..2000 {
                let (value, threshold) = (awkward(&mut stream), awkward(&mut stream));
                let bar = key(threshold) | 1;
                prop_assert!(key(value) == bar || (key(value) > bar) == (value > threshold), "{value} {threshold}");
            }
        }

        #[test]
        fn a_route_ends_where_the_exact_steps_do(
            seed: u64,
            n_categories in prop::sample::select(vec![0, 3, 64, 200]),
            has_missing: bool,
        ) {
            let mut stream = Stream::new(seed, 0);
            let mut rows = |n_rows, is_new: bool| Array2::from_shape_fn((n_rows, 3), |(_, column)| match column {
                _ if has_missing && stream.below(6) == 0 => f64::NAN,
                0 if !is_new || stream.below(4) > 0 => stream.below(n_categories.max(2)) as f64,
                1 => stream.normal(),
                _ => awkward(&mut stream),
            });
            let (x, new) = (rows(300, false), rows(401, true));
            let y: Vec<u32> = (0..300).map(|_| stream.below(2) as u32).collect();
            let categories = [n_categories as u32, 0, 0];
            let training = Training::classes(&x, &y).categories(&categories);
            let tree = TreeParams::default().fit(&training, &Context::default()).unwrap();
            let (route, block) = (tree.route().unwrap(), new.as_slice().unwrap());
            let (mut keys, mut leaves) = (Keys::default(), vec![0; 401]);
            keys.fill(block, 3, has_missing);
            route.descend(&mut keys, &Vec::from_iter(0..401), &mut leaves);
            let exact = super::super::exact::descend_all(&[&tree], block, 401);
            prop_assert!(leaves.iter().zip(&exact).all(|(leaf, exact)| [*exact, route.undecided()].contains(leaf)));
            prop_assert!(leaves.iter().filter(|&&leaf| leaf == route.undecided()).count() < 300);
            prop_assert_eq!(super::super::walk(&[&tree; 8], &(&new).into(), 1, &Context::default(), |_, _, found, out| {
                out.copy_from_slice(found)
            }).unwrap().into_raw_vec_and_offset().0, exact);
        }
    }
}
