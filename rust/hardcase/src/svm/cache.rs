//! Kernel rows kept for reuse, within a budget.

/// Rows of one kernel matrix by position. When it is full, those unused for longest go first.
pub(super) struct Cache {
    rows: Vec<Option<Box<[f32]>>>,
    last_used: Vec<u64>,
    /// The positions that have a row.
    held: Vec<usize>,
    clock: u64,
    /// The most values to hold.
    budget: usize,
}

impl Cache {
    /// An empty cache for a square matrix with `len` rows.
    pub(super) fn new(len: usize, budget: usize) -> Self {
        Self { rows: vec![None; len], last_used: vec![0; len], held: Vec::new(), clock: 0, budget }
    }

    pub(super) fn get(&self, position: usize) -> Option<&[f32]> {
        self.rows[position].as_deref()
    }

    /// Marks rows as in use, evicts others to make room for `wanted` new ones, and returns as many buffers as fit.
    pub(super) fn make_room(&mut self, in_use: impl Iterator<Item = usize>, wanted: usize) -> Vec<Box<[f32]>> {
        self.clock += 1;
        in_use.for_each(|position| self.last_used[position] = self.clock);
        let (len, capacity) = (self.rows.len(), self.budget / self.rows.len());
        let mut buffers = self.evict_down_to(capacity.saturating_sub(wanted));
        buffers.resize_with(wanted.min(capacity.saturating_sub(self.held.len())), || vec![0.0; len].into());
        buffers
    }

    /// Stores a buffer from [`Self::make_room`].
    pub(super) fn insert(&mut self, position: usize, row: Box<[f32]>) {
        self.rows[position] = Some(row);
        self.held.push(position);
    }

    /// The cache of the submatrix at `kept`, with the rows that are known already. The two share this one's budget
    /// until the new one is dropped, and the new one comes first.
    pub(super) fn narrow(&mut self, kept: &[usize]) -> Self {
        let wanted = kept.len().saturating_mul(kept.len()).min(self.budget / 4 * 3);
        self.clock += 1;
        // Rows that go on being used are worth more than the others.
        kept.iter().for_each(|&position| self.last_used[position] = self.clock);
        self.clock += 1;
        self.evict_down_to((self.budget - wanted) / self.rows.len());
        let mut narrow = Self::new(kept.len(), self.budget - self.held.len() * self.rows.len());
        let known = kept.iter().enumerate().filter_map(|(new, &old)| Some((new, self.get(old)?)));
        for (position, row) in known.take(narrow.budget / kept.len()) {
            narrow.insert(position, super::vectors::gather(row, kept).into());
        }
        narrow
    }

    /// Evicts rows that are not in use until `count` are left, and returns them.
    fn evict_down_to(&mut self, count: usize) -> Vec<Box<[f32]>> {
        if self.held.len() <= count {
            return Vec::new();
        }
        self.held.sort_by_key(|&position| std::cmp::Reverse(self.last_used[position]));
        let in_use = self.held.partition_point(|&position| self.last_used[position] == self.clock);
        self.held.drain(count.max(in_use)..).filter_map(|position| self.rows[position].take()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(cache: &mut Cache, positions: &[usize]) {
        let missing: Vec<usize> = positions.iter().copied().filter(|&row| cache.get(row).is_none()).collect();
        for (mut buffer, position) in cache.make_room(positions.iter().copied(), missing.len()).into_iter().zip(missing)
        {
            buffer.iter_mut().enumerate().for_each(|(column, value)| *value = (10 * position + column) as f32);
            cache.insert(position, buffer);
        }
    }

    fn held(cache: &Cache) -> Vec<usize> {
        (0..cache.rows.len()).filter(|&position| cache.get(position).is_some()).collect()
    }

    #[test]
    fn the_row_unused_for_longest_goes_and_none_in_use_does() {
        let mut cache = Cache::new(10, 35);
        [&[0][..], &[1], &[2], &[0, 3]].iter().for_each(|positions| fill(&mut cache, positions));
        assert_eq!(held(&cache), [0, 2, 3]);
        fill(&mut cache, &[2, 3, 4, 5, 6]);
        assert_eq!(held(&cache), [2, 3, 4]);
    }

    #[test]
    fn a_narrow_cache_inherits_rows_and_shares_the_budget() {
        let mut cache = Cache::new(10, 35);
        fill(&mut cache, &[1, 2, 4]);
        let narrow = cache.narrow(&[2, 4, 7]);
        assert_eq!(narrow.get(1), Some(&[42.0, 44.0, 47.0][..]));
        assert_eq!(held(&cache).len() * 10 + narrow.budget, 35);
    }
}
