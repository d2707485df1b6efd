//! A stream's messages that have not been pulled, oldest first.

use alloc::collections::VecDeque;

use crate::budget::{Load, cost};
use crate::http::Payload;

#[derive(Debug, Default)]
pub(super) struct Queue {
    messages: VecDeque<Payload>,
    bytes: usize,
}

impl Queue {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn load(&self) -> Load {
        Load { output: self.bytes + cost::MESSAGE * self.len(), ..Load::NONE }
    }

    pub(super) fn len(&self) -> usize {
        self.messages.len()
    }

    /// The bytes tell this, since no message is empty.
    pub(super) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Payload> {
        self.messages.iter()
    }

    pub(super) fn push(&mut self, payload: Payload) {
        self.bytes += payload.len();
        self.messages.push_back(payload);
    }

    pub(super) fn pop(&mut self) -> Option<Payload> {
        let payload = self.messages.pop_front()?;
        self.bytes -= payload.len();
        cost::fit(&mut self.messages);
        Some(payload)
    }

    pub(super) fn shrink(&mut self) {
        if self.is_empty() {
            self.messages = VecDeque::new();
        }
    }
}
