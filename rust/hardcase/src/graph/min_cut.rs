//! Minimum cuts, by Dinic's maximum flow from one class's labelled nodes to those of all others.
//!
//! The nodes that a class's sources still reach at the end are the smallest side of any minimum cut. Those sides are
//! disjoint (Dahlhaus et al. 1994).

use super::propagation::{Outcome, Task};
use super::{Convergence, harmonic};
use crate::data::Csr;
use crate::{Result, require_memory};

/// An edge with less than this share of its weight to spare is full.
const FULL: f64 = 1e-12;
const UNSEEN: u32 = u32::MAX;

pub(super) fn run(task: &Task) -> Result<Outcome> {
    let network = task.graph.view().into_sparse(task.ctx)?;
    let (stored, n_classes) = (network.values().len(), task.priors.len());
    require_memory("minimum cuts", 8.0 * stored as f64 * (1 + task.ctx.threads().min(n_classes)) as f64)?;
    // Going down the rows meets each column's entries in the order that its own row stores them.
    let mut cursors = network.indptr().to_vec();
    let opposite = |&head: &u32| {
        cursors[head as usize] += 1;
        cursors[head as usize] - 1
    };
    let mirror: Vec<usize> = network.indices().iter().map(opposite).collect();
    // Between two classes one cut decides: what the second does not take is the first's.
    let cut = usize::from(n_classes <= 2) as u32..n_classes as u32;
    task.ctx.begin("cuts", cut.len());
    let sides = task.ctx.map(cut.clone(), |class| {
        let side = Flow::new(task, &network, &mirror, class).source_side();
        task.ctx.advance(1);
        side
    })?;
    let mut scores = task.one_hot(|_| 0.0);
    let mut is_free: Vec<bool> = (0..task.labels.len()).map(|node| task.is_reached(node)).collect();
    for (class, side) in cut.zip(sides) {
        side.into_iter().for_each(|node| (scores[[node, class as usize]], is_free[node]) = (1.0, false));
    }
    let convergence = if n_classes <= 2 {
        scores.column_mut(0).iter_mut().zip(is_free).for_each(|(score, is_free)| *score = is_free.into());
        Convergence::EXACT
    } else {
        harmonic::extend(task, &mut scores, is_free)?
    };
    Ok(Outcome { masses: scores.clone(), scores, convergence })
}

struct Flow<'a> {
    task: &'a Task<'a>,
    network: &'a Csr<'a, f64>,
    /// For each edge, the one in the other direction.
    mirror: &'a [usize],
    class: u32,
    /// What each edge can still carry in its direction.
    spare: Vec<f64>,
    /// Each node's distance from the sources along open edges.
    depth: Vec<u32>,
    /// Each node's first edge that may still lead to a sink in this phase.
    next_edge: Vec<usize>,
}

impl<'a> Flow<'a> {
    fn new(task: &'a Task, network: &'a Csr<f64>, mirror: &'a [usize], class: u32) -> Self {
        let (spare, next_edge) = (network.values().to_vec(), network.indptr().to_vec());
        Self { task, network, mirror, class, spare, depth: vec![UNSEEN; task.labels.len()], next_edge }
    }

    fn is_open(&self, edge: usize) -> bool {
        self.spare[edge] > FULL * self.network.values()[edge]
    }

    fn is_sink(&self, node: usize) -> bool {
        self.task.labels[node].is_some_and(|class| class != self.class)
    }

    fn source_side(mut self) -> Result<Vec<usize>> {
        let sources: Vec<usize> =
            self.task.labeled().filter(|&(node, _)| !self.is_sink(node)).map(|(node, _)| node).collect();
        loop {
            let reached = self.explore(&sources)?;
            if !reached.iter().any(|&node| self.is_sink(node)) {
                return Ok(reached);
            }
            self.next_edge.copy_from_slice(self.network.indptr());
            sources.iter().try_for_each(|&source| self.saturate(source))?;
        }
    }

    /// Breadth-first search. It goes on past the nearest sink, so that one phase serves sinks at every depth.
    fn explore(&mut self, sources: &[usize]) -> Result<Vec<usize>> {
        let (indptr, heads) = (self.network.indptr(), self.network.indices());
        self.depth.fill(UNSEEN);
        sources.iter().for_each(|&source| self.depth[source] = 0);
        let (mut reached, mut done) = (sources.to_vec(), 0);
        while let Some(&node) = reached.get(done) {
            if done % 4096 == 0 {
                self.task.ctx.check()?;
            }
            done += 1;
            if self.is_sink(node) {
                continue;
            }
            for (edge, &head) in (indptr[node]..).zip(&heads[indptr[node]..indptr[node + 1]]) {
                if self.depth[head as usize] == UNSEEN && self.is_open(edge) {
                    self.depth[head as usize] = self.depth[node] + 1;
                    reached.push(head as usize);
                }
            }
        }
        Ok(reached)
    }

    /// Fills paths of rising depth from `source` until each has a full edge.
    fn saturate(&mut self, source: usize) -> Result<()> {
        let (indptr, heads) = (self.network.indptr(), self.network.indices());
        let (mut path, mut until_check) = (Vec::<usize>::new(), 0_usize);
        loop {
            if until_check == 0 {
                self.task.ctx.check()?;
                until_check = 1 << 16;
            }
            until_check -= 1;
            let node = path.last().map_or(source, |&edge| heads[edge] as usize);
            if self.is_sink(node) {
                let amount = path.iter().map(|&edge| self.spare[edge]).fold(f64::INFINITY, f64::min);
                for &edge in &path {
                    self.spare[edge] -= amount;
                    self.spare[self.mirror[edge]] += amount;
                }
                until_check = until_check.saturating_sub(path.len());
                path.truncate(path.iter().take_while(|&&edge| self.is_open(edge)).count());
                continue;
            }
            let leads_on =
                |&edge: &usize| self.depth[heads[edge] as usize] == self.depth[node] + 1 && self.is_open(edge);
            if let Some(edge) = (self.next_edge[node]..indptr[node + 1]).find(leads_on) {
                self.next_edge[node] = edge;
                path.push(edge);
            } else if path.pop().is_some() {
                self.depth[node] = UNSEEN;
            } else {
                return Ok(());
            }
        }
    }
}
