//! Grouping positions by a small key, in linear time.

/// Positions, group by group and ascending within each.
#[derive(Clone, Debug)]
pub(crate) struct Groups {
    pub items: Vec<u32>,
    /// Where each group starts, and the last one ends.
    pub starts: Vec<usize>,
}

impl Groups {
    #[inline]
    pub fn of(&self, key: usize) -> &[u32] {
        &self.items[self.starts[key]..self.starts[key + 1]]
    }
}

/// Groups the positions of `keys`, which are all below `n_keys`.
pub(crate) fn group_by(keys: &[u32], n_keys: usize) -> Groups {
    let mut items = vec![0; keys.len()];
    let starts = counting_sort(keys, n_keys, keys.iter().zip(0..), |place, position| items[place] = position);
    Groups { items, starts }
}

/// Tells `put` the sorted place of each entry, where `entries` repeats `keys` with a payload. Returns the offsets.
pub(super) fn counting_sort<'a, T>(
    keys: &[u32],
    n_keys: usize,
    entries: impl Iterator<Item = (&'a u32, T)>,
    mut put: impl FnMut(usize, T),
) -> Vec<usize> {
    let mut starts = vec![0; n_keys + 2];
    keys.iter().for_each(|&key| starts[key as usize + 2] += 1);
    (2..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
    entries.for_each(|(&key, payload)| {
        // Each cursor starts at its group's offset and ends at the next one's.
        let cursor = &mut starts[key as usize + 1];
        put(*cursor, payload);
        *cursor += 1;
    });
    starts.pop();
    starts
}
