//! The best rows seen so far for one query.

/// A row and its distance. The derived order, by distance and then by row, is the ranking.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Neighbor {
    pub distance: f64,
    pub row: u32,
}

impl Neighbor {
    /// Ranks after every real neighbour.
    pub const NONE: Self = Self { distance: f64::INFINITY, row: u32::MAX };
}

/// The `k` best neighbours offered, in order.
#[derive(Clone)]
pub(super) struct Best {
    k: usize,
    sorted: Vec<Neighbor>,
}

impl Best {
    pub fn new(k: usize) -> Self {
        Self { k, sorted: Vec::with_capacity(k) }
    }

    pub fn clear(&mut self) {
        self.sorted.clear();
    }

    pub fn as_slice(&self) -> &[Neighbor] {
        &self.sorted
    }

    /// What a row has to beat.
    #[inline(always)]
    pub fn worst(&self) -> Neighbor {
        self.sorted.get(self.k - 1).copied().unwrap_or(Neighbor::NONE)
    }

    #[inline(always)]
    pub fn offer(&mut self, neighbor: Neighbor) {
        if self.sorted.len() < self.k {
            self.sorted.push(neighbor);
        } else if neighbor >= self.worst() {
            return;
        }
        let mut place = self.sorted.len() - 1;
        if place > 64 {
            let target = self.sorted[..place].partition_point(|kept| *kept < neighbor);
            self.sorted.copy_within(target..place, target + 1);
            place = target;
        }
        while place > 0 && neighbor < self.sorted[place - 1] {
            self.sorted[place] = self.sorted[place - 1];
            place -= 1;
        }
        self.sorted[place] = neighbor;
    }
}
