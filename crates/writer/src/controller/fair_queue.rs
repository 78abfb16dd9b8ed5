//! A queue that serves its keys in turn, so that many values under one key delay only that key.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    hash::Hash,
};

pub(super) struct FairQueue<K, V> {
    /// A key is present from its first value until it is released with none left.
    queues: HashMap<K, VecDeque<V>>,
    /// The keys that have a value and are not locked, next first.
    ready_keys: VecDeque<K>,
}

impl<K, V> Default for FairQueue<K, V> {
    fn default() -> Self {
        Self { queues: HashMap::new(), ready_keys: VecDeque::new() }
    }
}

impl<K: Copy + Eq + Hash, V> FairQueue<K, V> {
    pub(super) fn push(&mut self, key: K, value: V) {
        let queue = self.queues.entry(key).or_insert_with(|| {
            self.ready_keys.push_back(key);
            VecDeque::with_capacity(1)
        });
        queue.push_back(value);
    }

    /// The next key's oldest value. The key is locked: it yields no other value until [`Self::release`].
    pub(super) fn pop_and_lock(&mut self) -> Option<(K, V)> {
        let key = self.ready_keys.pop_front()?;
        Some((key, self.queues.get_mut(&key)?.pop_front()?))
    }

    /// Unlocks `key`, and puts it behind the other keys.
    pub(super) fn release(&mut self, key: K) {
        match self.queues.entry(key) {
            Entry::Occupied(queue) if queue.get().is_empty() => drop(queue.remove()),
            Entry::Occupied(_) => self.ready_keys.push_back(key),
            Entry::Vacant(_) => {}
        }
    }

    /// Returns a popped value to the head of its key's queue, and unlocks the key.
    pub(super) fn requeue_front(&mut self, key: K, value: V) {
        self.queues.entry(key).or_default().push_front(value);
        self.ready_keys.push_back(key);
    }

    pub(super) fn has_ready_key(&self) -> bool {
        !self.ready_keys.is_empty()
    }

    /// Of the keys that have a value or are locked.
    pub(super) fn count_keys(&self) -> usize {
        self.queues.len()
    }
}

#[cfg(test)]
mod tests {
    use super::FairQueue;

    #[test]
    fn keys_take_turns_and_a_locked_key_yields_nothing() {
        let mut queue = FairQueue::default();
        [('a', 1), ('a', 2), ('a', 3), ('b', 4)].into_iter().for_each(|(key, value)| queue.push(key, value));
        assert_eq!(
            [queue.pop_and_lock(), queue.pop_and_lock(), queue.pop_and_lock()],
            [Some(('a', 1)), Some(('b', 4)), None]
        );
        queue.push('b', 5);
        queue.release('b');
        queue.requeue_front('a', 1);
        assert_eq!([queue.pop_and_lock(), queue.pop_and_lock()], [Some(('b', 5)), Some(('a', 1))]);
        queue.release('b');
        assert_eq!((queue.count_keys(), queue.has_ready_key()), (1, false));
    }
}
