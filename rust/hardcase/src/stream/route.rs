//! Sending the rows of a wave down the part of the tree that is known.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::scheme::Cell;
use super::wave::{Member, Members, Tile, Wave};
use crate::{Context, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Side {
    Left,
    Right,
    /// Until the split is known exactly.
    Waiting,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Test {
    pub column: usize,
    pub kind: Kind,
    pub missing: Side,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Kind {
    /// Cells below the range go left, and those past it right.
    Interval(Range<u64>),
    /// The side of each category.
    Table(Vec<Side>),
}

impl Test {
    pub fn side(&self, cell: u64, missing: u64) -> Side {
        match &self.kind {
            _ if cell == missing => self.missing,
            Kind::Interval(range) if range.contains(&cell) => Side::Waiting,
            Kind::Interval(range) => [Side::Right, Side::Left][usize::from(cell < range.start)],
            Kind::Table(sides) => sides[cell as usize],
        }
    }

    /// Moves the rows that go to `side`, which is not the right, to the front, and returns how many there are.
    fn part<T: Cell>(&self, side: Side, cells: &[T], rows: &mut [u16], spare: &mut [u16]) -> usize {
        let takes_missing = self.missing == side;
        match &self.kind {
            Kind::Interval(range) => {
                let end = T::from_word(if side == Side::Left { range.start } else { range.end });
                part(cells, rows, spare, |cell| (cell < end) | (takes_missing & (cell == T::MISSING)))
            }
            Kind::Table(sides) => part(cells, rows, spare, |cell| {
                sides.get(cell.into() as usize).map_or(takes_missing, |&own| own == side)
            }),
        }
    }
}

/// Keeps the order on both sides, and has no branch to mispredict.
#[inline]
fn part<T: Cell>(cells: &[T], rows: &mut [u16], spare: &mut [u16], is_first: impl Fn(T) -> bool) -> usize {
    let mut n_first = 0;
    for at in 0..rows.len() {
        let row = rows[at];
        (rows[n_first], spare[at - n_first]) = (row, row);
        n_first += usize::from(is_first(cells[usize::from(row)]));
    }
    let rest = &mut rows[n_first..];
    rest.copy_from_slice(&spare[..rest.len()]);
    n_first
}

/// A node on the way. Rows that go to a side without a step or a target are dropped.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Step {
    /// The target that gets all of its rows.
    pub target: Option<usize>,
    pub test: Option<Test>,
    pub children: [Option<usize>; 2],
    /// The target that gets the rows that wait here.
    pub waiting: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Router {
    pub steps: Vec<Step>,
    pub first: usize,
    pub n_targets: usize,
}

impl Router {
    pub fn add_target(&mut self) -> usize {
        self.n_targets += 1;
        self.n_targets - 1
    }

    /// Fills `targets` with the rows that reach each.
    pub fn route<T: Cell>(
        &self,
        wave: &Wave<T>,
        is_weighted: bool,
        targets: &mut [Members],
        ctx: &Context,
    ) -> Result<()> {
        let tiles = wave.tiles();
        let routed = ctx.map(&tiles, |tile| Ok(self.route_tile(tile, wave.tile_rows)))?;
        for members in &mut *targets {
            // Rows in order would otherwise leave every target with room for a whole wave.
            members.rows.shrink_to(2 * members.rows.len());
            members.amounts.shrink_to(2 * members.amounts.len());
            members.rows.clear();
            members.amounts.clear();
        }
        for (tile, (rows, stretches)) in tiles.iter().zip(routed) {
            for (target, stretch) in stretches {
                let (members, rows) = (&mut targets[target], rows[stretch].iter().map(|&row| usize::from(row)));
                let member = |row: usize| Member { offset: (tile.first_cell + row) as u32, class: tile.classes[row] };
                members.rows.extend(rows.clone().map(member));
                if is_weighted {
                    members.amounts.extend(rows.map(|row| tile.amounts[row]));
                }
            }
        }
        Ok(())
    }

    /// The rows that count, in an order in which each target has stretches of its own, and those stretches.
    fn route_tile<T: Cell>(&self, tile: &Tile<'_, T>, tile_rows: usize) -> (Vec<u16>, Vec<(usize, Range<usize>)>) {
        let (mut rows, mut spare): (Vec<u16>, _) = ((0..tile.amounts.len() as u16).collect(), vec![0; tile_rows]);
        let n_rows = part(tile.amounts, &mut rows, &mut spare, |amount| amount > 0);
        let (mut stack, mut stretches) = (vec![(self.first, 0..n_rows)], Vec::new());
        while let Some((step, own)) = stack.pop() {
            let step = &self.steps[step];
            stretches.extend(step.target.map(|target| (target, own.clone())));
            let Some(test) = &step.test else { continue };
            let cells = &tile.cells[test.column * tile_rows..][..tile_rows];
            let middle = own.start + test.part(Side::Left, cells, &mut rows[own.clone()], &mut spare);
            let mut right = middle..own.end;
            if let Some(target) = step.waiting {
                right.start += test.part(Side::Waiting, cells, &mut rows[right.clone()], &mut spare);
                stretches.push((target, middle..right.start));
            }
            let children = step.children.into_iter().zip([own.start..middle, right]);
            stack.extend(children.filter_map(|(child, rows)| child.filter(|_| !rows.is_empty()).zip(Some(rows))));
        }
        (rows, stretches)
    }
}
