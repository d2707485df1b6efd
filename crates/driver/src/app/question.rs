//! A request to a client, from when it is sent until it is answered or given up.

use std::future::poll_fn;
use std::task::{Context, Poll};

use mcp_sansio::{Error, Json, Now, Principal, QuestionId, Transport};

use super::place::Place;
use crate::cell::Events;

/// Dropping it withdraws the question.
struct Question<'a> {
    id: QuestionId,
    asker: &'a Place,
    /// Every answer arrives at the shared transport. This is that, if the asker is a front.
    receiver: Option<Place>,
}

/// Sends a question to `principal` with `send`, and waits for its answer.
pub(super) async fn ask(
    asker: &Place,
    principal: Option<&Principal>,
    send: impl FnOnce(&mut Transport, Now) -> Result<QuestionId, Error>,
) -> Result<Json, Error> {
    let server = asker.server();
    let now = server.now();
    let id = asker.run(|state| {
        let id = send(&mut state.transport, now)?;
        state.await_answer(id);
        // Until the front's lock is released, its link cannot pull the question and no answer can
        // come. Expecting one causes no event and wakes nobody.
        if !asker.is_shared() {
            server.0.common.shared.run(&server.0.common, &mut Events::default(), |shared| {
                shared.transport.expect_answer(id, principal);
                shared.await_answer(id);
            });
        }
        Ok::<_, Error>(id)
    })?;
    let receiver = (!asker.is_shared()).then(|| Place::shared(server));
    let question = Question { id, asker, receiver };
    poll_fn(|cx| question.poll(cx)).await
}

impl Question<'_> {
    fn poll(&self, cx: &Context<'_>) -> Poll<Result<Json, Error>> {
        if let Some(receiver) = &self.receiver
            && let Poll::Ready(outcome) = receiver.run(|state| state.poll_answer(cx, self.id))
        {
            self.asker.command(|transport, now| transport.settle(now, self.id, outcome));
        }
        self.asker.run(|state| state.poll_answer(cx, self.id))
    }
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        let now = self.asker.server().now();
        for place in self.receiver.iter().chain([self.asker]) {
            place.run(|state| state.forget_answer(now, self.id));
        }
    }
}
