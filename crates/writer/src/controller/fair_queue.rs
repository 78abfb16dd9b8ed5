//! A queue that serves its keys in turn, so that many values under one key delay only that key.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
};

pub(super) struct FairQueue<K, V> {
    queues: HashMap<K, VecDeque<V>>,
    /// The keys that have a value, next first.
    ready_keys: VecDeque<K>,
}

impl<K, V> Default for FairQueue<K, V> {
    fn default() -> Self {
        Self {
            queues: HashMap::new(),
            ready_keys: VecDeque::new(),
        }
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

    /// The next key's oldest value. The key goes behind the others.
    pub(super) fn pop(&mut self) -> Option<V> {
        let key = self.ready_keys.pop_front()?;
        let queue = self.queues.get_mut(&key)?;
        let value = queue.pop_front();
        if queue.is_empty() {
            self.queues.remove(&key);
        } else {
            self.ready_keys.push_back(key);
        }
        value
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ready_keys.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::FairQueue;

    #[test]
    fn keys_take_turns() {
        let mut queue = FairQueue::default();
        [('a', 1), ('a', 2), ('a', 3), ('b', 4)]
            .into_iter()
            .for_each(|(key, value)| queue.push(key, value));
        assert_eq!(
            std::iter::from_fn(|| queue.pop()).collect::<Vec<_>>(),
            [1, 4, 2, 3]
        );
        assert!(queue.is_empty());
    }
}
