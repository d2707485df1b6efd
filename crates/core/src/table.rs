//! Storage in which the key of an entry that has gone does not name the next one.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::mem;
use core::num::NonZeroU64;
use core::ops::{Index, IndexMut};

/// Names one entry of one table. Later entries have greater keys, until after 2^40 the serials start over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub(crate) serial: NonZeroU64,
    slot: usize,
}

/// With the serial in these bits of a `u64`, the rest holds 16 million slots.
const SERIAL_BITS: u32 = 40;
const LAST_SERIAL: u64 = (1 << SERIAL_BITS) - 1;

impl Key {
    pub(crate) const MIN: Self = Self { serial: NonZeroU64::MIN, slot: 0 };

    pub(crate) fn to_number(self) -> u64 {
        (self.slot as u64) << SERIAL_BITS | self.serial.get()
    }

    /// No entry has the serial that stands in for zero.
    pub(crate) fn from_number(number: u64) -> Self {
        let serial = NonZeroU64::new(number & LAST_SERIAL).unwrap_or(NonZeroU64::MAX);
        Self { serial, slot: (number >> SERIAL_BITS) as usize }
    }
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

/// A value is built and dropped in its slot, which spares a call the copies that a slab would make.
#[derive(Debug)]
pub(crate) struct Table<K, V> {
    slots: Vec<Slot<V>>,
    /// The slot to fill next. It is past the end if all are full.
    vacant: usize,
    len: usize,
    next_serial: NonZeroU64,
    id: PhantomData<K>,
}

#[derive(Debug)]
struct Slot<V> {
    serial: NonZeroU64,
    /// While this slot is vacant, the slot to fill after it.
    next_vacant: usize,
    value: Option<V>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { slots: Vec::new(), vacant: 0, len: 0, next_serial: NonZeroU64::MIN, id: PhantomData }
    }
}

impl<K: Id, V> Table<K, V> {
    pub(crate) fn insert(&mut self, value: V) -> K {
        self.insert_with(|| value)
    }

    /// Makes the value in its place. With [`Self::discard`] that saves a small call 300 instructions
    /// of copying.
    pub(crate) fn insert_with(&mut self, make: impl FnOnce() -> V) -> K {
        if self.vacant == self.slots.len() {
            self.grow();
        }
        let key = Key { serial: self.next_serial, slot: self.vacant };
        let slot = &mut self.slots[key.slot];
        let value = make();
        assert!(slot.value.is_none(), "only empty slots are listed as vacant");
        slot.value = Some(value);
        slot.serial = key.serial;
        self.vacant = slot.next_vacant;
        self.next_serial =
            NonZeroU64::new((key.serial.get() + 1) & LAST_SERIAL).unwrap_or(NonZeroU64::MIN);
        self.len += 1;
        K::wrap(key)
    }

    pub(crate) fn get(&self, id: K) -> Option<&V> {
        self.slots.get(id.key().slot).filter(|slot| slot.serial == id.key().serial)?.value.as_ref()
    }

    pub(crate) fn get_mut(&mut self, id: K) -> Option<&mut V> {
        let slot = self.slots.get_mut(id.key().slot)?;
        slot.value.as_mut().filter(|_| slot.serial == id.key().serial)
    }

    pub(crate) fn remove(&mut self, id: K) -> Option<V> {
        self.get(id)?;
        let value = self.slots[id.key().slot].value.take();
        self.vacate(id.key().slot);
        value
    }

    /// Drops an entry that the caller has just used.
    pub(crate) fn discard(&mut self, id: K) {
        debug_assert!(self.get(id).is_some());
        self.slots[id.key().slot].value = None;
        self.vacate(id.key().slot);
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = K> {
        let full = self.slots.iter().enumerate().filter(|(_, it)| it.value.is_some());
        full.map(|(slot, it)| K::wrap(Key { serial: it.serial, slot }))
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.slots.iter().filter_map(|slot| slot.value.as_ref())
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (K, &mut V)> {
        self.slots.iter_mut().enumerate().filter_map(|(slot, it)| {
            Some((K::wrap(Key { serial: it.serial, slot }), it.value.as_mut()?))
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    fn grow(&mut self) {
        if self.slots.is_empty() {
            // Most transports serve one connection, and never hold a second entry.
            self.slots.reserve_exact(1);
        }
        self.slots.push(Slot {
            serial: NonZeroU64::MIN,
            next_vacant: self.vacant + 1,
            value: None,
        });
    }

    fn vacate(&mut self, slot: usize) {
        self.slots[slot].next_vacant = mem::replace(&mut self.vacant, slot);
        self.len -= 1;
        if self.len == 0 && self.slots.len() > SLOTS_KEPT {
            self.slots = Vec::new();
            self.vacant = 0;
        }
    }
}

/// Indexing is for ids that the core holds itself. An id from the application goes through `get`.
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
