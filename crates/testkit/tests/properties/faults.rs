//! What has gone wrong, and for how long each fault can matter.
//!
//! A *step* is one operation of a script. A fault excuses only what was under way in a step in
//! which it was in force.

use std::collections::BTreeSet;
use std::time::Duration;

use mcp_sansio_driver::api::Limits;
use mcp_sansio_testkit::sim::{Op, Sim};

/// With a backend that works: the time for a silence to be noticed, with a tick and a heartbeat.
const NOTICED: Duration = Duration::from_millis(4500);
/// The time for a heartbeat, and for what answers it.
const HEARD: Duration = Duration::from_millis(1600);
/// The time for a few round trips with the longest lag.
pub(crate) const TRIPS: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    Shutdown,
    Crash,
    /// A replica has started, and may not have met the others.
    Start,
    /// A replica is cut off from the backend, while others are not.
    Partition,
    /// A replica is not connected, or what was lost meanwhile has not come to light.
    Outage,
    /// The same for messages that are lost while every link is up.
    Loss,
    /// Records are lost, and may not have been written again.
    Emptied,
    Refusal,
    Lag,
}

/// After these a session may be with another replica, without its calls and its messages.
pub(crate) const MOVES: &[Fault] = &[Fault::Shutdown, Fault::Crash, Fault::Partition];
pub(crate) const STOPS: &[Fault] = &[Fault::Shutdown, Fault::Crash];
pub(crate) const LOSSES: &[Fault] = &[Fault::Outage, Fault::Loss];

#[derive(Debug, Default)]
pub(crate) struct Faults {
    /// Those in force in each step so far.
    steps: Vec<BTreeSet<Fault>>,
    /// Each fault that still matters, and for how much longer the backend must work to end that.
    fading: Vec<(Fault, Duration)>,
    links: [Link; 3],
    is_partitioned: bool,
    is_refusing: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Link {
    is_cut: bool,
    lags: bool,
    /// How long the link must be in use to have lost what it is to lose.
    losing: Duration,
}

impl Faults {
    /// Takes the next step, before it is applied.
    pub(crate) fn note(&mut self, op: &Op, sim: &Sim, limits: &Limits) {
        let at = |server: u8| usize::from(server) % 3;
        match *op {
            Op::Shutdown { .. } => self
                .fading
                .push((Fault::Shutdown, limits.shutdown_time + limits.linger_time + TRIPS)),
            Op::Crash { .. } => self.fading.push((Fault::Crash, NOTICED)),
            Op::Restart { server } if sim.server(server).is_none() => {
                self.fading.push((Fault::Start, HEARD))
            }
            Op::Cut { server: Some(server) } => {
                self.links[at(server)].is_cut = true;
                self.is_partitioned = true;
            }
            Op::Cut { server: None } => self.links.iter_mut().for_each(|it| it.is_cut = true),
            Op::Mend => {
                self.links.iter_mut().for_each(|it| it.is_cut = false);
                self.is_partitioned = false;
                self.is_refusing = false;
            }
            // It gets at least its own heartbeat each second.
            Op::Lose { server, messages } => {
                self.links[at(server)].losing = HEARD * messages as u32
            }
            Op::Wipe => self.fading.extend([(Fault::Outage, HEARD), (Fault::Emptied, TRIPS)]),
            Op::Flush => self.fading.push((Fault::Emptied, HEARD)),
            Op::Refuse { .. } => self.is_refusing = true,
            Op::Strand { .. } => self.fading.push((Fault::Outage, 2 * HEARD)),
            Op::Lag { server, millis } => self.links[at(server)].lags = millis > 0,
            _ => {}
        }
        let is_cut = self.links.iter().any(|it| it.is_cut);
        let is_losing = self.links.iter().any(|it| !it.losing.is_zero());
        for (fault, is_on, lasts) in [
            (Fault::Partition, self.is_partitioned, TRIPS),
            (Fault::Outage, is_cut, HEARD),
            (Fault::Loss, is_losing, HEARD),
            (Fault::Refusal, self.is_refusing, 2 * HEARD),
            (Fault::Lag, self.links.iter().any(|it| it.lags), TRIPS),
        ] {
            self.fading.extend(is_on.then_some((fault, lasts)));
        }
        self.steps.push(self.fading.iter().map(|(fault, _)| *fault).collect());
        if let Op::Wait { millis } = *op {
            self.pass(Duration::from_millis(millis), sim);
        }
    }

    /// Nothing fades until the backend has been mended, and has lost what it is to lose.
    fn pass(&mut self, time: Duration, sim: &Sim) {
        let mut healthy = time;
        for (server, link) in (0..).zip(&mut self.links) {
            let is_in_use = !link.is_cut && sim.server(server).is_some();
            if link.is_cut || self.is_refusing {
                healthy = Duration::ZERO;
            }
            if is_in_use {
                healthy = healthy.min(time.saturating_sub(link.losing));
                link.losing = link.losing.saturating_sub(time);
            }
        }
        for (_, left) in &mut self.fading {
            *left = left.saturating_sub(healthy);
        }
        self.fading.retain(|(_, left)| !left.is_zero());
    }

    /// The number of the step that was noted last.
    pub(crate) fn step(&self) -> usize {
        self.steps.len().saturating_sub(1)
    }

    /// Whether one of `faults` was in force in any step from `first` to `last`.
    pub(crate) fn between(&self, first: usize, last: usize, faults: &[Fault]) -> bool {
        let mut steps = self.steps.iter().take(last.saturating_add(1)).skip(first);
        steps.any(|step| faults.iter().any(|fault| step.contains(fault)))
    }

    pub(crate) fn since(&self, first: usize, faults: &[Fault]) -> bool {
        self.between(first, usize::MAX, faults)
    }

    pub(crate) fn now(&self, faults: &[Fault]) -> bool {
        self.since(self.step(), faults)
    }
}
