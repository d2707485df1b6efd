//! Storage whose keys are never reused.

use core::marker::PhantomData;
use core::num::NonZeroU64;
use core::ops::{Index, IndexMut};

use slab::Slab;

/// Names one entry of one table, for ever. Later entries have greater keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub(crate) serial: NonZeroU64,
    slot: usize,
}

impl Key {
    pub(crate) const MIN: Self = Self { serial: NonZeroU64::MIN, slot: 0 };
}

/// A [`Key`] with a type of its own.
pub(crate) trait Id: Copy {
    fn wrap(key: Key) -> Self;
    fn key(self) -> Key;
}

macro_rules! id {
    ($(#[$doc:meta])* $visibility:vis struct $name:ident;) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name($crate::table::Key);

        impl $crate::table::Id for $name {
            fn wrap(key: $crate::table::Key) -> Self {
                Self(key)
            }

            fn key(self) -> $crate::table::Key {
                self.0
            }
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                write!(f, "{}({})", stringify!($name), self.0.serial)
            }
        }
    };
}
pub(crate) use id;

/// An emptied table with more slots than this gives its memory back.
const SLOTS_KEPT: usize = 64;

#[derive(Debug)]
pub(crate) struct Table<K, V> {
    slots: Slab<(NonZeroU64, V)>,
    next_serial: NonZeroU64,
    id: PhantomData<K>,
}

impl<K: Id, V> Table<K, V> {
    pub(crate) fn new() -> Self {
        Self { slots: Slab::new(), next_serial: NonZeroU64::MIN, id: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, value: V) -> K {
        if self.slots.capacity() == 0 {
            // Most transports serve one connection, and never hold a second entry.
            self.slots.reserve_exact(1);
        }
        let serial = self.next_serial;
        self.next_serial = serial.saturating_add(1);
        K::wrap(Key { serial, slot: self.slots.insert((serial, value)) })
    }

    pub(crate) fn get(&self, id: K) -> Option<&V> {
        let (serial, value) = self.slots.get(id.key().slot)?;
        (*serial == id.key().serial).then_some(value)
    }

    pub(crate) fn get_mut(&mut self, id: K) -> Option<&mut V> {
        let (serial, value) = self.slots.get_mut(id.key().slot)?;
        (*serial == id.key().serial).then_some(value)
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, id: K) -> Option<V> {
        self.get(id)?;
        let (_, value) = self.slots.remove(id.key().slot);
        if self.slots.is_empty() && self.slots.capacity() > SLOTS_KEPT {
            self.slots = Slab::new();
        }
        Some(value)
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = K> {
        self.slots.iter().map(|(slot, &(serial, _))| K::wrap(Key { serial, slot }))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.slots.iter().map(|(_, (_, value))| value)
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }
}

/// For ids that the core holds itself. An id from the caller goes through `get`.
impl<K: Id, V> Index<K> for Table<K, V> {
    type Output = V;

    fn index(&self, id: K) -> &V {
        self.get(id).expect("links to an entry are cut when it is removed")
    }
}

impl<K: Id, V> IndexMut<K> for Table<K, V> {
    fn index_mut(&mut self, id: K) -> &mut V {
        self.get_mut(id).expect("links to an entry are cut when it is removed")
    }
}
