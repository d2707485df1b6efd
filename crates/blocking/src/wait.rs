//! Runs one future on a thread, which sleeps until a wake, a deadline, or its one socket.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use mcp_sansio_driver::adapter::Timer;
use mio::event::Source;
use mio::{Events, Interest, Token};

thread_local! {
    /// The earliest deadline that was named during the current poll.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub(crate) struct ThreadTimer;

impl Timer for ThreadTimer {
    fn poll_until(&mut self, _: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        if deadline <= Instant::now() {
            return Poll::Ready(());
        }
        DEADLINE.set(Some(DEADLINE.get().map_or(deadline, |other| other.min(deadline))));
        Poll::Pending
    }
}

pub(crate) struct Reactor {
    poll: mio::Poll,
    waker: Waker,
}

impl Reactor {
    pub(crate) fn new(socket: &mut impl Source) -> io::Result<Self> {
        let poll = mio::Poll::new()?;
        let waker = Arc::new(Rouse::Reactor(mio::Waker::new(poll.registry(), Token(0))?)).into();
        poll.registry().register(socket, Token(1), Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { poll, waker })
    }

    pub(crate) fn block_on<T>(mut self, future: impl Future<Output = T>) -> io::Result<T> {
        let mut events = Events::with_capacity(2);
        run(future, &self.waker, |timeout| match self.poll.poll(&mut events, timeout) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(()),
            waited => waited,
        })
    }
}

/// For a future that has no socket.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let Ok(value) = run(future, &Arc::new(Rouse::Thread(thread::current())).into(), |timeout| {
        timeout.map_or_else(thread::park, thread::park_timeout);
        Ok::<_, std::convert::Infallible>(())
    });
    value
}

fn run<T, E>(
    future: impl Future<Output = T>,
    waker: &Waker,
    mut sleep: impl FnMut(Option<Duration>) -> Result<(), E>,
) -> Result<T, E> {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(waker)) {
            return Ok(value);
        }
        sleep(DEADLINE.take().map(|deadline| deadline.saturating_duration_since(Instant::now())))?;
    }
}

enum Rouse {
    Reactor(mio::Waker),
    Thread(Thread),
}

impl Wake for Rouse {
    fn wake(self: Arc<Self>) {
        match &*self {
            Self::Reactor(waker) => drop(waker.wake()),
            Self::Thread(thread) => thread.unpark(),
        }
    }
}
