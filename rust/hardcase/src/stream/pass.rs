//! One pass over the rows: each is sent down the tree, and then counted, kept in memory or written to disk.

use serde::{Deserialize, Serialize};

use super::avc::Probe;
use super::route::Router;
use super::scheme::{Cell, Scheme};
use super::source::{Print, Prints, Source};
use super::store::Store;
use super::wave::{Members, Tiling, Wave};
use crate::data::{Dense, Features};
use crate::{Context, Result};

/// Fewer cells than this are not worth a thread.
const SHARED_CELLS: usize = 1 << 15;

/// What a pass is to find out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Request {
    pub router: Router,
    pub probes: Vec<Probe>,
    /// The targets whose rows are to be kept, each with their number.
    pub kept: Vec<(usize, usize)>,
    /// Whether to count all rows by class.
    pub wants_totals: bool,
}

/// The rows of one node as values, in the one of the two types that the scheme calls for.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Kept {
    single: Vec<f32>,
    double: Vec<f64>,
    pub classes: Vec<u32>,
    pub amounts: Vec<u64>,
}

impl Kept {
    pub fn features(&self, scheme: &Scheme) -> Result<Features<'_>> {
        let (n_rows, width) = (self.classes.len(), scheme.width());
        match scheme.is_double {
            true => Dense::new(&self.double[..], n_rows, width).map(Features::from),
            false => Dense::new(&self.single[..], n_rows, width).map(Features::from),
        }
    }

    fn add<T: Cell>(&mut self, wave: &Wave<T>, members: &Members, most: usize, scheme: &Scheme) {
        let rows = &members.rows[..members.rows.len().min(most - self.classes.len())];
        let (width, values) = (scheme.width(), (most - self.classes.len()) * scheme.width());
        if scheme.is_double {
            self.double.reserve_exact(values)
        } else {
            self.single.reserve_exact(values)
        }
        for row in rows {
            let values =
                (0..width).map(|column| scheme.decode(column, wave.column(column)[row.offset as usize].into()));
            if scheme.is_double {
                self.double.extend(values)
            } else {
                self.single.extend(values.map(|value| value as f32))
            }
        }
        self.classes.extend(rows.iter().map(|row| row.class));
        self.amounts.extend(members.amounts.iter().take(rows.len()));
    }
}

/// The answer to a [`Request`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub totals: Vec<u64>,
    /// The words of each probe.
    pub sets: Vec<Vec<u64>>,
    pub kept: Vec<Kept>,
}

impl Tally {
    pub fn blank(request: &Request, scheme: &Scheme) -> Self {
        Self {
            totals: vec![0; scheme.n_classes + 1],
            sets: request.probes.iter().map(|probe| probe.blank(scheme)).collect(),
            kept: request.kept.iter().map(|_| Kept::default()).collect(),
        }
    }

    pub fn merge(&mut self, other: Self, request: &Request, scheme: &Scheme) {
        self.totals.iter_mut().zip(other.totals).for_each(|(total, other)| *total = total.wrapping_add(other));
        for ((words, other), probe) in self.sets.iter_mut().zip(other.sets).zip(&request.probes) {
            probe.merge(words, &other, scheme);
        }
        for (kept, other) in self.kept.iter_mut().zip(other.kept) {
            kept.single.extend(other.single);
            kept.double.extend(other.double);
            kept.classes.extend(other.classes);
            kept.amounts.extend(other.amounts);
        }
    }
}

pub(super) enum Feed<'a> {
    Source(&'a mut dyn Source),
    Stores(&'a [Store]),
}

pub(super) struct Pass<'a> {
    pub scheme: &'a Scheme,
    pub tiling: Tiling,
    pub request: &'a Request,
    pub tally: &'a mut Tally,
    /// For the first targets, where their rows are to be written, if anywhere.
    pub stores: &'a mut [Option<Store>],
    pub ctx: &'a Context<'a>,
}

impl Pass<'_> {
    /// Returns the prints of a source.
    pub fn run(self, feed: Feed<'_>) -> Result<Prints> {
        match self.scheme.cell_bytes {
            1 => self.run_on::<u8>(feed),
            2 => self.run_on::<u16>(feed),
            4 => self.run_on::<u32>(feed),
            _ => self.run_on::<u64>(feed),
        }
    }

    fn run_on<T: Cell>(mut self, feed: Feed<'_>) -> Result<Prints> {
        let (scheme, ctx) = (self.scheme, self.ctx);
        let mut wave = Wave::<T>::new(self.tiling, scheme.width());
        let mut targets = vec![Members::default(); self.request.router.n_targets];
        let mut drain = |wave: &mut Wave<T>| self.drain(wave, &mut targets);
        let prints = match feed {
            Feed::Source(source) => Prints::of(source, |batch| {
                batch.check(scheme.width())?;
                let mut print = Print::default();
                while print.n_rows < batch.shape().0 as u64 {
                    if !wave.has_room(1) {
                        drain(&mut wave)?;
                    }
                    print.add(wave.add(batch, print.n_rows as usize, scheme, ctx)?);
                }
                Ok(print)
            })?,
            Feed::Stores(stores) => {
                stores.iter().try_for_each(|store| store.pour(&mut wave, scheme.is_weighted, &mut drain))?;
                Prints::default()
            }
        };
        drain(&mut wave).map(|()| prints)
    }

    fn drain<T: Cell>(&mut self, wave: &mut Wave<T>, targets: &mut [Members]) -> Result<()> {
        let Self { scheme, request, ctx, .. } = *self;
        request.router.route(wave, scheme.is_weighted, targets, ctx)?;
        let (full, targets, totals) = (&*wave, &*targets, &mut self.tally.totals);
        for tile in full.tiles() {
            ctx.advance(tile.classes.len());
            for (&class, &amount) in tile.classes.iter().zip(tile.amounts).filter(|_| request.wants_totals) {
                totals[class as usize] = totals[class as usize].wrapping_add(amount);
                totals[scheme.n_classes] += u64::from(amount > 0);
            }
        }

        // Probes come column by column, so that one column stays in cache.
        let n_cells: usize = request.probes.iter().map(|probe| targets[probe.target].rows.len()).sum();
        let share = request.probes.len().div_ceil((n_cells / SHARED_CELLS).clamp(1, 16 * ctx.threads())).max(1);
        ctx.for_each(request.probes.chunks(share).zip(self.tally.sets.chunks_mut(share)), |(probes, sets)| {
            for (probe, words) in probes.iter().zip(sets) {
                probe.count(words, full.column(probe.column), &targets[probe.target], scheme);
            }
            Ok(())
        })?;
        ctx.for_each(request.kept.iter().zip(&mut self.tally.kept), |(&(target, most), kept)| {
            kept.add(full, &targets[target], most, scheme);
            Ok(())
        })?;
        ctx.for_each(self.stores.iter_mut().zip(targets), |(store, members)| {
            store.as_mut().map_or(Ok(()), |store| store.append(full, members))
        })?;
        wave.clear();
        Ok(())
    }
}
