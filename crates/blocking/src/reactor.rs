//! Runs one future on a thread, which sleeps until a wake or until its one socket is ready.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use mio::event::Source;
use mio::{Events, Interest, Token};

pub(crate) struct Reactor {
    poll: mio::Poll,
    waker: Waker,
}

impl Reactor {
    pub(crate) fn new(socket: &mut impl Source) -> io::Result<Self> {
        let poll = mio::Poll::new()?;
        let waker = Arc::new(ReactorWaker(mio::Waker::new(poll.registry(), Token(0))?)).into();
        poll.registry().register(socket, Token(1), Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { poll, waker })
    }

    pub(crate) fn run<T>(mut self, future: impl Future<Output = T>) -> io::Result<T> {
        let mut events = Events::with_capacity(2);
        let mut future = pin!(future);
        loop {
            if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&self.waker))
            {
                return Ok(value);
            }
            match self.poll.poll(&mut events, None) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                waited => waited?,
            }
        }
    }
}

struct ReactorWaker(mio::Waker);

impl Wake for ReactorWaker {
    fn wake(self: Arc<Self>) {
        drop(self.0.wake());
    }
}
