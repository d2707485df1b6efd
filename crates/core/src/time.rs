//! Time as an input.

use core::fmt;
use core::num::NonZeroU64;
use core::ops::{Add, AddAssign};
use core::time::Duration;

use crate::ordered::Ordered;

/// A point on a monotonic clock, counted from an origin that the caller picks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant {
    /// Nanoseconds, counted from 1 so that an optional deadline is one word.
    ticks: NonZeroU64,
}

impl Instant {
    /// The origin.
    pub const ORIGIN: Self = Self { ticks: NonZeroU64::MIN };

    /// The time from the origin to this point.
    pub fn since_origin(self) -> Duration {
        self.saturating_duration_since(Self::ORIGIN)
    }

    /// The time from `earlier` to this point, or zero if `earlier` is later.
    pub fn saturating_duration_since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.ticks.get().saturating_sub(earlier.ticks.get()))
    }
}

/// The origin.
impl Default for Instant {
    fn default() -> Self {
        Self::ORIGIN
    }
}

/// Saturates some 584 years after the origin, so `Duration::MAX` serves as "never".
impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        let whole = duration.as_secs().saturating_mul(1_000_000_000);
        let nanos = whole.saturating_add(duration.subsec_nanos().into());
        Self { ticks: self.ticks.saturating_add(nanos) }
    }
}

impl fmt::Debug for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Instant").field(&self.since_origin()).finish()
    }
}

/// One reading of both clocks.
///
/// Deadlines run on the monotonic clock. The wall clock is for what other machines must agree
/// on: the `Date` header, and the expiry of tokens and sealed state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    instant: Instant,
    unix: Duration,
}

impl Now {
    /// The time `since_origin` on the monotonic clock, when the wall clock is `since_unix_epoch`.
    pub fn new(since_origin: Duration, since_unix_epoch: Duration) -> Self {
        Self { instant: Instant::ORIGIN + since_origin, unix: since_unix_epoch }
    }

    /// The monotonic reading.
    pub fn instant(self) -> Instant {
        self.instant
    }

    /// The wall-clock reading.
    pub fn since_unix_epoch(self) -> Duration {
        self.unix
    }

    pub(crate) fn after(self, duration: Duration) -> Instant {
        self.instant + duration
    }

    pub(crate) fn has_reached(self, instant: Instant) -> bool {
        instant <= self.instant
    }

    /// When the wall clock will read `unix`, if it keeps step with the monotonic one.
    pub(crate) fn instant_at(self, unix: Duration) -> Instant {
        self.after(unix.saturating_sub(self.unix))
    }

    /// Takes a newer reading. A monotonic step backwards is clamped.
    pub(crate) fn advance_to(&mut self, now: Self) {
        self.instant = self.instant.max(now.instant);
        self.unix = now.unix;
    }
}

/// Moves both clocks on, as virtual time does.
impl Add<Duration> for Now {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self { instant: self.instant + duration, unix: self.unix.saturating_add(duration) }
    }
}

impl AddAssign<Duration> for Now {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

/// Whole milliseconds, up to a number that JavaScript still reads exactly, also when it is doubled.
pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().min(1 << 52) as u64
}

/// Deadlines in order. Each owner remembers its own entry, so nothing stale is left behind.
#[derive(Debug)]
pub(crate) struct Timers<T>(Ordered<(Instant, T)>);

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self(Ordered::default())
    }
}

impl<T: Ord + Copy> Timers<T> {
    /// Moves `timer` from the time in `armed` to `at`, and records that in `armed`.
    pub(crate) fn set(&mut self, timer: T, armed: &mut Option<Instant>, at: Option<Instant>) {
        if *armed == at {
            return;
        }
        if let Some(old) = *armed {
            self.0.remove((old, timer));
        }
        if let Some(new) = at {
            self.0.insert((new, timer));
        }
        *armed = at;
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.first().map(|(at, _)| at)
    }

    pub(crate) fn first(&self) -> Option<(Instant, T)> {
        self.0.first()
    }

    /// Removes a timer that is due. The caller must clear the `armed` that it gave to
    /// [`Self::set`].
    pub(crate) fn pop_due(&mut self, now: Instant) -> Option<T> {
        self.first().filter(|(at, _)| *at <= now)?;
        self.0.pop_first().map(|(_, timer)| timer)
    }
}

/// The earliest of some optional deadlines.
pub(crate) fn earliest<const N: usize>(deadlines: [Option<Instant>; N]) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}
