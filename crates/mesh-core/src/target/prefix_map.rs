//! A radix tree, for finding the keys that start a given one or start with it.
//!
//! A clone shares its memory with the original, and a write copies one path.

use std::sync::Arc;

#[derive(Debug, Clone)]
pub(super) struct PrefixMap<V>(Arc<Node<V>>);

#[derive(Debug, Clone)]
struct Node<V> {
    /// What its key adds to its parent's. Only the root's is empty.
    label: Box<[u8]>,
    value: Option<V>,
    /// Sorted by the first byte of their labels.
    children: Vec<(u8, Arc<Self>)>,
}

impl<V> Default for PrefixMap<V> {
    fn default() -> Self {
        Self(Arc::new(Node::leaf(&[])))
    }
}

impl<V: Default + Clone> PrefixMap<V> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn entry(&mut self, key: &str) -> &mut V {
        let mut node = Arc::make_mut(&mut self.0);
        let mut rest = key.as_bytes();
        while let Some(&first) = rest.first() {
            let position = node.position_of(first).unwrap_or_else(|position| {
                node.children.insert(position, (first, Arc::new(Node::leaf(rest))));
                position
            });
            node = Arc::make_mut(&mut node.children[position].1);

            let shared = node.label.iter().zip(rest).take_while(|(ours, theirs)| ours == theirs).count();
            node.cut_label(shared);
            rest = &rest[shared..];
        }
        node.value.get_or_insert_default()
    }

    /// Changes the value of `key`, and removes it if `emptied` says so.
    pub fn prune(&mut self, key: &str, emptied: impl FnOnce(&mut V) -> bool) {
        Arc::make_mut(&mut self.0).prune(key.as_bytes(), emptied);
    }

    /// Visits the values whose key starts `key`, or starts with it, in the order of their keys.
    pub fn visit_related(&self, key: &str, visit: &mut impl FnMut(&V)) {
        let mut node = &*self.0;
        let mut rest = key.as_bytes();
        while !node.label.starts_with(rest) {
            let Some(beyond) = rest.strip_prefix(&*node.label) else { return };
            node.value.iter().for_each(&mut *visit);

            let Ok(position) = node.position_of(beyond[0]) else { return };
            node = &node.children[position].1;
            rest = beyond;
        }
        node.visit_all(visit);
    }
}

impl<V> Node<V> {
    fn leaf(label: &[u8]) -> Self {
        Self { label: label.into(), value: None, children: Vec::new() }
    }

    fn is_empty(&self) -> bool {
        self.value.is_none() && self.children.is_empty()
    }

    fn position_of(&self, first: u8) -> Result<usize, usize> {
        self.children.binary_search_by_key(&first, |(byte, _)| *byte)
    }

    fn visit_all(&self, visit: &mut impl FnMut(&V)) {
        self.value.iter().for_each(&mut *visit);
        for (_, child) in &self.children {
            child.visit_all(visit);
        }
    }

    /// Keeps the first `length` bytes of its label, and moves all else into a child.
    fn cut_label(&mut self, length: usize) {
        if length < self.label.len() {
            let upper = Self::leaf(&self.label[..length]);
            let lower = std::mem::replace(self, upper);
            self.children.push((lower.label[length], Arc::new(Self { label: lower.label[length..].into(), ..lower })));
        }
    }
}

impl<V: Clone> Node<V> {
    /// `rest` is what follows this node's label.
    fn prune(&mut self, rest: &[u8], emptied: impl FnOnce(&mut V) -> bool) {
        let Some(&first) = rest.first() else {
            self.value.take_if(emptied);
            return;
        };
        let Ok(position) = self.position_of(first) else { return };
        let child = Arc::make_mut(&mut self.children[position].1);
        let Some(beyond) = rest.strip_prefix(&*child.label) else { return };

        child.prune(beyond, emptied);
        if child.is_empty() {
            self.children.remove(position);
        } else {
            child.absorb_only_child();
        }
    }

    fn absorb_only_child(&mut self) {
        if self.value.is_none()
            && self.children.len() == 1
            && let Some((_, child)) = self.children.pop()
        {
            let child = Arc::unwrap_or_clone(child);
            *self = Self { label: [&*self.label, &*child.label].concat().into(), ..child };
        }
    }
}
