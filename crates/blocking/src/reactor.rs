//! Runs one future on a thread, which sleeps until a wake or until a socket is ready.
//!
//! One socket is the future's own. Any other belongs to a task, which the thread then wakes.

use std::collections::HashMap;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use mio::event::Source;
use mio::{Events, Interest, Registry, Token};

const WAKER: Token = Token(0);
const OWN_SOCKET: Token = Token(1);
const BOTH_WAYS: Interest = Interest::READABLE.add(Interest::WRITABLE);

pub(crate) struct Reactor {
    poll: mio::Poll,
    waker: Waker,
    tasks: Tasks,
}

/// Has a reactor watch the sockets of tasks.
pub(crate) struct Sockets {
    registry: Registry,
    tasks: Tasks,
    last_token: AtomicUsize,
}

/// One socket that is watched. Its task is forgotten when this is dropped.
pub(crate) struct Watch(Token, Tasks);

/// The task of each socket.
#[derive(Clone, Default)]
struct Tasks(Arc<Mutex<HashMap<Token, Waker>>>);

impl Reactor {
    pub(crate) fn new(socket: &mut impl Source) -> io::Result<Self> {
        let poll = mio::Poll::new()?;
        let waker = Arc::new(ReactorWaker(mio::Waker::new(poll.registry(), WAKER)?)).into();
        poll.registry().register(socket, OWN_SOCKET, BOTH_WAYS)?;
        Ok(Self { poll, waker, tasks: Tasks::default() })
    }

    pub(crate) fn sockets(&self) -> io::Result<Sockets> {
        let (registry, tasks) = (self.poll.registry().try_clone()?, self.tasks.clone());
        Ok(Sockets { registry, tasks, last_token: OWN_SOCKET.0.into() })
    }

    pub(crate) fn run<T>(mut self, future: impl Future<Output = T>) -> io::Result<T> {
        let mut events = Events::with_capacity(128);
        let mut future = pin!(future);
        let mut is_due = true;
        loop {
            let cx = &mut Context::from_waker(&self.waker);
            if is_due && let Poll::Ready(value) = future.as_mut().poll(cx) {
                return Ok(value);
            }
            match self.poll.poll(&mut events, None) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                waited => waited?,
            }
            is_due = events.iter().any(|event| matches!(event.token(), WAKER | OWN_SOCKET));
            for event in &events {
                let task = self.tasks.lock().get(&event.token()).cloned();
                task.into_iter().for_each(Waker::wake);
            }
        }
    }
}

impl Sockets {
    pub(crate) fn watch(&self, socket: &mut impl Source) -> io::Result<Watch> {
        let token = Token(self.last_token.fetch_add(1, Ordering::Relaxed).wrapping_add(1));
        self.registry.register(socket, token, BOTH_WAYS)?;
        Ok(Watch(token, self.tasks.clone()))
    }
}

impl Watch {
    /// Polls `task` again whenever the socket is ready. Its first poll finds what came before.
    pub(crate) async fn wakes(self, task: Pin<Box<impl Future<Output = ()>>>) {
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        self.1.lock().insert(self.0, waker);
        task.await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // The waker is dropped only after the lock has been released.
        let _waker = self.1.lock().remove(&self.0);
    }
}

impl Tasks {
    fn lock(&self) -> MutexGuard<'_, HashMap<Token, Waker>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct ReactorWaker(mio::Waker);

impl Wake for ReactorWaker {
    fn wake(self: Arc<Self>) {
        drop(self.0.wake());
    }
}
