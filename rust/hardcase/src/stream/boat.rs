//! BOAT (Gehrke, Ganti, Ramakrishnan and Loh 1999): counting several levels in one scan, on a guess that is checked.
//!
//! The scan counts every node of the coarse tree. Rows that the guess leaves undecided wait in a file, and rows that
//! reach its leaves are stored. From the root down, the exact split is then found from the counts and the waiting
//! rows. Where the bounds do not prove it, or it is not the guessed one, RainForest takes over on the stored rows.

use super::coarse::Coarse;
use super::inquiry::{Cut, Parting, Stretch};
use super::outline::{Fate, ROOT};
use super::pass::{Request, Tally};
use super::rainforest::{Grower, Job};
use super::route::{Kind, Side, Step, Test};
use super::store::Store;
use crate::Result;

/// What became of the guessed splits.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Verdicts {
    pub n_verified: usize,
    pub n_rebuilt: usize,
}

/// What the second scan has left.
struct Scanned {
    request: Request,
    tally: Tally,
    /// By target.
    stores: Vec<Option<Store>>,
}

impl Scanned {
    /// The files that hold the rows of a step, or `None` if some were only counted.
    fn take_stores(&mut self, step: usize) -> Option<Vec<Store>> {
        let (mut stack, mut stores) = (vec![step], Vec::new());
        while let Some(step) = stack.pop() {
            let step = &self.request.router.steps[step];
            stores.push(self.stores[step.waiting.or(step.target)?].take()?);
            stack.extend(step.children.iter().flatten());
        }
        Some(stores)
    }
}

impl Grower<'_> {
    /// Scans the source once, keeps the guesses that hold, and returns the jobs that are left.
    pub fn verify(&mut self, Coarse { request, mut inquiries }: Coarse) -> Result<(Vec<Job>, Verdicts)> {
        let mut stores: Vec<Option<Store>> = (0..request.router.n_targets).map(|_| None).collect();
        for target in request.router.steps.iter().filter_map(|step| step.waiting.or(step.target)) {
            stores[target] = Some(Store::new(self.spill_dir)?);
        }
        let tally = self.scan(None, request.clone(), None, &mut stores)?;
        let mut scanned = Scanned { request, tally, stores };
        let (mut stack, mut jobs, mut unstored) = (vec![(0, ROOT)], Vec::new(), Vec::new());
        let mut verdicts = Verdicts::default();
        while let Some((step, id)) = stack.pop() {
            if let Some(inquiry) = inquiries[step].take().filter(|_| self.outline.inquiry(id).is_some()) {
                self.outline.nodes[id].fate = Fate::Open(inquiry);
                if let Some(children) = self.check_guess(&mut scanned, step, id)? {
                    verdicts.n_verified += 1;
                    stack.extend(children);
                    continue;
                }
                verdicts.n_rebuilt += 1;
            }
            match scanned.take_stores(step) {
                Some(stores) => jobs.push(Job { top: id, nodes: vec![id], stores: Some(stores) }),
                None => unstored.push(id),
            }
        }
        jobs.insert(0, Job { top: ROOT, nodes: unstored, stores: None });
        Ok((jobs, verdicts))
    }

    /// If the node's exact split is the guessed one, lets its waiting rows go on, and returns the steps and nodes below.
    fn check_guess(&mut self, scanned: &mut Scanned, step: usize, id: usize) -> Result<Option<[(usize, usize); 2]>> {
        let guessed = scanned.request.router.steps[step].clone();
        let Step {
            target: Some(target),
            test: Some(test),
            children: [Some(left), Some(right)],
            waiting: Some(waiting),
        } = guessed
        else {
            return Ok(None);
        };
        let own =
            scanned.request.probes.iter().zip(&mut scanned.tally.sets).filter(|(probe, _)| probe.target == target);
        self.absorb(&[id], vec![own.map(|(probe, words)| (probe.clone(), std::mem::take(words))).collect()])?;

        let mut job =
            Job { top: id, nodes: vec![id], stores: Some(scanned.stores[waiting].take().into_iter().collect()) };
        while self
            .outline
            .inquiry(id)
            .is_some_and(|inquiry| inquiry.pending.iter().all(|stretch| waits(stretch, &test)))
        {
            self.advance(&job, &[id], self.plan(&[id], self.budget.room / 2), &[])?;
        }
        match &self.outline.nodes[id].fate {
            Fate::Split(cut, first) if holds(&test, cut) => {
                let children = [(left, *first), (right, first + 1)];
                let mut request = scanned.request.clone();
                request.router.first = step;
                request.router.steps[step] =
                    Step { test: Some(self.outline.test(cut)), children: guessed.children, ..Step::default() };
                let tally = std::mem::take(&mut scanned.tally);
                scanned.tally = self.scan(job.stores.as_deref(), request, Some(tally), &mut scanned.stores)?;
                Ok(Some(children))
            }
            _ => {
                scanned.stores[waiting] = job.stores.take().and_then(|mut stores| stores.pop());
                Ok(None)
            }
        }
    }
}

/// Whether all rows of the stretch are among those that wait.
fn waits(stretch: &Stretch, test: &Test) -> bool {
    let covers = |cell: u64| matches!(&test.kind, Kind::Interval(interval) if interval.contains(&cell));
    stretch.part.is_some() && stretch.column == test.column && covers(stretch.range.low) && covers(stretch.range.high)
}

/// Whether every row that the test sent on went the way of the cut.
fn holds(test: &Test, cut: &Cut) -> bool {
    let allows = |sent: Side, is_right: bool| sent != if is_right { Side::Left } else { Side::Right };
    let values_hold = match (&test.kind, &cut.parting) {
        _ if test.column != cut.column => false,
        (Kind::Interval(interval), Parting::Between(low, high)) => {
            *low < interval.end && high.is_none_or(|high| high >= interval.start)
        }
        (Kind::Table(sides), Parting::Among([left, right])) => {
            let all = |categories: &[u64], is_right| {
                categories.iter().all(|&category| allows(sides[category as usize], is_right))
            };
            all(left, false) && all(right, true)
        }
        _ => false,
    };
    values_hold && cut.missing_right.is_none_or(|is_right| allows(test.missing, is_right))
}
